"""Translates a kernel to a C function: its statements, variable scopes and const qualifiers."""

import ast
import copy
import inspect
import re
import sys
from collections.abc import Callable, Collection, Iterable
from types import FunctionType

from whovox_export.codegen.declarations import (
    declare_variable,
    escape_identifier,
    get_c_type,
    is_buffer,
    is_struct,
)
from whovox_export.codegen.expressions import OPERATORS, ExpressionTranslator, find_called_kernel
from whovox_export.codegen.formatting import format_comment, indent_lines, parse_module


class _DeadBranchEliminator(ast.NodeTransformer):
    """Replaces each conditional on one of `false_predicates` with its else branch."""

    def __init__(
        self, kernel: FunctionType, false_predicates: Collection[Callable[..., bool]]
    ) -> None:
        self._kernel = kernel
        self._false_predicates = false_predicates

    def visit_If(self, node: ast.If | ast.IfExp) -> ast.AST | list[ast.stmt]:
        self.generic_visit(node)
        is_dead = find_called_kernel(self._kernel, node.test) in self._false_predicates
        return node.orelse if is_dead else node

    visit_IfExp = visit_If


class CFunction:
    """The translation of one kernel.

    `translate_callee` returns the translation of a kernel that it calls. The kernels in
    `false_predicates` are assumed to return False, so the branches that they guard are omitted.
    """

    def __init__(
        self,
        kernel: FunctionType,
        translate_callee: Callable[[FunctionType], CFunction],
        false_predicates: Collection[Callable[..., bool]] = (),
    ) -> None:
        self.kernel = kernel
        self.module = sys.modules[kernel.__module__]
        self.parameters = list(inspect.signature(kernel).parameters)
        self.callees: list[CFunction] = []
        self.mutable_pointers: set[str] = set()  # The variables that a store goes through.
        self._aliases: list[tuple[str, set[str]]] = []  # A local pointer and its root variables.
        self._source = parse_module(self.module)
        self._expressions = ExpressionTranslator(kernel)
        definition: ast.FunctionDef = next(
            _DeadBranchEliminator(kernel, false_predicates).visit(copy.deepcopy(node))
            for node in self._source.tree.body
            if isinstance(node, ast.FunctionDef) and node.name == kernel.__name__
        )
        nodes = sorted(
            (node for node in ast.walk(definition) if isinstance(node, ast.stmt | ast.Call)),
            key=lambda node: (node.lineno, node.col_offset),
        )
        self.has_loop = any(isinstance(node, ast.For | ast.While) for node in nodes)
        for node in nodes:
            self._analyse_node(node, translate_callee)
        for name, root_names in reversed(self._aliases):
            if name in self.mutable_pointers:
                self.mutable_pointers |= root_names
        statements = definition.body[1:] if ast.get_docstring(definition) else definition.body
        unused_names = [name for name in self.parameters if name not in _collect_names(statements)]
        self.body = [f"(void){escape_identifier(name)};" for name in unused_names]
        self.body += self._translate_block(statements, set(self.parameters))
        self.table_names = self._expressions.table_names

    def format_definition(self, specifiers: str, body: list[str]) -> list[str]:
        """Return the lines of the function with `body`, and `specifiers` before its return type."""
        return_type = get_c_type(self.kernel.__annotations__["return"])
        parameters = ", ".join(map(self._declare_variable, self.parameters)) or "void"
        signature = f"{specifiers} {return_type} {self.kernel.__name__}({parameters})"
        comment = format_comment(inspect.getdoc(self.kernel))
        return [*comment, signature, "{", *indent_lines(body), "}"]

    def _analyse_node(
        self, node: ast.AST, translate_callee: Callable[[FunctionType], CFunction]
    ) -> None:
        """Collect the variable type, the alias, the store or the callee that `node` introduces."""
        variable_types = self._expressions.variable_types
        match node:
            case ast.For(ast.Name(name)):
                variable_types[name] = int
            case ast.Assign([ast.Name(name)], value):
                value_type = self._expressions.infer_type(value)
                if variable_types.setdefault(name, value_type) != value_type:
                    raise self._expressions.make_error(node, f"changes the type of {name}")
                if is_buffer(value_type) or is_struct(value_type):
                    self._aliases.append((name, _find_root_names(value)))
            case ast.Assign([target]) | ast.AugAssign(target) if not isinstance(target, ast.Name):
                self.mutable_pointers |= _find_root_names(target)
            case ast.Call(_, arguments) if called_kernel := find_called_kernel(self.kernel, node):
                self.callees.append(callee := translate_callee(called_kernel))
                for parameter, argument in zip(callee.parameters, arguments, strict=False):
                    if parameter in callee.mutable_pointers:
                        self.mutable_pointers |= _find_root_names(argument)

    def _declare_variable(self, name: str) -> str:
        variable_type = self._expressions.variable_types[name]
        return declare_variable(variable_type, name, is_mutable=name in self.mutable_pointers)

    def _translate_block(self, statements: list[ast.stmt], outer_scope: set[str]) -> list[str]:
        """Each local is declared in the innermost block that contains its whole live range."""
        scope, lines = set(outer_scope), []
        for index, node in enumerate(statements):
            variable_names = _collect_names([node]) & self._expressions.variable_types.keys()
            for name in sorted(variable_names - scope):
                if not _is_definition(node, name) and not _is_block_local(statements[index:], name):
                    lines.append(f"{self._declare_variable(name)} = 0;")
                    scope.add(name)
            lines += self._source.attach_comments(node, self._translate_statement(node, scope))
        return lines

    def _translate_statement(self, node: ast.stmt, scope: set[str]) -> list[str]:
        """Return the lines of `node`, and add any variable that it declares to `scope`."""
        translate = self._expressions.translate
        match node:
            case ast.Assign([ast.Name(name)], value) if name not in scope:
                scope.add(name)
                return [f"{self._declare_variable(name)} = {translate(value)};"]
            case ast.Assign([target], value):
                return [self._translate_store(target, value)]
            case ast.AugAssign(target, op, value) if self._get_narrowing_type(target):
                result = ast.copy_location(ast.BinOp(target, op, value), node)
                return [self._translate_store(target, result)]
            case ast.AugAssign(target, op, value) if type(op) in OPERATORS:
                return [f"{translate(target)} {OPERATORS[type(op)]}= {translate(value)};"]
            case ast.If(test, body, orelse):
                lines = [f"if ({translate(test)}) {{"]
                lines += indent_lines(self._translate_block(body, scope))
                else_lines = self._translate_block(orelse, scope)
                if len(orelse) == 1 and else_lines[0].startswith("if ("):
                    return [*lines, f"}} else {else_lines[0]}", *else_lines[1:]]
                return [*lines, *(["} else {", *indent_lines(else_lines)] if orelse else []), "}"]
            case ast.While(test, body, []):
                body_lines = indent_lines(self._translate_block(body, scope))
                return [f"while ({translate(test)}) {{", *body_lines, "}"]
            case ast.For(ast.Name(name), ast.Call(ast.Name("range"), arguments), body, []):
                if name in scope or name in _collect_assigned_names(body):
                    problem = "has a loop variable that is reassigned, or is used outside the loop"
                    raise self._expressions.make_error(node, problem)
                body_lines = indent_lines(self._translate_block(body, scope | {name}))
                return [
                    f"for ({self._translate_range(node, name, arguments)}) {{",
                    *body_lines,
                    "}",
                ]
            case ast.Return(value):
                return [f"return {translate(value)};" if value else "return;"]
            case ast.Break() | ast.Continue():
                return [f"{ast.unparse(node)};"]
            case ast.Expr(ast.Call() as call):
                return [f"{translate(call)};"]
        raise self._expressions.make_error(node)

    def _translate_range(self, loop: ast.For, name: str, arguments: list[ast.expr]) -> str:
        """Return the three clauses of a C `for` in which `name` runs over range(*arguments)."""
        start, stop, *step_nodes = (
            arguments if len(arguments) > 1 else [ast.Constant(0), *arguments]
        )
        variable_names = self._expressions.variable_types.keys()
        step = 1
        if step_nodes:
            if _collect_names(step_nodes) & variable_names:
                raise self._expressions.make_error(loop, "needs a constant step")
            step = eval(ast.unparse(step_nodes[0]), self.kernel.__globals__)
        name, bound = escape_identifier(name), self._expressions.translate(stop)
        initialiser = f"int32_t {name} = {self._expressions.translate(start)}"
        # Python evaluates the bound once, so C needs a copy unless it is loop-invariant.
        assigned_names = _collect_assigned_names(loop.body)
        is_invariant = isinstance(stop, ast.Name) and stop.id not in assigned_names
        if _collect_names([stop]) & variable_names and not is_invariant:
            initialiser, bound = f"{initialiser}, {name}_end = {bound}", f"{name}_end"
        elif re.search("[&|^?]", bound):
            bound = f"({bound})"
        increment = {1: f"{name}++", -1: f"{name}--"}.get(step, f"{name} += {step}")
        return f"{initialiser}; {name} {'<' if step > 0 else '>'} {bound}; {increment}"

    def _get_narrowing_type(self, target: ast.expr) -> str | None:
        """Return the C type of `target` if it is a buffer element that is narrower than 32 bits."""
        if not isinstance(target, ast.Subscript):
            return None
        c_type = get_c_type(self._expressions.infer_type(target.value))
        return None if c_type == "int32_t" else c_type

    def _translate_store(self, target: ast.expr, value: ast.expr) -> str:
        code, c_type = self._expressions.translate(value), self._get_narrowing_type(target)
        if c_type and not isinstance(value, ast.Constant):
            code = f"({c_type})({code})" if " " in code else f"({c_type}){code}"
        return f"{self._expressions.translate(target)} = {code};"


