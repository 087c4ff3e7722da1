"""Compiles array routines with llvmlite, and keeps their machine code in the cache."""

from __future__ import annotations

import ctypes
import hashlib
from collections.abc import Callable, Sequence

import llvmlite
from llvmlite import binding as llvm

from gdb_ext.heap import llvm_ir
from gdb_ext.index import cache

_ENTRY_TYPE = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_void_p)
_OPTIMISATION = 2


class CompiledRoutine:
    def __init__(self, module: str, before_compiling: Callable[[], None]) -> None:
        """Load the code for a module of `llvm_ir`, and first compile it if it is not cached."""
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        # The code is for any processor of the family, as machines may share a home directory.
        target = llvm.Target.from_triple(llvm.get_process_triple())
        machine = target.create_target_machine(opt=_OPTIMISATION, jit=True)
        # The name depends on nothing but what is compiled, so other edits leave the entry valid.
        identity = f"{llvmlite.__version__} {machine.triple} {_OPTIMISATION} {module}"
        name = f"routine-{hashlib.sha256(identity.encode()).hexdigest()[:32]}"
        code = bytes(cache.load(name) or b"")
        if not code:
            before_compiling()
            code = _object_code(module, machine)
            cache.store(name, code)
        self._loader = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
        self._loader.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._loader.finalize_object()
        self._entry = _ENTRY_TYPE(self._loader.get_function_address(llvm_ir.ENTRY))

    def __call__(self, arguments: Sequence[object]) -> int:
        words, result = llvm_ir.block_of(arguments, _address_of), ctypes.c_int64()
        if not self._entry((ctypes.c_int64 * len(words))(*words), ctypes.byref(result)):
            raise IndexError("an array routine's index is out of range")
        return result.value


def _address_of(array: memoryview) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(array)) if len(array) else 0


def _object_code(text: str, machine: llvm.TargetMachine) -> bytes:
    module = llvm.parse_assembly(text)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    options = llvm.create_pipeline_tuning_options(speed_level=_OPTIMISATION)
    # These would only lengthen the compilation, as the routines wait for memory.
    options.loop_unrolling = options.loop_vectorization = options.slp_vectorization = False
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)
    code: bytes = machine.emit_object(module)
    return code
