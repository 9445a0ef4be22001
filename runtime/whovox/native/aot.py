"""Ahead-of-time (AOT) compilation of kernels to an object file that needs no Numba or Python.

`object_cache` runs this as `python -m whovox.native.aot MODULE:KERNEL...`, and reads its stdout.
"""

import dis
import pkgutil
import sys
from types import FunctionType
from typing import Any

import llvmlite.binding as llvm
import numba
from numba.core import types
from numba.core.itanium_mangler import mangle_identifier
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from whovox.kernels.encoder.convolution import copy_words
from whovox.kernels.frontend.fft import run_butterflies
from whovox.kernels.subset import Struct
from whovox.native.abi import create_target_machine, get_pointee_dtype
from whovox.native.jit import NUMBA_OPTIONS, register_kernels
from whovox.native.registry import Kernel

_INLINED_LOOPS = (copy_words, run_butterflies)  # A call costs too much for these.


@intrinsic
def _wrap_pointer(_context: Any, pointer: Any) -> Any:
    """Return an array at `pointer`. As in C, only the caller knows its length."""
    array_type = types.Array(pointer.dtype, 1, "C")

    def generate_code(context: Any, builder: Any, _signature: Any, operands: Any) -> Any:
        array = context.make_array(array_type)(context, builder)
        item_size = context.get_abi_sizeof(context.get_data_type(array_type.dtype))
        length, stride = (context.get_constant(types.intp, value) for value in (2**31, item_size))
        populate_array(array, operands[0], [length], [stride], stride, meminfo=None)
        return array._getvalue()

    return array_type(pointer), generate_code


def _compile_entry_point(kernel: Kernel) -> llvm.ModuleRef:
    """Return an LLVM module that exposes `kernel` as a C function of the same name."""
    *parameters, (_, return_type) = kernel.__annotations__.items()
    c_types, arguments = [], []
    for name, annotation in parameters:
        c_type = (
            types.int32 if annotation is int else numba.from_dtype(get_pointee_dtype(annotation))
        )
        is_array = annotation is not int and not (
            isinstance(annotation, type) and issubclass(annotation, Struct)
        )
        c_types.append(types.CPointer(c_type) if is_array else c_type)
        arguments.append(f"wrap_pointer({name})" if is_array else name)
    source = f"lambda {', '.join(dict(parameters))}: kernel({', '.join(arguments)})"
    wrapper = eval(source, {"__name__": __name__, "kernel": kernel, "wrap_pointer": _wrap_pointer})
    signature = (types.int32 if return_type else types.void)(*c_types)
    c_function = numba.cfunc(signature, **NUMBA_OPTIONS)(wrapper)
    module = llvm.parse_assembly(c_function.inspect_llvm())
    module.get_function(c_function.native_name).name = kernel.__name__
    return module


def _should_disable_inlining(kernel: FunctionType) -> bool:
    """Inlining merges the run-time alias checks of loops, which then fail and skip vector code."""
    has_loop = any(step.opname == "JUMP_BACKWARD" for step in dis.get_instructions(kernel))
    return has_loop and kernel not in _INLINED_LOOPS


def _get_symbol_prefix(kernel: FunctionType) -> str:
    return f"_Z{mangle_identifier(f'{kernel.__module__}.{kernel.__name__}').removesuffix('E')}B"


def compile_object_file(entry_points: list[Kernel]) -> bytes:
    """Return an object file for this processor that exports only `entry_points`."""
    noinline_kernels = filter(_should_disable_inlining, register_kernels(inline=False))
    noinline_prefixes = tuple(map(_get_symbol_prefix, noinline_kernels))
    module, *other_modules = map(_compile_entry_point, entry_points)
    for other_module in other_modules:
        module.link_in(other_module)
    exported_names = {kernel.__name__ for kernel in entry_points}
    for symbol in (*module.functions, *module.global_variables):
        if not symbol.is_declaration and symbol.name not in exported_names:
            symbol.linkage = "internal"
        if symbol.name.startswith(noinline_prefixes):
            symbol.add_function_attribute("noinline")
    target_machine = create_target_machine()
    tuning_options = llvm.create_pipeline_tuning_options(speed_level=3)
    pass_builder = llvm.create_pass_builder(target_machine, tuning_options)
    pass_builder.getModulePassManager().run(module, pass_builder)
    for function in module.functions:
        if function.is_declaration and not function.name.startswith("llvm."):
            raise RuntimeError(f"the kernels call the external function {function.name}")
    object_code: bytes = target_machine.emit_object(module)
    return object_code


if __name__ == "__main__":
    sys.stdout.buffer.write(compile_object_file(list(map(pkgutil.resolve_name, sys.argv[1:]))))