def _find_name_nodes(nodes: Iterable[ast.AST]) -> Iterable[ast.Name]:
    return (child for node in nodes for child in ast.walk(node) if isinstance(child, ast.Name))


def _collect_names(nodes: Iterable[ast.AST]) -> set[str]:
    return {node.id for node in _find_name_nodes(nodes)}


def _collect_assigned_names(nodes: Iterable[ast.AST]) -> set[str]:
    return {node.id for node in _find_name_nodes(nodes) if isinstance(node.ctx, ast.Store)}


def _find_root_names(node: ast.expr) -> set[str]:
    """Return the variables that the element, field or slice `node` may point into."""
    match node:
        case ast.Subscript(parent) | ast.Attribute(parent):
            return _find_root_names(parent)
        case ast.IfExp(_, body, orelse):
            return _find_root_names(body) | _find_root_names(orelse)
    return _collect_names([node])


def _is_definition(node: ast.stmt, name: str) -> bool:
    """Return whether `node` assigns `name` a value that does not depend on its previous one."""
    return (
        isinstance(node, ast.Assign)
        and ast.unparse(node.targets[0]) == name
        and name not in _collect_names([node.value])
    )


def _is_block_local(statements: list[ast.stmt], name: str) -> bool:
    """Return whether `name` is dead on entry to `statements` and to each of their nested blocks."""
    for node in statements:
        if _is_definition(node, name):
            return True
        match node:
            case ast.For(ast.Name(loop_variable), header) if loop_variable == name:
                blocks = []
            case ast.For(_, header, body) | ast.While(header, body):
                blocks = [body]
            case ast.If(header, body, orelse):
                blocks = [body, orelse]
            case _ if name in _collect_names([node]):
                return False
            case _:
                continue
        is_nested_local = all(_is_block_local(block, name) for block in blocks)
        if name in _collect_names([header]) or not is_nested_local:
            return False
    return True
