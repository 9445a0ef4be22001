"""Just-in-time (JIT) compilation, with Numba, of host functions that may call kernels."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pickle import UnpicklingError
from types import FunctionType
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.extending import overload, typeof_impl

from whovox.kernels.subset import Struct
from whovox.native.narrowing import narrow_to_int32
from whovox.native.object_cache import log_compilation
from whovox.native.registry import compute_kernels_digest, find_kernel_modules, find_kernels
from whovox.native.vector_kernels import HOST_IMPLEMENTATIONS

NUMBA_OPTIONS = {"error_model": "numpy", "_nrt": False}


@typeof_impl.register(Struct)
def _get_record_type(struct: Struct, _context: Any) -> Any:
    """Let a compiled function take a `Struct`, by reference."""
    return numba.from_dtype(struct.get_dtype())


def _register_kernel(kernel: FunctionType, *, inline: bool) -> None:
    options = NUMBA_OPTIONS | {"forceinline": inline, "no_cpython_wrapper": True}
    register = overload(kernel, jit_options=options, strict=False)
    register(lambda *_types: HOST_IMPLEMENTATIONS.get(kernel) or narrow_to_int32(kernel))


@cache
def register_kernels(*, inline: bool) -> list[FunctionType]:
    """Make every kernel callable from compiled code, and return them all."""
    kernels = [kernel for module in find_kernel_modules() for kernel in find_kernels(module)]
    for kernel in kernels:
        _register_kernel(kernel, inline=inline)
    return kernels


def make_read_only_view(array: np.ndarray) -> np.ndarray:
    """Return a read-only view, because Numba compiles separately for writable arrays."""
    view = array.view()
    view.setflags(write=False)
    return view


class _FaultTolerantCache(FunctionCache):  # type: ignore[misc]
    """Numba's cache, for which a corrupt file or a full disk is only a cache miss."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        compile_result = None
        try:
            compile_result = super().load_overload(signature, context)
        except OSError, EOFError, UnpicklingError:
            with suppress(OSError):
                self.flush()
        if compile_result is None:
            log_compilation()
        return compile_result

    def save_overload(self, signature: Any, compile_result: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, compile_result)


def enable_disk_cache(dispatcher: Any) -> None:
    """Cache the machine code of a Numba `dispatcher` or `CFunc`, if any directory is writable."""
    with suppress(RuntimeError):
        dispatcher._cache = _FaultTolerantCache(dispatcher.__wrapped__)


def compile_function[F: Callable[..., Any]](function: F, **options: Any) -> F:
    """Compile `function` with Numba's `options` at its first call, once per machine.

    It may call kernels and take structs. Numba invalidates its cache only when the function's own
    file changes, so the digest of the kernels is added to the function's qualified name.
    """
    register_kernels(inline=True)
    function.__qualname__ += f"_{compute_kernels_digest()}"
    dispatcher: F = numba.njit(function, nogil=True, **NUMBA_OPTIONS | options)
    enable_disk_cache(dispatcher)
    return dispatcher
