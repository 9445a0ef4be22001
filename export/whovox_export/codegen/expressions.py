"""Infers the types of a kernel's expressions, and translates them to C."""

import ast
from itertools import pairwise
from types import FunctionType
from typing import Any, get_args

import numpy as np

from whovox.kernels.subset import Buffer
from whovox_export.codegen.declarations import (
    escape_identifier,
    get_field_type,
    is_buffer,
    is_struct,
)
from whovox_export.errors import TranslationError

OPERATORS: dict[type[ast.AST], str] = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.FloorDiv: "/", ast.Mod: "%"},
    **{ast.LShift: "<<", ast.RShift: ">>", ast.BitAnd: "&", ast.BitOr: "|", ast.BitXor: "^"},
    **{ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="},
    **{ast.And: "&&", ast.Or: "||", ast.Not: "!", ast.USub: "-", ast.Invert: "~"},
}
_ARITHMETIC_PRECEDENCE: dict[type[ast.AST], int] = {
    **{ast.Add: 1, ast.Sub: 1},
    **{ast.Mult: 2, ast.FloorDiv: 2, ast.Mod: 2},
}
# By name and argument count. templates/whovox_kernels.h defines the C functions.
_BUILTINS = {("min", 2): "min_int32", ("max", 2): "max_int32", ("abs", 1): "abs_int32"}
_CASTS = {"int8": "(int8_t)", "int16": "(int16_t)"}


def find_called_kernel(caller: FunctionType, node: ast.AST) -> FunctionType | None:
    """Return the kernel that `node` in `caller` calls, or None if it is not a call to a kernel."""
    callee = caller.__globals__.get(ast.unparse(node.func)) if isinstance(node, ast.Call) else None
    return callee if isinstance(callee, FunctionType) else None


