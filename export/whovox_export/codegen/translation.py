"""Generates the C99 of the runtime's structs, constants and kernels from their Python source.

Without `has_encoder`, the C omits the encoder backend, which saves flash and RAM.
"""

import ast
import re
from functools import cache
from graphlib import TopologicalSorter
from types import FunctionType, ModuleType

from whovox.kernels import backend, encoder, parameters
from whovox.kernels.encoder.layout import count_workspace_pairs
from whovox.kernels.parameters import BaseParameters, EnrolmentStats, SpeakerTemplate
from whovox.kernels.state import State
from whovox.kernels.subset import Struct
from whovox.native.registry import find_kernel_modules, find_kernels
from whovox_export.codegen.assembly import specialise_body
from whovox_export.codegen.declarations import (
    declare_typedef,
    define_array,
    define_struct,
    get_c_type,
    is_struct,
)
from whovox_export.codegen.formatting import format_comment, parse_module, wrap_line
from whovox_export.codegen.functions import CFunction
from whovox_export.codegen.tuning import get_specifiers, insert_unroll_hints
from whovox_export.errors import TranslationError


@cache
def translate_kernel(kernel: FunctionType, has_encoder: bool = True) -> CFunction:
    """Return the translation of `kernel`."""
    false_predicates = () if has_encoder else (backend.is_encoder,)
    return CFunction(kernel, lambda callee: translate_kernel(callee, has_encoder), false_predicates)


def generate_header_structs(base: BaseParameters, *, has_encoder: bool) -> str:
    """Return the structs of whovox.h, whose sizes a caller needs in order to own the memory."""
    struct_types: list[type[Struct]] = [SpeakerTemplate, EnrolmentStats]
    struct_types += _find_nested_structs(State)
    omitted_types = [
        t for t in struct_types if not has_encoder and _is_encoder_module(t.__module__)
    ]
    struct_types = [t for t in struct_types if t not in omitted_types]
    # BaseParameters is only declared, because C++ has no flexible array members.
    lines = [declare_typedef(BaseParameters), *map(declare_typedef, struct_types)]
    lengths = (
        {"workspace": count_workspace_pairs(base)}
        if has_encoder
        else {"means_q15": parameters.MAX_DELTA_BAND_COUNT + 1}  # A codebook base has deltas.
    )
    for struct_type in struct_types:
        lines += ["", *define_struct(struct_type, **lengths)]
    omitted_fields = tuple(f"{get_c_type(struct_type)} " for struct_type in omitted_types)
    return "\n".join(line for line in lines if not line.lstrip().startswith(omitted_fields))


def generate_kernels(c_source: str, *, has_encoder: bool) -> str:
    """Return the C of the constants, and of every kernel that is reachable from `c_source`."""
    functions = _find_reachable_functions(c_source, has_encoder)
    table_names = {name for function in functions for name in function.table_names}
    lines = []
    for module in _sort_kernel_modules():
        if _is_encoder_module(module.__name__) and not has_encoder:
            continue
        definitions = [_define_constants(module, table_names)]
        if module is parameters:
            *member_types, _ = _find_nested_structs(BaseParameters)
            definitions += [[declare_typedef(t), *define_struct(t)] for t in member_types]
            definitions.append(define_struct(BaseParameters))
        definitions += (_define_function(f) for f in functions if f.module is module)
        if any(definitions):
            title = f"==== {module.__name__.replace('.', '/')}.py ====\n\n{module.__doc__}"
            for definition in filter(None, [format_comment(title), *definitions]):
                lines += [*definition, ""]
    return "\n".join(wrapped_line for line in lines for wrapped_line in wrap_line(line))


def _is_encoder_module(module_name: str) -> bool:
    return module_name.startswith(f"{encoder.__name__}.")


def _find_nested_structs(struct_type: type[Struct]) -> list[type[Struct]]:
    """Return the structs that `struct_type` contains, innermost first, and then itself."""
    members = filter(is_struct, struct_type.__annotations__.values())
    return [*(nested for member in members for nested in _find_nested_structs(member)), struct_type]


@cache
def _sort_kernel_modules() -> list[ModuleType]:
    """Return the kernel modules in topological order: each after those that it imports."""
    modules = {module.__name__: module for module in find_kernel_modules()}
    imports = {
        name: [n.module for n in parse_module(module).tree.body if isinstance(n, ast.ImportFrom)]
        for name, module in modules.items()
    }
    return [modules[name] for name in TopologicalSorter(imports).static_order() if name in modules]


def _find_reachable_functions(c_source: str, has_encoder: bool) -> list[CFunction]:
    """Return the kernels that `c_source` calls, directly or not, with callees before callers."""
    called_names = set(re.findall(r"(\w+)\(", c_source))
    functions: dict[str, CFunction] = {}

    def add_function(function: CFunction) -> None:
        for callee in function.callees:
            add_function(callee)
        name = function.kernel.__name__
        if functions.setdefault(name, function) is not function:
            raise TranslationError(f"two kernels are named {name}; rename one of them")

    for module in _sort_kernel_modules():
        for kernel in find_kernels(module):
            if kernel.__name__ in called_names:
                add_function(translate_kernel(kernel, has_encoder))
    return list(functions.values())


def _define_constants(module: ModuleType, table_names: set[str]) -> list[str]:
    """Return a macro for each integer constant of `module`, and its arrays in `table_names`."""
    lines, source = [], parse_module(module)
    for node in source.tree.body:
        if isinstance(node, ast.Assign) and (name := ast.unparse(node.targets[0])).isupper():
            value = getattr(module, name)
            if isinstance(value, int):
                literal = f"({value})" if value < 0 else int(value)
                lines += source.attach_comments(node, [f"#define {name} {literal}"])
            elif name in table_names:
                declaration = f"static const {value.dtype.name}_t {name}"
                lines += source.attach_comments(node, define_array(declaration, value.tolist()))
    return lines


def _define_function(function: CFunction) -> list[str]:
    body = insert_unroll_hints(function, specialise_body(function))
    return function.format_definition(get_specifiers(function), body)
