"""MLton's back end is chosen by the processor."""

import pytest

from gdb_ext.arch.x86_64.description import X86_64
from gdb_ext.errors import InspectError
from gdb_ext.sml.backend import backend_for


def test_a_processor_without_a_back_end_is_refused_by_name():
    assert backend_for(X86_64).stack_top in X86_64.callee_saved
    with pytest.raises(InspectError, match=r"^MLton programs for RISC-V are not supported$"):
        backend_for(X86_64._replace(name="RISC-V", folder="riscv"))
