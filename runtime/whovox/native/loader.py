"""Loads compiled kernels with LLVM's run-time linker, and calls them through ctypes."""

import ctypes
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import llvmlite.binding as llvm

from whovox.errors import WhovoxError
from whovox.kernels.subset import Struct
from whovox.native.abi import create_target_machine, get_pointee_dtype, make_toolchain_error
from whovox.native.object_cache import load_object_file
from whovox.native.registry import Kernel

type NativeFunctions = dict[Kernel, NativeFunction]


class NativeFunction:
    """A loaded kernel, which releases the GIL. It takes NumPy arrays for buffers and sequences."""

    def __init__(self, kernel: Kernel, engine: llvm.ExecutionEngine) -> None:
        *annotations, return_type = kernel.__annotations__.values()
        if not (address := engine.get_function_address(kernel.__name__)):
            raise make_toolchain_error(f"the compiled code has no function {kernel.__name__}")
        c_types = [ctypes.c_int32 if item is int else ctypes.c_void_p for item in annotations]
        self._function = ctypes.CFUNCTYPE(return_type and ctypes.c_int32, *c_types)(address)
        self._converters = list(map(_make_converter, annotations))
        self._engine = engine  # It owns the function's memory.

    def __call__(self, *arguments: Any) -> Any:
        pairs = zip(self._converters, arguments, strict=True)
        return self._function(*[convert(argument) for convert, argument in pairs])

    def bind_arguments(self, *leading_arguments: Any) -> Callable[..., int]:
        """Check and convert `leading_arguments` once. The remaining ones must be ints or bytes."""
        triples = zip(self._function.argtypes, self._converters, leading_arguments, strict=False)
        c_values = [c_type(convert(argument)) for c_type, convert, argument in triples]
        function = partial(self._function, *c_values)
        vars(function)["referents"] = leading_arguments  # They must outlive their addresses.
        return function


def _make_converter(annotation: Any) -> Callable[[Any], int]:
    """Return a function that checks an argument's type, and returns its value or address."""
    if annotation is int:
        return int
    dtype = get_pointee_dtype(annotation)
    is_struct = isinstance(annotation, type) and issubclass(annotation, Struct)

    def get_struct_address(struct: Any) -> int:
        if type(struct) is not annotation:
            raise TypeError(f"a kernel got {type(struct).__name__}, expected {annotation.__name__}")
        return ctypes.addressof(struct)

    def get_array_address(array: Any) -> int:
        if array.dtype != dtype or not array.flags.c_contiguous:
            raise TypeError(
                f"a kernel got an array of {array.dtype} with strides {array.strides}, "
                f"expected a contiguous array of {dtype}"
            )
        address: int = array.ctypes.data
        return address

    return get_struct_address if is_struct else get_array_address


def load_kernels(
    kernels: Sequence[Kernel], verify: Callable[[NativeFunctions], None] = lambda _functions: None
) -> NativeFunctions:
    """Return each kernel's machine code. `verify` raises WhovoxError for a wrong result."""
    try:
        llvm.check_jit_execution()
    except OSError as error:
        raise WhovoxError(
            f"this process may not create executable memory ({error.strerror}); allow it in the "
            "SELinux policy, or remove MemoryDenyWriteExecute from the systemd unit"
        ) from error

    def link_object(object_code: bytes) -> NativeFunctions:
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), create_target_machine())
        engine.add_object_file(llvm.ObjectFileRef.from_data(object_code))
        engine.finalize_object()
        verify(functions := {kernel: NativeFunction(kernel, engine) for kernel in kernels})
        return functions

    return load_object_file(kernels, link_object)
