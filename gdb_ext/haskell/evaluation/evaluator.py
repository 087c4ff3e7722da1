"""Evaluates expressions and conditions in a frame's scope, and keeps what the user has declared."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Container, Sequence
from typing import NamedTuple, TypeVar

from gdb_ext.binary.relocatable import ObjectFile
from gdb_ext.errors import CompilerError, InspectError
from gdb_ext.haskell.evaluation.comparisons import Test, simple_test
from gdb_ext.haskell.evaluation.compiler import Checked
from gdb_ext.haskell.evaluation.copies import ValueCopy, copy_of
from gdb_ext.haskell.evaluation.linker import ProgramSymbols
from gdb_ext.haskell.evaluation.project import Project
from gdb_ext.haskell.evaluation.running import Runner
from gdb_ext.haskell.evaluation.scopes import FrameScope, Held, Scopes, Variable
from gdb_ext.haskell.evaluation.snippet import (
    BOXES,
    Definition,
    Purpose,
    Snippet,
    check_brackets,
    has_body,
    is_infix,
    may_use,
    module_in,
    names_in,
    qualifiers_in,
    relevant,
    write_snippet,
)
from gdb_ext.haskell.evaluation.write_tests import (
    as_expression,
    captured_by_test,
    has_operands,
    require_copies,
    require_plain_variable,
    write_test,
)
from gdb_ext.haskell.rts.layout import WORD
from gdb_ext.haskell.rts.thread_list import collections
from gdb_ext.haskell.runtime import HaskellRuntime
from gdb_ext.haskell.values.closure import Closure
from gdb_ext.haskell.values.typed import typed
from gdb_ext.model.evaluation import Answer, FrameAccess
from gdb_ext.model.image import Image, Mapping
from gdb_ext.model.memory import Memory
from gdb_ext.model.sandbox import require_runnable
from gdb_ext.model.watching import Write

_T = TypeVar("_T")
_MAX_PROJECTS, _MAX_COMPILED = 3, 256  # Each project has a GHC of 100 MB or more.
_IMPORT, _LET = re.compile(r"import\s"), re.compile(r"let\s")
_WILDCARD = re.compile(r"\.\.\s*\}")
_ACTIONS = {"IO": Purpose.ACTION, "STM": Purpose.TRANSACTION, "ST": Purpose.STATE}
# The name that stands for `$hs_thread`. It is as long, so that GHC's columns stay right.
_THREAD = Variable("hs_thread'", "Fun'.Int", ("Int",))
_NO_MODULE = re.compile(r"Could not (?:find|load) module")
_ONLY_EXPORTS = "An optimised module offers only the names that its interface file has."


class _Kept(NamedTuple):
    """A definition, with the values of its dictionaries and then of its variables."""

    definition: Definition
    values: list[Held]
    copies: list[ValueCopy | None]
    file: tuple[str, int]  # The program's cache key and bias, on which a copy depends.
    moment: tuple[int, int]  # The process and its number of collections.


class _Compiled(NamedTuple):
    checked: Checked
    code: ObjectFile | None
    project: Project
    own: Definition
    earlier: list[_Kept]
    purpose: Purpose


class _Process:
    """What holds for one process, until it loads or unloads a file."""

    def __init__(self, runtime: HaskellRuntime) -> None:
        self.scopes = Scopes(runtime)
        self.symbols = ProgramSymbols(runtime.program)
        self.runners: dict[Image, Runner] = {}
        self.conditions: dict[tuple[FrameScope, str], tuple[_Compiled, Test | None]] = {}


class HaskellEvaluator:
    entry_point = "Main.main"

    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say
        self._process: _Process | None = None
        self._projects: dict[tuple[tuple[str, ...], str], Project] = {}
        self._compiled: dict[tuple[Project, Snippet], tuple[Checked, ObjectFile | None]] = {}
        self._imports: list[str] = []
        self._kept: list[_Kept] = []

    def close(self) -> None:
        while self._projects:
            self._projects.popitem()[1].close()

    def _process_of(self, runtime: object) -> _Process:
        assert isinstance(runtime, HaskellRuntime)
        if self._process is None or self._process.scopes.runtime is not runtime:
            self._process = _Process(runtime)
        return self._process

    def _scope(self, frame: FrameAccess) -> FrameScope:
        return self._process_of(frame.runtime).scopes.at(frame)

    def has_scope(self, runtime: object, address: int) -> bool:
        return self._process_of(runtime).scopes.record_at(address) is not None

    # Compiling.

    def _project(self, scope: FrameScope) -> Project:
        require_runnable(scope.runtime.program.arch)  # Even a type needs the program's own GHC.
        key = self._process_of(scope.runtime).scopes.files, scope.module.unit
        project = self._projects.pop(key, None)
        if project is None or not project.compiler.is_running:
            if len(self._projects) == _MAX_PROJECTS:
                self._projects.pop(next(iter(self._projects))).close()
            project = Project(scope, self._process_of(scope.runtime).scopes.summaries, self._say)
        self._projects[key] = project
        project.verify(scope.module)
        return project

    def _compile(
        self,
        frame: FrameAccess,
        text: str,
        purpose: Purpose,
        memory: Memory | None = None,
        box: str = "",
    ) -> _Compiled:
        """Given the memory, leave out the dictionaries that have been lost."""
        scope, text = self._scope(frame), text.replace("$hs_thread", _THREAD.name)
        check_brackets(text)
        variables = self._variables(scope, text, frame.identity())
        givens = relevant(scope.givens, variables, with_implicit=purpose is not Purpose.DEFINITION)
        if memory and "callStack" not in text:  # Without its dictionary, that would be empty.
            givens = [given for given in givens if not scope.read(given, frame, memory).lost]
        own = Definition(text, [], variables, givens, scope.module, frame.identity())
        earlier, project = self._needed(own), self._project(scope)
        texts = [text, *(kept.definition.text for kept in earlier)]
        imported = names_in(" ".join([*scope.module.imports, *self._imports]).replace(".", "_"))
        unknown = {name for part in texts for name in qualifiers_in(part)} - {scope.module.module}
        implicit = [f"import qualified {name}" for name in sorted(unknown - imported)]
        definitions = [kept.definition for kept in earlier]
        while True:
            snippet = write_snippet(own, definitions, [*self._imports, *implicit], purpose, box)
            try:
                checked, code = self._checked(project, scope, snippet, purpose)
                return _Compiled(checked, code, project, own, earlier, purpose)
            except CompilerError as error:
                if not (implicit and _NO_MODULE.search(str(error))):
                    is_missing = scope.is_optimised and "ot in scope" in str(error)
                    raise CompilerError(
                        f"{error}\n{_ONLY_EXPORTS}" if is_missing else str(error)
                    ) from None
                implicit = []

    def _checked(
        self, project: Project, scope: FrameScope, snippet: Snippet, purpose: Purpose
    ) -> tuple[Checked, ObjectFile | None]:
        if (project, snippet) not in self._compiled:
            if len(self._compiled) == _MAX_COMPILED:
                del self._compiled[next(iter(self._compiled))]
            checked = project.compiler.check(snippet, scope.module)
            runs = purpose not in (Purpose.TYPE, Purpose.DEFINITION)
            self._compiled[project, snippet] = (
                checked,
                project.compiler.assembled() if runs else None,
            )
        return self._compiled[project, snippet]

    def _variables(self, scope: FrameScope, text: str, frame: object) -> list[Variable]:
        """Return the frame's variables that an expression may use."""
        names, has_wildcard = names_in(text), _WILDCARD.search(text)
        redefined = {
            name
            for kept in self._kept
            if kept.definition.frame == frame
            for name in kept.definition.names
        }
        variables = []
        for name, variable in (*scope.variables.items(), (_THREAD.name, _THREAD)):
            is_named = name in names or (not names_in(name) and name in text)
            if is_named and not variable.exact_type:
                raise InspectError(f"The type of {name} was not recorded.")
            if name in scope.module.fixities and is_infix(name, text):
                raise InspectError(f"{name} has a local fixity, so write it before its arguments.")
            is_wanted = is_named or (has_wildcard and variable.exact_type and variable != _THREAD)
            if is_wanted and name not in redefined:
                variables.append(variable)
        return variables

    def _needed(self, own: Definition) -> list[_Kept]:
        """Return the definitions that an expression leads to, in the order in which they came."""
        needed, users = [], [own]
        for kept in reversed(self._kept):
            if any(may_use(user, name) for user in users for name in kept.definition.names):
                needed.append(kept)
                users.append(kept.definition)
        return needed[::-1]

    # Declaring.

    def is_declaration(self, text: str) -> bool:
        return bool(_IMPORT.match(text) or (_LET.match(text) and not has_body(text)))

    def declare(self, frame: FrameAccess, text: str) -> None:
        if _IMPORT.match(text):
            earlier, module = self._imports, module_in(text)
            self._imports = [*(other for other in earlier if module_in(other) != module), text]
            try:
                self._compile(frame, "()", Purpose.TYPE)
            except BaseException:
                self._imports = earlier
                raise
            return
        memory = frame.memory()
        # Spaces keep the columns of GHC's messages.
        compiled = self._compile(frame, f"   {text[3:]}", Purpose.DEFINITION, memory)
        used = [
            variable
            for variable in compiled.own.variables
            if variable.name in compiled.checked.used
        ]
        definition = compiled.own._replace(
            names=compiled.checked.defined,
            variables=used,
            givens=relevant(compiled.own.givens, used, with_implicit=False),
        )
        self._kept.append(self._keep(frame, definition, memory))
        self._process_of(frame.runtime).conditions.clear()

    def _keep(
        self,
        frame: FrameAccess,
        definition: Definition,
        memory: Memory,
        unread: Container[Variable] = (),
    ) -> _Kept:
        scope = self._scope(frame)
        values = [
            Held() if variable in unread else self._read(scope, variable, frame, memory)
            for variable in (*definition.givens, *definition.variables)
        ]
        copies: list[ValueCopy | None] = []
        if values:
            inspector = self._runner(frame).inspector(frame)
            copies = [copy_of(inspector.closure(v.pointer)) if v.pointer else None for v in values]
        file = scope.place.image.cache_key, scope.place.bias
        moment = _moment(scope, frame, memory) if values else (0, 0)
        return _Kept(definition, values, copies, file, moment)

    # Running.

    def _runner(self, frame: FrameAccess) -> Runner:
        process, scope = self._process_of(frame.runtime), self._scope(frame)
        image = scope.place.image
        if image not in process.runners:
            near = Mapping(image, scope.place.bias)
            process.runners[image] = Runner(scope.runtime, process.symbols, near, frame)
        return process.runners[image]

    def _read(
        self, scope: FrameScope, variable: Variable, frame: FrameAccess, memory: Memory
    ) -> Held:
        if variable == _THREAD:
            return Held(number=("Int", frame.thread_id().to_bytes(WORD, "little")))
        held = scope.read(variable, frame, memory)
        if held.lost:
            raise InspectError(
                f"{variable.name or 'A dictionary'} has no value: it is <{held.lost}>."
            )
        return held

    def _kept_values(self, kept: _Kept, frame: FrameAccess, memory: Memory) -> list[Held]:
        scope = self._scope(frame)
        if not kept.values or kept.moment == _moment(scope, frame, memory):
            return kept.values
        is_same_file = kept.file == (scope.place.image.cache_key, scope.place.bias)
        definition, values = kept.definition, []
        parts = (*definition.givens, *definition.variables)
        for variable, held, copy in zip(parts, kept.values, kept.copies, strict=True):
            if held.pointer and not (copy and is_same_file):
                name = variable.name or "a dictionary"
                raise InspectError(
                    f"{definition.names[0]} uses {name}, which could not be kept while the program "
                    "ran on; define it again."
                )
            values.append(Held(copy.written(self._runner(frame).linker.add)) if copy else held)
        return values

    def _run(
        self,
        frame: FrameAccess,
        compiled: _Compiled,
        memory: Memory,
        use: Callable[[Closure, list[str]], _T],
        operands: Sequence[int] = (),
    ) -> _T:
        scope, runner, own = self._scope(frame), self._runner(frame), compiled.own
        dictionaries: list[Held] = []
        variables: list[Held] = []
        for kept in compiled.earlier:
            values, count = self._kept_values(kept, frame, memory), len(kept.definition.givens)
            dictionaries += values[:count]
            variables += values[count:]
        dictionaries += (self._read(scope, given, frame, memory) for given in own.givens)
        notes = []
        for variable in own.variables:
            # The wrapper opens a box whether or not its number is used.
            is_used = variable.name in compiled.checked.used or variable.type[0] in BOXES
            variables.append(self._read(scope, variable, frame, memory) if is_used else Held())
            if variables[-1].doubt:
                notes.append(f"{variable.name}: {variables[-1].doubt}")
        search = compiled.project.object_with
        arguments = [
            runner.box(*held.number, search) if held.number else held.pointer
            for held in (*dictionaries, *variables)
        ]
        assert compiled.code is not None
        return runner.run(
            frame, compiled.code, search, arguments, lambda value: use(value, notes), operands
        )

    def evaluate(self, frame: FrameAccess, text: str, use: Callable[[Answer], _T]) -> _T:
        memory = frame.memory()
        try:
            compiled = self._compile(frame, text, Purpose.VALUE, memory)
        except CompilerError as error:
            if "forall" not in str(error):
                raise
            compiled = self._compile(frame, text, Purpose.HIGHER_RANK, memory)
        checked = compiled.checked
        if checked.head in _ACTIONS:
            compiled = self._compile(frame, text, _ACTIONS[checked.head], memory)
        elif checked.head in BOXES:
            compiled = self._compile(frame, text, Purpose.VALUE, memory, BOXES[checked.head])
        elif not checked.is_lifted and not checked.head.endswith(_POINTERS):
            raise InspectError(
                f"The result is of the unboxed type {checked.text}; put it in a box."
            )
        of, types = compiled.checked.type, self._scope(frame).runtime.cache.types
        is_action = checked.head in _ACTIONS
        is_for_effect = is_action and of == ("()",)
        remarks = ["it ran in a copy, and the program is unchanged"] if is_for_effect else []
        return self._run(
            frame,
            compiled,
            memory,
            lambda value, notes: use(
                Answer(typed(value, of, types), [*notes, *remarks], is_action)
            ),
        )

    def type_of(self, frame: FrameAccess, text: str) -> str:
        return self._compile(frame, text, Purpose.TYPE).checked.text

    def names(self, frame: FrameAccess) -> list[str]:
        scope = self._scope(frame)
        own = Definition("()", [], [], [], scope.module, None)
        snippet = write_snippet(own, [], self._imports, Purpose.TYPE)
        top_level = self._project(scope).compiler.check(snippet, scope.module, True).names
        defined = (name for kept in self._kept for name in kept.definition.names)
        names = {*top_level, *scope.variables, *defined}
        return sorted(name for name in names if "'fun" not in name and "Fun'." not in name)

    def _condition(self, frame: FrameAccess, text: str) -> tuple[_Compiled, Test | None]:
        conditions, scope = self._process_of(frame.runtime).conditions, self._scope(frame)
        if (scope, text) not in conditions:
            compiled = self._compile_condition(frame, text, None)
            test = simple_test(text, scope, compiled.checked)
            conditions[scope, text] = compiled, None if compiled.earlier else test
        return conditions[scope, text]

    def _compile_condition(self, frame: FrameAccess, text: str, memory: Memory | None) -> _Compiled:
        """A condition is a Bool, or an action that gives one."""
        try:
            return self._compile(frame, text, Purpose.CONDITION, memory)
        except CompilerError:
            with contextlib.suppress(CompilerError):
                checked = self._compile(frame, text, Purpose.VALUE, memory).checked
                if checked.head in _ACTIONS and checked.type[-1] == ("Bool",):
                    return self._compile(frame, text, _ACTIONS[checked.head], memory)
            raise

    def check_condition(self, frame: FrameAccess, text: str) -> None:
        self._condition(frame, text)

    def holds(self, frame: FrameAccess, text: str) -> bool:
        (compiled, test), scope = self._condition(frame, text), self._scope(frame)
        memory = frame.memory()
        if test:
            heap = scope.runtime.unwinder.heap(memory)
            outcome = test(heap, lambda variable: scope.read(variable, frame, memory).pointer)
            if outcome is not None:
                return bool(outcome)
        if any(scope.read(given, frame, memory).lost for given in compiled.own.givens):
            compiled = self._compile_condition(frame, text, memory)
        return self._run(frame, compiled, memory, lambda value, notes: value.table.tag == 1)

    def test_of_writes(
        self, frame: FrameAccess, variable: str, text: str
    ) -> Callable[[FrameAccess, Write], bool]:
        variable = as_expression(variable)
        require_plain_variable(self._compile(frame, variable, Purpose.TYPE).checked)
        compiled = self._compile(frame, write_test(variable, text), Purpose.VALUE)
        captured, unread = captured_by_test(compiled.own, text, _THREAD)
        kept = self._keep(frame, captured, frame.memory(), unread)
        require_copies(captured, kept.values, kept.copies)
        own = compiled.own._replace(
            givens=[], variables=compiled.own.variables[len(captured.variables) :]
        )
        compiled = compiled._replace(own=own, earlier=[*compiled.earlier, kept])

        def holds(later: FrameAccess, write: Write) -> bool:
            return has_operands(text, write) and self._run(
                later, compiled, later.memory(), lambda value, _: value.table.tag == 1, write[:2]
            )

        return holds


_POINTERS = ("Array#", "Var#", "ThreadId#", "Weak#")


def _moment(scope: FrameScope, frame: FrameAccess, memory: Memory) -> tuple[int, int]:
    return frame.process(), collections(scope.runtime.program, memory)
