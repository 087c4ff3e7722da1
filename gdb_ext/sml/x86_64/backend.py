"""MLton's back end for x86-64. sml/backend.py says what each method does."""

from __future__ import annotations

from typing import TYPE_CHECKING

from gdb_ext.sml.x86_64 import stubs

if TYPE_CHECKING:
    from gdb_ext.arch.architecture import Registers
    from gdb_ext.sml.backend import HandlerJump, MltonBackend, Read
    from gdb_ext.sml.code_survey import CodeScanner
    from gdb_ext.sml.index_schema import JumpRaise
    from gdb_ext.sml.readers.runtime_tables import RuntimeTables


class _Backend:
    """Imports the instruction decoder only when it is needed, so that gdb starts quickly."""

    stack_top = "rbp"
    frontier = "r12"
    c_stack_base = staticmethod(stubs.c_stack_base)
    caller_of_sml = staticmethod(stubs.caller_of_sml)
    stub_segment = staticmethod(stubs.stub_segment)

    def scanner(self, tables: RuntimeTables) -> CodeScanner:
        from gdb_ext.sml.x86_64.function_survey import FunctionScanner

        return FunctionScanner(tables)

    def handler_jump(
        self, read_code: Read, read_data: Read, registers: Registers, jump: JumpRaise | None
    ) -> HandlerJump:
        from gdb_ext.sml.x86_64.raise_sites import handler_jump

        return handler_jump(read_code, read_data, registers, jump)

    def loads_exception(self, read_code: Read, handler: int, frame_size: int) -> bool:
        from gdb_ext.sml.x86_64.raise_sites import loads_exception

        return loads_exception(read_code, handler, frame_size)


BACKEND: MltonBackend = _Backend()
