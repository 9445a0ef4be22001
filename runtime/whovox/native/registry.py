"""The one list of kernel modules, for the compilers, the C export and the cache keys."""

import hashlib
import importlib
import pkgutil
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import FunctionType, ModuleType

from whovox import kernels
from whovox.kernels import subset

type Kernel = Callable[..., int | None]


@cache
def find_kernel_modules() -> list[ModuleType]:
    """Return every module below `whovox.kernels`, at any depth, except `subset`."""
    module_infos = pkgutil.walk_packages(kernels.__path__, f"{kernels.__name__}.")
    modules = [importlib.import_module(info.name) for info in module_infos if not info.ispkg]
    return [module for module in modules if module is not subset]


def find_kernels(module: ModuleType) -> list[FunctionType]:
    """Return the public functions that `module` defines. A private one only builds tables."""
    return [
        value
        for name, value in vars(module).items()
        if isinstance(value, FunctionType)
        and value.__module__ == module.__name__
        and not name.startswith("_")
    ]


@cache
def compute_kernels_digest() -> str:
    """Return a digest of the source of all kernels and of this package, which compiles them."""
    directories = Path(kernels.__path__[0]), Path(__file__).parent
    paths = [path for directory in directories for path in sorted(directory.rglob("*.py"))]
    return hashlib.sha256(b"".join(map(Path.read_bytes, paths))).hexdigest()[:16]
