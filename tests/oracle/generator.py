"""Writes an ordinary Haskell program from a seed, and a traced copy with the same line numbers.

The ordinary one is debugged. The traced one has `HasCallStack` everywhere, and prints each call,
statement, output and exception with its true call chain. Text in «» is only in the traced one.
"""

import random
import re
from dataclasses import dataclass, field
from typing import NamedTuple

from tests.oracle.records import declare_records


class Stack(NamedTuple):
    """A monad: its type, how main runs it, and the statements that are particular to it."""

    type: str
    run: str = "{}"
    statements: tuple = ()
    context: str = ""


IO = Stack("IO")
ASK, COUNT = "{new} <- «at $ »ask", "«at $ »modify' (+ {int})"
REFUSE = '«at $ »when ({int} < 0) $ throwError "refused"'
STACKS = (
    IO,
    Stack("ReaderT Int (ExceptT String IO)", "runExceptT (runReaderT ({}) 7)", (ASK, REFUSE)),
    Stack("ReaderT Int IO", "runReaderT ({}) 7", (ASK,)),
    Stack("StateT Int IO", "runStateT ({}) 0", (COUNT,)),
    Stack("m", "runReaderT ({}) (7 :: Int)", (ASK,), "(MonadReader Int m, MonadIO m) => "),
    Stack("ExceptT String IO", "runExceptT ({})", (REFUSE,)),
    Stack(
        "ReaderT Int (StateT Int (ExceptT String IO))",
        "runExceptT (runStateT (runReaderT ({}) 7) 0)",
        (ASK, COUNT, REFUSE),
    ),
)
THROWS = (
    "throwIO (Declined {int})",
    "throwIO Timeout",
    "evaluate (throw (Expired (show {int}) 3))",
    "throwIO (if even {int} then toException Timeout else toException (Declined 1))",
    "when ({int} >= 0) (throwIO (Declined (length (show {record}))))",
    'when ({int} >= 0) (error "out of stock")',
    'ioError (userError "no disk")',
    "void (evaluate ({int} `div` ({int} * 0)))",
    "throwIO ThreadKilled",
)
NAMES = """audit bill charge deliver enqueue fetch gather invoice journal ledger manifest notify
    publish quote reserve settle tally unload verify weigh""".split()
OPERATORS = ["<+>", "|>>", "=/="]
IMPORTS = """import Control.Exception
import Control.Monad
import Control.Monad.Except
import Control.Monad.Reader
import Control.Monad.State.Strict
import System.Environment
import System.IO«; import Trace»"""
EXCEPTIONS = """data Refusal = Declined Int | Expired String Int deriving Show
instance Exception Refusal
data Timeout = Timeout deriving Show
instance Exception Timeout"""
TRACE = r"""module Trace (HasCallStack, at, entered, say, caught) where
import Control.Exception
import Control.Monad.IO.Class
import Data.List (intercalate)
import Data.Typeable
import GHC.Stack

tell :: MonadIO m => CallStack -> String -> [String] -> m ()
tell stack kind values = liftIO (putStrLn (intercalate "\t" (kind : unwords places : values)))
  where places = [srcLocFile p ++ ":" ++ show (srcLocStartLine p) | (_, p) <- getCallStack stack]

at :: (HasCallStack, MonadIO m) => [String] -> m a -> m a
at variables action = tell callStack "at" variables >> action

entered :: (HasCallStack, MonadIO m) => [String] -> m Int -> m Int
entered arguments body = do
  tell callStack "enter" arguments
  result <- body
  tell callStack "leave" [show result]
  pure result

say :: HasCallStack => (a -> IO ()) -> a -> IO ()
say _ _ = tell callStack "say" []

caught :: HasCallStack => IO () -> IO ()
caught action = action `catch` \e@(SomeException inner) -> do
  let name (SomeAsyncException async) = show (typeOf async)
      text = takeWhile (/= '\n') (show e)
  tell callStack "throw" [maybe (show (typeOf inner)) name (fromException e), text]
  throwIO e
"""


@dataclass
class Function:
    name: str  # As it is called.
    module: str
    stack: Stack
    record: object  # The type of its second argument.
    form: str  # "plain", "operator", "method" or "local".
    path: str = ""  # As the debugger should name it.
    outputs: int = 0  # At most this many for each call.
    is_exported: bool = False
    is_called: bool = False


class Line(NamedTuple):
    """What the generator knows about a line of a function."""

    function: str
    kind: str  # "head", "let" or "statement".
    has_more: bool = False  # Whether its function has statements left once it has run.
    within: tuple = ()  # The places of the statements that enclose it.
    variables: tuple = ()  # Those in scope, in the order in which its event gives their values.


@dataclass
class Program:
    files: dict = field(default_factory=dict)
    lines: dict = field(default_factory=dict)  # By FILE:LINE.
    functions: list = field(default_factory=list)

    def write(self, folder, traced):
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in self.files.items():
            (folder / name).write_text(re.sub("«(.*?)»", r"\1" if traced else "", text))
        if traced:
            (folder / "Trace.hs").write_text(TRACE)
        return folder


