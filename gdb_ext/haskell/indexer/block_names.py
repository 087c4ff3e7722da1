"""Gives each block of a unit the name of the source binding that it belongs to."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Container, Mapping
from functools import cached_property

from gdb_ext.binary.dwarf_lines import FILE_SHIFT, Position, position, split_position
from gdb_ext.haskell.indexer.blocks import Block, ProcedureTree, Unit
from gdb_ext.haskell.names import demangle
from gdb_ext.haskell.names.labels import code_in, library_code_in
from gdb_ext.haskell.readers.recorded_bindings import RecordedBindings
from gdb_ext.haskell.source import effects
from gdb_ext.haskell.source.parsed import ParsedSource

_PATTERN_BINDING = re.compile(r"\.?(?:\(\.\.\.\)|\\(?=\.|$))")
_MAX_MISMATCH = 0.05


def source_fits(parsed: ParsedSource, unit: Unit, file: int, is_newer: bool) -> bool:
    """Return whether a source file agrees with the debug data.

    A file that changed after the build must agree at every position.
    """
    checked = wrong = 0
    labels = Counter(
        (procedure.blocks[0].position, procedure.dwarf.label) for procedure in unit.procedures
    )
    for (packed, label), count in labels.items():
        in_file, line, column = split_position(packed)
        if in_file != file:
            continue
        checked += count
        binding = parsed.binding_at((line, column))
        is_misplaced = column == 1 and not parsed.starts_declaration((line, column))
        if is_misplaced or (binding and not _agrees(binding.path, label)):
            wrong += count
    return wrong <= (0 if is_newer else checked * _MAX_MISMATCH)


def _agrees(path: str, label: str) -> bool:
    """Return whether GHC may have given a label to the binding with a path."""
    if path == label:
        return True
    if path.startswith("("):
        path = path.partition(").")[2]
    return (path + ".").startswith(_PATTERN_BINDING.sub("", label) + ".") or label == "(...)"


class Namer:
    """Names a unit's blocks, and answers the later passes' questions about its functions."""

    def __init__(
        self,
        module: str,
        modules: Mapping[int, str],
        parsed_files: Mapping[int, ParsedSource],
        recorded: Mapping[int, RecordedBindings],
        classes: Container[str],
    ) -> None:
        """`recorded` is for the files whose source is missing. It names only whole procedures."""
        self.heads: dict[str, Position] = {}  # Where each binding starts, if the source tells.
        self.aliases: dict[str, set[str]] = {}
        self._module = module
        self._unnamed = code_in(demangle.familiar_module(module))
        self._modules = modules
        self._parsed_files = parsed_files
        self._recorded = recorded
        self._classes = classes
        self._bare_names: dict[str, str] = {}
        self._by_position: dict[Position, str] = {}
        self._functions: dict[Position, str] = {}
        self._first_effects: dict[str, Position] = {}
        self._copies: dict[tuple[int, str], list[Position]] = {}
        self._mentioned: dict[str, set[str]] = {}
        self._reached: dict[str, set[str]] = {}
        self._children: dict[ProcedureTree, list[ProcedureTree]] = defaultdict(list)

    def name_blocks(self, unit: Unit) -> None:
        for procedure in unit.procedures:
            if parent := procedure.blocks[0].parent:
                self._children[parent.owner].append(procedure)
        lineless = []
        for procedure in unit.parents_first:
            entry = procedure.blocks[0]
            if entry.position:
                entry.name = self._from_source(entry.position) or self._from_record(entry.position)
                entry.name = entry.name or self._from_label(procedure)
            else:
                lineless.append(procedure)
            for block in procedure.blocks[1:]:
                block.name = self._from_source(block.position) or entry.name
        for procedure in lineless:
            name = self._without_position(procedure)
            for block in procedure.blocks:
                block.name = block.name or name

    def name_added_blocks(self, unit: Unit) -> None:
        for procedure in unit.procedures:
            for block in procedure.blocks[1:]:
                if not block.name:
                    block.name = self._from_source(block.position) or procedure.blocks[0].name

    def has_source(self, packed: Position) -> bool:
        return packed >> FILE_SHIFT in self._parsed_files

    def function_at(self, packed: Position) -> str:
        """Return the innermost function around a position, passing over local values."""
        name = self._functions.get(packed)
        if name is None:
            file, line, column = split_position(packed)
            parsed = self._parsed_files.get(file)
            binding = parsed.function_at((line, column)) if parsed else None
            name = self._from_source(position(file, *binding.head)) if binding else ""
            self._functions[packed] = name
        return name

    def function_heads(self) -> set[Position]:
        return {
            position(file, *function.head)
            for file, parsed in self._parsed_files.items()
            for function in parsed.functions
        }

    def mentions(self, packed: Position, name: str) -> bool:
        """Return whether the source from a position on uses a binding's name."""
        file, line, column = split_position(packed)
        parsed = self._parsed_files.get(file)
        return bool(parsed and parsed.mentions((line, column), self._bare_names.get(name, " ")))

    def is_call_of(self, packed: Position, name: str) -> bool:
        """Return whether the expression at a position starts with a binding's name."""
        file, line, column = split_position(packed)
        parsed = self._parsed_files.get(file)
        word = parsed.word_at((line, column)) if parsed else ""
        return word == self._bare_names.get(name) and not self.is_head(packed)

    def is_used_once(self, function: str) -> bool:
        bare = self._bare_names.get(function, "")
        return sum(parsed.count_uses(bare) for parsed in self._parsed_files.values()) == 1

    def is_head(self, packed: Position) -> bool:
        """Return whether a position is where a function's definition starts."""
        return bool(packed) and self.heads.get(self.function_at(packed)) == packed

    def reaches(self, caller: str, callee: str) -> bool:
        """Return whether a function mentions another, directly or through others."""
        if callee == caller or callee in self._mentioned_by(caller):
            return True
        return callee in self.reached_from(caller)

    def reached_from(self, caller: str) -> set[str]:
        """Return a function, and all the functions that it `reaches`."""
        if caller not in self._reached:
            reached = self._reached[caller] = {caller}
            pending = [caller]
            while pending:
                callees = self._mentioned_by(pending.pop()) - reached
                reached |= callees
                pending += callees
        return self._reached[caller]

    def _mentioned_by(self, function: str) -> set[str]:
        if function not in self._mentioned:
            file, line, column = split_position(self.heads.get(function, 0))
            parsed = self._parsed_files.get(file)
            words = parsed.words_from((line, column)) if parsed else ()
            named = self._functions_by_word
            self._mentioned[function] = {name for word in words for name in named.get(word, ())}
        return self._mentioned[function]

    @cached_property
    def _functions_by_word(self) -> dict[str, list[str]]:
        functions = defaultdict(list)
        for name in map(self.function_at, self.function_heads()):
            functions[self._bare_names.get(name, "")].append(name)
        return functions

    def first_effect(self, function: str) -> Position:
        """Return the end of the line on which an action's first effect is; zero if it is pure."""
        if function not in self._first_effects:
            file, *head = split_position(self.heads.get(function, 0))
            parsed = self._parsed_files.get(file)
            line = effects.first_effect(parsed, (head[0], head[1])) if parsed else 0
            self._first_effects[function] = position(file, line + 1, 0) if line else 0
        return self._first_effects[function]

    def is_in_effect(self, packed: Position) -> bool:
        """Return whether a position is within a statement that has an effect."""
        file, line, column = split_position(packed)
        parsed = self._parsed_files.get(file)
        return parsed is not None and effects.is_in_effect(parsed, (line, column))

    def copies_of(self, packed: Position, placed: Container[Position]) -> list[Position]:
        """Return the places that have the same expression as a position, and no code."""
        file, line, column = split_position(packed)
        parsed = self._parsed_files.get(file)
        if parsed is None:
            return []
        expression = parsed.expression_at((line, column))
        if (file, expression) not in self._copies:
            places = (position(file, *point) for point in parsed.places_of(expression))
            self._copies[file, expression] = [place for place in places if place not in placed]
        return [copy for copy in self._copies[file, expression] if split_position(copy)[1] != line]

    def caller_of(self, block: Block) -> Block | None:
        """Return the calling block, if this block was inlined into another binding.

        Blocks nest in the order that they run, so an enclosing one may be an earlier call that was
        inlined too, and has returned. The procedure itself is always a caller. Another function is
        one only if its source mentions the name, and that of no function further out does.
        """
        entry, function = block.owner.blocks[0], self.function_at(block.position)
        if not function or function == self.function_at(entry.position):
            return None
        if block.copies:
            return entry
        enclosing = []
        outer = block.parent
        while outer is not None and outer.owner is block.owner:
            if self.function_at(outer.position) not in ("", function):
                enclosing.append(outer)
            outer = outer.parent
        callers = [outer for outer in enclosing if self.mentions(outer.position, function)]
        return next((caller for caller in callers if caller.name == callers[-1].name), entry)

    def _qualify(self, file: int, binding: str) -> str:
        """Return a binding's full name, and record its aliases."""
        module = self._modules.get(file, self._module)
        name = demangle.qualified(module, binding)
        if name not in self.aliases:
            self._bare_names[name] = demangle.bare_name(binding)
            self.aliases[name] = demangle.aliases_of(module, binding)
        return name

    def _from_source(self, packed: Position) -> str:
        name = self._by_position.get(packed)
        if name is None:
            file, line, column = split_position(packed)
            parsed = self._parsed_files.get(file)
            binding = parsed.binding_at((line, column)) if parsed else None
            name = self._by_position[packed] = self._qualify(file, binding.path) if binding else ""
            if binding:
                self.heads[name] = position(file, *binding.head)
        return name

    def _from_record(self, packed: Position) -> str:
        file, line, column = split_position(packed)
        bindings = self._recorded.get(file)
        binding = bindings.binding_at((line, column)) if bindings else None
        return self._qualify(file, binding.path) if binding else ""

    def _from_label(self, procedure: ProcedureTree) -> str:
        entry, label = procedure.blocks[0], procedure.dwarf.label
        parent = entry.parent
        if parent and parent.position == entry.position and parent.name:
            return parent.name
        binding = _PATTERN_BINDING.sub("", label)
        if not binding:
            return self._unnamed
        binding = self._local_function(procedure) or binding
        return self._qualify(entry.position >> FILE_SHIFT, self._instance(entry, label) + binding)

    def _local_function(self, procedure: ProcedureTree) -> str:
        """Return a local function's name.

        GHC labels it like its parent, but labels the thunks inside it with its own name.
        """
        label = procedure.dwarf.label
        if not procedure.is_function:
            return ""
        at = procedure.blocks[0].position
        inner = [
            child for child in self._children[procedure] if child.blocks[0].position not in (0, at)
        ]
        labels = [child.dwarf.label for child in inner]
        steps = {nested.removeprefix(label + ".").partition(".")[0] for nested in labels}
        if len(steps) != 1 or not all(nested.startswith(label + ".") for nested in labels):
            return ""
        (local,) = steps
        symbol = demangle.parse_symbol(procedure.dwarf.symbol)
        confirmed = symbol is not None and local in symbol.name
        is_top_level = split_position(at)[2] == 1
        return f"{label}.{local}" if not is_top_level and (confirmed or len(labels) > 1) else ""

    def _instance(self, entry: Block, label: str) -> str:
        """Return a method's instance, from the source or the outermost procedure's symbol."""
        file, line, column = split_position(entry.position)
        parsed = self._parsed_files.get(file)
        if parsed and (derived := parsed.derived_instance_at((line, column))):
            return derived + "."
        symbol = demangle.parse_symbol(entry.owner.root.dwarf.symbol)
        if symbol and symbol.name.startswith("$f"):
            instance, _, method = demangle.binding_name(symbol.name, self._classes).partition(").")
            if method and (label + ".").startswith(method + "."):
                return instance + ")."
        return ""

    def _without_position(self, procedure: ProcedureTree) -> str:
        symbol = demangle.parse_symbol(procedure.dwarf.symbol)
        if symbol is None:
            parent = procedure.blocks[0].parent
            return parent.name if parent and parent.name else self._unnamed
        binding = demangle.binding_name(symbol.name, self._classes)
        # `f1` and `f_go` are pieces of `f`, unless the source has bindings of those very names.
        for candidate in (binding, binding.rstrip("0123456789"), binding.rpartition("_")[0]):
            if demangle.qualified(symbol.module, candidate) in self.aliases:
                return demangle.qualified(symbol.module, candidate)
        if self._is_foreign(symbol, binding):
            return library_code_in(self._module, binding)
        # GHC names what it floats out of an instance after that instance, whoever wrote it.
        if symbol.name.startswith("$f") and symbol.name[-1].isdigit() and ")." not in binding:
            return self._unnamed
        return demangle.qualified(symbol.module, binding)

    def _is_foreign(self, symbol: demangle.Symbol, binding: str) -> bool:
        """Return whether a procedure without a position is a copy of a library's code."""
        files = (file for file, module in self._modules.items() if module == self._module)
        parsed = next(filter(None, map(self._parsed_files.get, files)), None)
        if parsed is None or symbol.module != self._module:
            return False
        if symbol.name.startswith("$f"):  # A method of the module's own would have a position.
            return "_$s$f" in symbol.name
        spellings = binding, binding.rstrip("0123456789")
        if any(function.path in spellings for function in parsed.functions):
            return False
        is_unmentioned = binding[:1].islower() and binding not in parsed.words
        return symbol.name.startswith("$s") or is_unmentioned
