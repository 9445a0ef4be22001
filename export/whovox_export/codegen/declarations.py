"""Translates the kernels' type annotations, structs and tables to C declarations."""

import ast
import inspect
import re
import sys
import textwrap
from collections.abc import Sequence
from typing import Any, get_args, get_origin

import numpy as np

from whovox.kernels.subset import Buffer, Struct
from whovox_export.codegen.formatting import (
    INDENT,
    LINE_WIDTH,
    format_comment,
    indent_lines,
    parse_module,
)

# The keywords of C99, and the common ones of C++, that are valid Python identifiers.
_KEYWORD_PATTERN = re.compile(
    "auto|bool|case|char|const|default|do|double|enum|extern|float|goto|inline|int|long|register"
    "|restrict|short|signed|sizeof|static|struct|switch|typedef|union|unsigned|void|volatile"
    "|catch|delete|explicit|friend|namespace|new|operator|private|public|template|this|using"
)


def escape_identifier(name: str) -> str:
    """Return `name`, with an underscore appended if it is a C or C++ keyword."""
    return f"{name}_" if _KEYWORD_PATTERN.fullmatch(name) else name


def is_buffer(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, Buffer)


def is_struct(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, Struct)


def get_c_type(annotation: Any) -> str:
    """Return the C type of a scalar, of a struct, or of a buffer's elements."""
    if is_buffer(annotation):
        return f"{np.dtype(annotation.element_type).name}_t"
    if is_struct(annotation):
        return "whovox" + re.sub("([A-Z])", r"_\1", annotation.__name__).lower()
    return {int: "int32_t", bool: "bool", None: "void"}[annotation]


def get_field_type(struct_type: type[Struct], name: str) -> Any:
    """Return the annotation of the field `name`, without a buffer's length."""
    annotation = struct_type.__annotations__[name]
    return (get_args(annotation) or [annotation])[0]


def declare_variable(annotation: Any, name: str, *, is_mutable: bool = False) -> str:
    """Declare a parameter or local. A buffer or struct is a pointer, const unless `is_mutable`."""
    name = escape_identifier(name)
    if get_origin(annotation) is Sequence:
        return f"const {get_c_type(get_args(annotation)[0])} *const *{name}"
    if is_buffer(annotation) or is_struct(annotation):
        return f"{'' if is_mutable else 'const '}{get_c_type(annotation)} *{name}"
    return f"{get_c_type(annotation)} {name}"


def declare_typedef(struct_type: type[Struct]) -> str:
    """Return the typedef that lets `struct_type` be named without the `struct` keyword."""
    return f"typedef struct {get_c_type(struct_type)} {get_c_type(struct_type)};"


def define_struct(struct_type: type[Struct], **lengths: int) -> list[str]:
    """Return the lines of a C struct like `struct_type`, with other `lengths` for any arrays."""
    source = parse_module(sys.modules[struct_type.__module__])
    class_node = next(
        node for node in source.tree.body if getattr(node, "name", None) == struct_type.__name__
    )
    fields = []
    for node in ast.iter_child_nodes(class_node):
        if isinstance(node, ast.AnnAssign):
            name = ast.unparse(node.target)
            metadata = get_args(struct_type.__annotations__[name])[1:]
            length = "" if "flexible" in metadata else metadata and lengths.get(name, metadata[0])
            suffix = f"[{length}]" if metadata else ""
            c_type = get_c_type(get_field_type(struct_type, name))
            fields += source.attach_comments(node, [f"{c_type} {escape_identifier(name)}{suffix};"])
    comment = format_comment(inspect.getdoc(struct_type))
    return [*comment, f"struct {get_c_type(struct_type)} {{", *indent_lines(fields), "};"]


def define_array(declaration: str, values: Sequence[object]) -> list[str]:
    """Return the lines of an array of `values`. `declaration` has its type and its name."""
    initialiser = ", ".join(map(str, values))
    lines = textwrap.wrap(initialiser, LINE_WIDTH - len(INDENT), break_on_hyphens=False)
    return [f"{declaration}[{len(values)}] = {{", *indent_lines(lines), "};"]