def generate(seed):
    return _Generator(seed).program


class _Generator:
    def __init__(self, seed):
        self.chance = chance = random.Random(seed)
        self.program = Program()
        self.stack = STACKS[seed % len(STACKS)]
        self.names, self.operators = chance.sample(NAMES, len(NAMES)), list(OPERATORS)
        self.declarations, self.records = declare_records(chance)
        self.known = []
        self.file, self.text, self.variables = "", [], 0
        self.start("Store", "module Store (EXPORTS) where", self.declarations, EXCEPTIONS)
        for number in range(6):
            self.top_level("Store", IO if number < 3 else self.stack)
        store = self.text
        self.start("Main", "module Main (main) where", "import Store")
        for _ in range(4):
            self.top_level("Main", self.stack)
        self.main()
        exported = [
            f"({each.name})" if each.form == "operator" else each.name
            for each in self.known
            if each.is_exported
        ]
        types = re.findall(r"^(?:data|newtype) (\w+)", "\n".join(store), re.M)
        exports = ", ".join([*(f"{name}(..)" for name in types), *exported])
        self.program.files = {
            "Store.hs": "\n".join(store).replace("EXPORTS", exports) + "\n",
            "Main.hs": "\n".join(self.text) + "\n",
        }

    def start(self, module, header, *declarations):
        self.file, self.text = f"{module}.hs", []
        pragma = "{-# LANGUAGE FlexibleContexts, ScopedTypeVariables #-}"
        for part in (pragma, header, IMPORTS, *declarations):
            self.text += part.split("\n")

    def emit(self, indent, text, line=None):
        self.text.append(" " * indent + text)
        place = f"{self.file}:{len(self.text)}"
        if line:
            self.program.lines[place] = line
        return place

    def top_level(self, module, stack):
        form = self.chance.choice(["plain"] * 5 + ["method"] + ["operator"] * bool(self.operators))
        name = (self.operators if form == "operator" else self.names).pop()
        function = Function(name, module, stack, self.chance.choice(self.records), form)
        function.path = f"{module}.{name}"
        self.emit(0, "")
        if form == "method":
            self.emit(0, f"class Can{name.title()} a where")
            self.emit(2, self.signature(function, "a"))
            self.emit(0, f"instance Can{name.title()} {function.record.name} where")
            function.path = f"{module}.(Can{name.title()} {function.record.name}).{name}"
            self.define(function, 2)
        else:
            self.emit(0, self.signature(function, function.record.name))
            self.define(function, 0)
        self.known.append(function)

    def signature(self, function, record):
        name = f"({function.name})" if function.form == "operator" else function.name
        context, monad = function.stack.context, function.stack.type
        return f"{name} :: «HasCallStack => »{context}Int -> {record} -> {monad} Int"

    def define(self, function, indent):
        self.program.functions.append(function)
        number, record = self.fresh("n"), self.fresh("item")
        head = f"{function.name} {number} {record}"
        if function.form == "operator":
            head = f"{number} {function.name} {record}"
        local = None
        if function.form != "local" and self.names[10:] and self.chance.random() < 0.3:
            name = self.names.pop()
            local = Function(name, function.module, function.stack, function.record, "local")
            local.path, local.outputs = f"{function.path}.{name}", 6
        trace = f"«entered [show {number}, show {record}] $ »"
        self.emit(
            indent, f"{head} = {trace}do", Line(function.path, "head", variables=(number, record))
        )
        scope = _Scope(function, [number], record, [local] if local else [], indent + 2)
        self.block(scope, self.chance.randint(2, 4), has_more=True)
        if local and not local.is_called:
            self.call(scope, local, has_more=True)
        self.result(scope)
        if local:
            self.emit(indent + 2, "where")
            self.emit(indent + 4, self.signature(local, local.record.name))
            known, self.known = self.known, self.known[:2]
            self.define(local, indent + 4)
            self.known = known

    def main(self):
        function = Function("main", "Main", IO, self.records[0], "plain", "Main.main")
        self.emit(0, "")
        self.emit(0, "main :: IO ()")
        self.emit(0, "main = do", Line("Main.main", "head"))
        scope = _Scope(function, [], "", [], 2)
        self.statement(scope, "«at $ »hSetBuffering stdout LineBuffering", True)
        self.statement(scope, "start <- «at $ »length <$> getArgs", True)
        scope.integers = ["start"]
        for callee in reversed(self.known):
            if not callee.is_called:
                self.call(scope, callee, True)
        self.say(scope, False)

    def fresh(self, stem):
        self.variables += 1
        return f"{stem}{self.variables}"

    def integer(self, scope):
        return f"({self.chance.choice(scope.integers)} + {self.chance.randint(1, 90)})"

    def statement(self, scope, text, has_more):
        variables = (*scope.integers, *filter(None, [scope.record]), *scope.items)
        line = Line(scope.function.path, "statement", has_more, scope.within, variables)
        text = text.replace("«at $ »", f"«at [{', '.join(f'show {n}' for n in variables)}] $ »")
        return self.emit(scope.indent, text, line)

    def in_io(self, scope, text):
        return text if scope.function.stack is IO else f"liftIO ({text})"

    def say(self, scope, has_more, what=None):
        scope.function.outputs += scope.repeats
        what = what or self.chance.choice([self.integer(scope), scope.record or "start"])
        self.statement(scope, "«at $ »" + self.in_io(scope, f"«say »print {what}"), has_more)

    def callees(self, scope):
        room = (14 - scope.function.outputs) // scope.repeats
        fits = (each for each in self.known if each.stack in (IO, scope.function.stack))
        return [each for each in (*fits, *scope.locals) if each.outputs <= room]

    def call(self, scope, callee, has_more, is_tail=False):
        callee.is_called = True
        callee.is_exported |= callee.module != scope.function.module
        scope.function.outputs += callee.outputs * scope.repeats
        record = scope.record
        if callee.record != scope.function.record or not record:
            record = self.fresh("item")
            value = callee.record.value(self.chance, self.integer(scope))
            self.emit(scope.indent, f"let {record} = {value}", Line(scope.function.path, "let"))
            scope.items += (record,)
            self.say(scope, True, record)  # This evaluates it, so the callee's argument is shown.
        text = f"{callee.name} {self.integer(scope)} {record}"
        if callee.form == "operator":
            text = f"{self.integer(scope)} {callee.name} {record}"
        if callee.stack is IO:
            text = self.in_io(scope, text)
        elif scope.function.stack is IO:
            self.statement(scope, f"_ <- «at $ »{callee.stack.run.format(text)}", has_more)
            return
        if is_tail:
            self.statement(scope, f"«at $ »{text}", False)
        else:
            name = self.fresh("total")
            self.statement(scope, f"{name} <- «at $ »{text}", has_more)
            scope.integers = [*scope.integers, name]

    def result(self, scope):
        callees = self.callees(scope)
        if callees and self.chance.random() < 0.2:
            self.call(scope, self.chance.choice(callees), False, is_tail=True)
        else:
            verb = self.chance.choice(["pure", "return $!"])
            self.statement(scope, f"«at $ »{verb} {self.integer(scope)}", False)

    def block(self, scope, count, has_more):
        """Write some statements. `has_more` is whether the function goes on after the last."""
        says_at = self.chance.randrange(count)
        for number in range(count):
            is_last = number == count - 1
            kind = self.chance.choice(["call"] * 4 + ["say", "let", "nest", "nest", "own", "throw"])
            callees, own = self.callees(scope), scope.function.stack.statements
            if number == says_at or (is_last and scope.within):
                self.say(scope, has_more or not is_last)
            elif kind == "call" and callees:
                self.call(scope, self.chance.choice(callees), True)
            elif kind == "let":
                name = self.fresh("limit")
                line = Line(scope.function.path, "let")
                self.emit(scope.indent, f"let {name} = {self.integer(scope)} * 2", line)
                scope.integers = [*scope.integers, name]
            elif kind == "nest" and not scope.within:
                self.nest(scope)
            elif kind == "own" and own:
                name, text = self.fresh("rate"), self.chance.choice(own)
                self.statement(scope, text.format(new=name, int=self.integer(scope)), True)
                scope.integers = [*scope.integers, name] if "{new}" in text else scope.integers
            elif kind == "throw":
                self.throw(scope)
            else:
                self.say(scope, True)

    def nest(self, scope):
        inner = _Scope(scope.function, scope.integers, scope.record, scope.locals, scope.indent + 2)
        kind = self.chance.choice(["when", "loop", *["bracket"] * (scope.function.stack is IO)])
        name = self.fresh("step")
        if kind == "when":
            opening = f"when ({self.integer(scope)} > 0) $ do"
        elif kind == "loop":
            opening, inner.repeats = f"forM_ [1, 2] $ \\{name} -> do", 2
            inner.integers = [*inner.integers, name]
        else:
            opening = f"bracket (pure {self.integer(scope)}) evaluate $ \\{name} -> do"
            inner.integers = [*inner.integers, name]
        inner.within = (self.statement(scope, f"«at $ »{opening}", True),)
        self.block(inner, 2, has_more=True)

    def throw(self, scope):
        action = self.chance.choice(THROWS).format(int=self.integer(scope), record=scope.record)
        handler = "\\(_ :: SomeException) -> pure ()"
        text = self.in_io(scope, f"handle ({handler}) («caught $ »{action})")
        self.statement(scope, f"«at $ »{text}", True)


@dataclass
class _Scope:
    function: Function
    integers: list
    record: str
    locals: list
    indent: int
    within: tuple = ()
    repeats: int = 1
    items: tuple = ()  # The records that `let` has made.