class ExpressionTranslator:
    """Translates the expressions of one kernel. The caller adds its locals to `variable_types`."""

    def __init__(self, kernel: FunctionType) -> None:
        self.kernel = kernel
        self.variable_types: dict[str, Any] = dict(kernel.__annotations__)
        self.table_names: set[str] = set()  # The constant tables that have been referenced.

    def make_error(
        self, node: ast.expr | ast.stmt, problem: str = "has no C equivalent"
    ) -> TranslationError:
        """Return the error for `node`, with its file, its line number and its source."""
        location = f"{self.kernel.__code__.co_filename}:{node.lineno}"
        code = ast.unparse(node).splitlines()[0]
        return TranslationError(f"{location}: `{code}` {problem}; see kernels/subset.py")

    def infer_type(self, node: ast.expr) -> Any:
        """Return the type of `node`, as a kernel would annotate it."""
        match node:
            case ast.Name(name) if name in self.variable_types:
                return self.variable_types[name]
            case ast.Name(name):
                value = self.kernel.__globals__.get(name)
                if isinstance(value, np.ndarray):
                    return next(t for t in Buffer.__subclasses__() if t.element_type == value.dtype)
                if not isinstance(value, int):
                    raise self.make_error(node, "is neither an integer nor a table")
                return int
            case ast.Attribute(struct, name) if is_struct(self.infer_type(struct)):
                return get_field_type(self.infer_type(struct), name)
            case ast.Subscript(operand, ast.Slice()) | ast.IfExp(_, operand, _):
                return self.infer_type(operand)
            case ast.Subscript(sequence) if not is_buffer(self.infer_type(sequence)):
                return get_args(self.infer_type(sequence))[0]
            case ast.Call() if callee := find_called_kernel(self.kernel, node):
                return callee.__annotations__["return"]
            case ast.Compare() | ast.BoolOp() | ast.UnaryOp(ast.Not()) | ast.Constant(bool()):
                return bool
        return int

    def translate(self, node: ast.expr) -> str:
        """Return the C for `node`, without enclosing parentheses."""
        match node:
            case ast.Constant(bool(value)):
                return str(value).lower()
            case ast.Constant(int(value)) if value < 2**31:
                is_mask = value >= 0x7FF and value & (value + 1) == 0
                return f"0x{value:X}" if is_mask else str(value)
            case ast.Name(name):
                if name not in self.variable_types and is_buffer(self.infer_type(node)):
                    self.table_names.add(name)
                return escape_identifier(name)
            case ast.Attribute(struct) if is_struct(self.infer_type(struct)):
                prefix = "&" if is_struct(self.infer_type(node)) else ""
                return prefix + self._translate_field(node)
            case ast.Subscript(array, ast.Slice(ast.expr() as start, None, None)):
                return f"&{self._translate_operand(array)}[{self.translate(start)}]"
            case ast.Subscript(array, index) if not isinstance(index, ast.Slice | ast.UnaryOp):
                return f"{self._translate_operand(array)}[{self.translate(index)}]"
            case ast.BinOp(left, op, right) if type(op) in OPERATORS:
                right_code = self._translate_term(right, op, is_right=True)
                return f"{self._translate_term(left, op)} {OPERATORS[type(op)]} {right_code}"
            case ast.UnaryOp(op, operand) if type(op) in OPERATORS:
                return OPERATORS[type(op)] + self._translate_operand(operand)
            case ast.Compare(left, ops, rights) if all(type(op) in OPERATORS for op in ops):
                terms = [self._translate_term(term, ast.Add()) for term in (left, *rights)]
                comparisons = zip(ops, pairwise(terms), strict=True)
                return " && ".join(f"{a} {OPERATORS[type(op)]} {b}" for op, (a, b) in comparisons)
            case ast.BoolOp(op, values) if all(self.infer_type(value) is bool for value in values):
                return f" {OPERATORS[type(op)]} ".join(map(self._translate_condition, values))
            case ast.IfExp(test, body, orelse):
                branches = (self._translate_term(branch, ast.Add()) for branch in (body, orelse))
                return f"{self._translate_condition(test)} ? {' : '.join(branches)}"
            case ast.Call(ast.Name(name), [argument], []) if name in _CASTS:
                return _CASTS[name] + self._translate_operand(argument)
            case ast.Call(ast.Name(name), arguments, []):
                callee = find_called_kernel(self.kernel, node)
                if c_name := callee.__name__ if callee else _BUILTINS.get((name, len(arguments))):
                    return f"{c_name}({', '.join(map(self.translate, arguments))})"
        raise self.make_error(node)

    def _translate_field(self, node: ast.Attribute) -> str:
        if isinstance(node.value, ast.Attribute):
            return f"{self._translate_field(node.value)}.{escape_identifier(node.attr)}"
        return f"{self.translate(node.value)}->{escape_identifier(node.attr)}"

    def _translate_operand(self, node: ast.expr) -> str:
        """Return the C for `node`, in parentheses unless it binds tighter than every operator."""
        code = self.translate(node)
        is_primary = isinstance(
            node, ast.Name | ast.Constant | ast.Attribute | ast.Subscript | ast.Call
        )
        return code if is_primary and code[0] != "&" else f"({code})"

    def _translate_term(
        self, node: ast.expr, parent: ast.operator, *, is_right: bool = False
    ) -> str:
        """Return the C for an operand of the left-associative operator `parent`.

        Only arithmetic omits parentheses, because other precedences differ between C and Python.
        """
        if isinstance(node, ast.BinOp) and type(parent) in _ARITHMETIC_PRECEDENCE:
            min_precedence = _ARITHMETIC_PRECEDENCE[type(parent)] + is_right
            if _ARITHMETIC_PRECEDENCE.get(type(node.op), 0) >= min_precedence:
                return self.translate(node)
        elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
            return self.translate(node)
        return self._translate_operand(node)

    def _translate_condition(self, node: ast.expr) -> str:
        is_chained = isinstance(node, ast.Compare) and len(node.ops) > 1
        code = self.translate(node)
        return f"({code})" if is_chained or isinstance(node, ast.BoolOp | ast.IfExp) else code
