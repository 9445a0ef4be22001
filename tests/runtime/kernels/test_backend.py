"""The two backends have the same operations, and only `backend` selects between them."""

import ast
import inspect

import pytest

from whovox.kernels import backend
from whovox.native.registry import find_kernel_modules, find_kernels

# An encoder counts its layers, and the VQ validator rejects a negative count.
LAYER_COUNT_READERS = {
    "whovox.kernels.encoder.network",
    "whovox.kernels.encoder.layout",
    "whovox.kernels.vq.layout",
}


def find_identifiers(module_or_function):
    """Return the names and attributes that the source reads or imports."""
    identifiers = set()
    for node in ast.walk(ast.parse(inspect.getsource(module_or_function))):
        match node:
            case ast.Name(name, ast.Load()) | ast.Attribute(_, name, ast.Load()) | ast.alias(name):
                identifiers.add(name)
    return identifiers


def find_operations(package_name):
    """Return the kernels that `backend` imports from a package, by name without `package_name`."""
    return {
        name.replace(f"_{package_name}_", "_"): kernel
        for name, kernel in inspect.getmembers(backend, inspect.isfunction)
        if kernel.__module__.startswith(f"whovox.kernels.{package_name}.")
    }


def find_importers(package_name):
    """Return the kernel modules outside a package that import one of its kernels."""
    prefix = f"whovox.kernels.{package_name}."
    return {
        module.__name__
        for module in find_kernel_modules()
        for _, kernel in inspect.getmembers(module, inspect.isfunction)
        if kernel.__module__.startswith(prefix) and not module.__name__.startswith(prefix)
    }


def test_vq_and_encoder_offer_same_operations():
    vq_operations, encoder_operations = find_operations("vq"), find_operations("encoder")
    assert "compute_raw_scores" in vq_operations
    assert vq_operations.keys() == encoder_operations.keys()
    for name, kernel in vq_operations.items():
        expected_type = encoder_operations[name].__annotations__["return"]
        assert kernel.__annotations__["return"] == expected_type, name


def test_backend_dispatches_each_operation_to_both_packages():
    vq_operations, encoder_operations = find_operations("vq"), find_operations("encoder")
    for dispatcher in set(find_kernels(backend)) - {backend.is_encoder}:
        identifiers = find_identifiers(dispatcher)
        [name] = [name for name, kernel in vq_operations.items() if kernel.__name__ in identifiers]
        assert encoder_operations[name].__name__ in identifiers, dispatcher.__name__


@pytest.mark.parametrize("package_name", ["vq", "encoder"])
def test_only_backend_imports_backend_kernels(package_name):
    assert find_importers(package_name) == {backend.__name__}


@pytest.mark.parametrize(
    ("identifier", "other_modules"), [("is_encoder", set()), ("layer_count", LAYER_COUNT_READERS)]
)
def test_only_backend_tests_base_kind(identifier, other_modules):
    modules = [module for module in find_kernel_modules() if identifier in find_identifiers(module)]
    assert {module.__name__ for module in modules} == {backend.__name__, *other_modules}
