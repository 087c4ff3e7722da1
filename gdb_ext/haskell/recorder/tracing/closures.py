"""What prepared Core says of each closure: what it allocates, and what waits for it to finish."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from gdb_ext.haskell.names.types import bare
from gdb_ext.haskell.recorder.readers import core
from gdb_ext.haskell.recorder.readers.core import CoreApplication, Expression, Lambda, Let
from gdb_ext.haskell.recorder.tracing.desugared import split_binder

_BINDS = (">>", ">>=")
_LIBRARIES = ("GHC.", "Control.", "Data.", "System.")
# These functions run the actions that they are given before returning, and keep none for later.
_COMBINATORS = frozenset(
    """>> >>= =<< *> <* <*> <$> <$!> fmap liftA2 void when unless forever forM forM_ mapM mapM_ for
    for_ traverse traverse_ foldM foldM_ filterM replicateM replicateM_ zipWithM zipWithM_ either
    maybe bracket bracket_ bracketOnError finally onException catch handle try mask mask_ timeout
    atomically withFile withMVar modifyMVar modifyMVar_ lift liftIO local catchError catchE
    runReaderT runExceptT runMaybeT runWriterT execWriterT runStateT evalStateT
    execStateT""".split()
)
_TEMPORARY = "sat"  # CorePrep's name for an argument.


class Closures:
    """A module's closures, each keyed by the unique of its binder, or by its exported name."""

    def __init__(self, bindings: Iterable[tuple[str, Expression]]) -> None:
        # The constructors that each closure's code allocates, and their binders.
        self.constructed: dict[str, list[tuple[str, str]]] = defaultdict(list)
        self.continuations: set[str] = set()
        self._run_by: dict[str, str] = {}  # For an action, the closure that it runs as a part of.
        self._following: dict[str, str] = {}  # The rest of the do block, for each statement.
        self._heads: dict[str, str] = {}  # The function that each temporary applies.
        for name, value in bindings:
            self._heads[name] = self._head(core.without_notes(value))
            self._visit(value, closure_key(name))

    def waiting_for(self, closure: str) -> list[str]:
        """Return the closures that go on with the same call after this one, innermost first."""
        waiting = []
        while closure:
            if closure in self._following:
                waiting.append(self._following[closure])
            closure = self._run_by.get(closure, "")
        return waiting

    def _visit(self, expression: Expression, closure: str) -> None:
        if isinstance(expression, CoreApplication):
            self._note_call(expression, closure)
        elif isinstance(expression, Let) and not expression.is_join:
            for binder, value in expression.bindings:
                self._define(binder, core.without_notes(value), closure)
            self._visit(expression.body, closure)
        else:
            for child in core.children(expression):
                self._visit(child, closure)

    def _define(self, binder: str, value: Expression, parent: str) -> None:
        unique = split_binder(binder)[1]
        if isinstance(value, CoreApplication) and isinstance(head := value.parts[0], str):
            self.constructed[parent].append((bare(head), unique))
        self._visit(value, unique)
        self._heads[binder] = self._head(value)

    def _head(self, value: Expression) -> str:
        """Return the library function that an expression applies, past `$` and temporaries."""
        while isinstance(value, Let):
            value = core.without_notes(value.body)
        parts = value.parts if isinstance(value, CoreApplication) else [value]
        for part in map(core.without_notes, parts[:2]):
            if not isinstance(part, str):
                break
            if not part.startswith(_LIBRARIES):
                return self._heads.get(part, "")
            if bare(part) != "$":
                return bare(part)
        return ""

    def _note_call(self, application: CoreApplication, closure: str) -> None:
        head = self._head(application)
        if head not in _COMBINATORS or isinstance(application.parts[0], Lambda):
            return
        named = (core.without_notes(part) for part in application.parts[1:])
        binders = [split_binder(part) if isinstance(part, str) else ("", "") for part in named]
        arguments = [unique if name == _TEMPORARY else "" for name, unique in binders]
        self._run_by.update((action, closure) for action in arguments if action)
        if head in _BINDS and len(arguments) == 3 and arguments[2]:
            self.continuations.add(arguments[2])
            if arguments[1]:
                self._following[arguments[1]] = arguments[2]


def closure_key(name: str) -> str:
    """Return the key of a closure, given its name in Core or in Cmm."""
    return name if name != bare(name) else split_binder(name)[1]
