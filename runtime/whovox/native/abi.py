"""The target processor and calling convention that the compiler and the loader share."""

from typing import Any, get_args

import llvmlite.binding as llvm
import numpy as np

from whovox.errors import WhovoxError
from whovox.kernels.subset import Buffer


def get_pointee_dtype(annotation: Any) -> np.dtype[Any]:
    """Return the type that a buffer, struct or sequence parameter of a kernel points to."""
    [pointee] = get_args(annotation) or [annotation]
    element_type = pointee.element_type if issubclass(pointee, Buffer) else pointee.get_dtype()
    dtype: np.dtype[Any] = np.dtype(element_type)
    return dtype


def describe_processor() -> dict[str, str]:
    """Return the name and the instruction set extensions of this processor, for LLVM."""
    return {"cpu": llvm.get_host_cpu_name(), "features": llvm.get_host_cpu_features().flatten()}


def create_target_machine() -> llvm.TargetMachine:
    """Return an LLVM target for this processor, with all of its extensions."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(**describe_processor(), opt=3, jit=True)


def make_toolchain_error(problem: str) -> WhovoxError:
    """Return the error for a `problem` in Numba or LLVM, with their versions."""
    from importlib.metadata import distributions

    versions = ", ".join(
        f"{name} {next((package.version for package in distributions(name=name)), 'missing')}"
        for name in ("numba", "llvmlite")
    )
    return WhovoxError(
        f"{problem}, with {versions} on {llvm.get_process_triple()}; "
        "install whovox again, which selects the versions that it supports"
    )
