"""Rewrites a kernel so that Numba computes on 32-bit integers, as C does.

Numba otherwise widens every result to 64 bits. That halves the lanes of its vector code, and hides
an overflow that a device would have.
"""

import ast
import inspect
from functools import cache
from types import FunctionType
from typing import Any

from numba.core import types
from numba.extending import intrinsic


def _make_int32_operator(instruction: str, **flags: list[str]) -> Any:
    """Return an intrinsic that applies the LLVM `instruction` to two int32 operands."""

    def type_operator(_context: Any, left: Any, right: Any) -> Any:
        def generate_code(_context: Any, builder: Any, _signature: Any, operands: Any) -> Any:
            return getattr(builder, instruction)(*operands, **flags)

        return types.int32(types.int32, types.int32), generate_code

    return intrinsic(type_operator)


@intrinsic
def _cast_index(_context: Any, value: Any) -> Any:
    """Make an index unsigned, so that Numba omits its test for a negative one."""
    return types.uintp(types.intp), lambda _context, _builder, _signature, operands: operands[0]


_INTRINSICS = {
    "_Add": _make_int32_operator("add", flags=["nsw"]),
    "_Sub": _make_int32_operator("sub", flags=["nsw"]),
    "_Mult": _make_int32_operator("mul", flags=["nsw"]),
    "_FloorDiv": _make_int32_operator("sdiv"),
    "_Mod": _make_int32_operator("srem"),
    "_LShift": _make_int32_operator("shl"),
    "_RShift": _make_int32_operator("ashr"),
    "_BitAnd": _make_int32_operator("and_"),
    "_BitOr": _make_int32_operator("or_"),
    "_BitXor": _make_int32_operator("xor"),
    "_cast_index": _cast_index,
    "_int32": types.int32,
}


def _make_call(name: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(name), list(arguments))


class _Int32Transformer(ast.NodeTransformer):
    """Replaces operators, indices and integer constants by calls of `_INTRINSICS`."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self._namespace = namespace

    def visit_arg(self, node: ast.arg) -> ast.arg:
        return ast.arg(node.arg)  # without its annotation

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        operands = self.visit(node.left), self.visit(node.right)
        return _make_call(f"_{type(node.op).__name__}", *operands)

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.stmt:
        target_load = ast.parse(ast.unparse(node.target), mode="eval").body
        value = ast.BinOp(target_load, node.op, node.value)
        return ast.Assign([self.visit(node.target)], self.visit(value))

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        self.generic_visit(node)
        if not isinstance(node.slice, ast.Slice):
            node.slice = _make_call("_cast_index", node.slice)
        return node

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        return _make_call("_int32", node) if type(node.value) is int else node

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return _make_call("_int32", node) if type(self._namespace.get(node.id)) is int else node


@cache
def narrow_to_int32(kernel: FunctionType) -> FunctionType:
    """Return a copy of `kernel` for Numba, in which all integer arithmetic has 32 bits."""
    tree = ast.parse(inspect.getsource(kernel))
    tree = ast.increment_lineno(tree, kernel.__code__.co_firstlineno - 1)
    namespace = kernel.__globals__ | _INTRINSICS
    tree = ast.fix_missing_locations(_Int32Transformer(namespace).visit(tree))
    definitions: dict[str, FunctionType] = {}
    exec(compile(tree, kernel.__code__.co_filename, "exec"), namespace, definitions)
    return definitions[kernel.__name__]
