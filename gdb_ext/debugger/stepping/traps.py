"""Stops the process wherever a step waits, and leaves nothing behind."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import gdb

from gdb_ext.debugger.host.editor_events import EditorEvents

_MAX_GAP = 1 << 16


class _Trap(gdb.Breakpoint):
    """A breakpoint that the user does not see.

    `decide` is told whether a watchpoint fired, and returns whether to stop.
    """

    def __init__(
        self,
        address: int,
        decide: Callable[[bool], bool],
        editor: EditorEvents,
        watch: bool = False,
    ) -> None:
        self._decide, self._editor, self._watch = decide, editor, watch
        if watch:
            expression = f"*(unsigned long *) {address:#x}"
            with gdb.with_parameter("language", "c"):
                super().__init__(expression, gdb.BP_WATCHPOINT, gdb.WP_ACCESS, True)
        else:
            super().__init__(f"*{address:#x}", internal=True)
        self.silent = True

    def then(self, command: str) -> None:
        self.commands = f"silent\n{command}"

    def stop(self) -> bool:
        stops = self._decide(self._watch)
        if stops:
            self._editor.hide_stop(self.number)
        return stops


class Traps:
    """gdb's own breakpoints, on a set of addresses and one watched word."""

    def __init__(self, decide: Callable[[bool], bool], editor: EditorEvents) -> None:
        self._editor = editor
        self._decide = decide
        self._breakpoints: dict[int, _Trap] = {}
        self._watch: tuple[int, _Trap] | None = None

    def set_addresses(self, addresses: frozenset[int]) -> None:
        for address in self._breakpoints.keys() - addresses:
            _delete(self._breakpoints.pop(address))
        for address in addresses - self._breakpoints.keys():
            self._breakpoints[address] = _Trap(address, self._decide, self._editor)

    def then(self, command: str) -> None:
        """Have gdb run a command when it stops at one of the addresses, before it prompts."""
        for trap in self._breakpoints.values():
            trap.then(command)

    def set_watch(self, address: int) -> None:
        """Watch one word. Raises gdb.error if the machine cannot."""
        if self._watch and self._watch[0] != address:
            _delete(self._watch[1])
            self._watch = None
        if address and not self._watch:
            self._watch = address, _Trap(address, self._decide, self._editor, watch=True)

    def clear(self) -> None:
        self.set_addresses(frozenset())
        self.set_watch(0)


def _delete(trap: _Trap) -> None:
    if trap.is_valid():
        trap.delete()


class Patch:
    """Trap instructions at very many addresses, put in and taken out by a few large writes.

    Setting that many breakpoints would take gdb quadratic time.
    """

    def __init__(self, addresses: frozenset[int], trap: bytes) -> None:
        self.addresses = addresses
        self._size = len(trap)
        inferior = gdb.selected_inferior()
        self._spans: list[tuple[int, bytes, bytes]] = []
        for group in _neighbours(sorted(addresses)):
            start = group[0]
            original = bytes(inferior.read_memory(start, group[-1] + len(trap) - start))
            patched = bytearray(original)
            for address in group:
                patched[address - start : address - start + len(trap)] = trap
            self._spans.append((start, original, bytes(patched)))

    def apply(self, excepting: Iterable[int]) -> None:
        spared = self.addresses.intersection(excepting)
        for start, original, patched in self._spans:
            contents = bytearray(patched)
            for address in spared:
                if 0 <= address - start < len(original):
                    part = slice(address - start, address - start + self._size)
                    contents[part] = original[part]
            gdb.selected_inferior().write_memory(start, bytes(contents))

    def remove(self) -> None:
        if gdb.selected_inferior().pid:
            for start, original, _ in self._spans:
                gdb.selected_inferior().write_memory(start, original)


def _neighbours(addresses: list[int]) -> Iterable[list[int]]:
    group: list[int] = []
    for address in addresses:
        if group and address - group[-1] > _MAX_GAP:
            yield group
            group = []
        group.append(address)
    yield group
