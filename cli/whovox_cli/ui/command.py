"""The class of every command: plain-text help pages, and rejection of repeated options."""

import inspect
from collections import Counter
from collections.abc import Iterable
from enum import Enum
from typing import Any, override

import typer
from typer.core import TyperArgument, TyperCommand, TyperOption

_EXAMPLE_HEADING = "\n\nExample:\n\n\b\n"


class Command(TyperCommand):
    """A command whose docstring ends with an `Example:` paragraph.

    The help page groups options by `rich_help_panel`, and shows neither types nor ranges. Typer's
    Rich formatter would group them too, but its import is slower than all the rest of `--help`.
    """

    @override
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Reject a repeated single-value option, of which the parser would keep only the last."""
        _, _, occurrences = self.make_parser(ctx).parse_args(list(args))
        remaining_args = super().parse_args(ctx, args)  # First, so that --help still works.
        options = (option for option in occurrences if isinstance(option, TyperOption))
        for option, count in Counter(options).items():
            if count > 1 and not (option.multiple or option.is_flag or option.count):
                raise typer.BadParameter(
                    f"it takes one value and was given {count} times; give it once", ctx, option
                )
        return remaining_args

    @override
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        """Write a required argument as `NAME`, where Typer writes `{NAME}`."""
        pieces = super().collect_usage_pieces(ctx)
        return [piece.replace("{", "").replace("}", "") for piece in pieces]

    @override
    def get_short_help_str(self, limit: int = 45) -> str:
        """Return the whole summary, so that the list of commands wraps it instead of cutting it."""
        return " ".join((self.help or "").partition("\n\n")[0].split())

    @override
    def format_help(self, ctx: Any, formatter: Any) -> None:
        description, _, examples = inspect.cleandoc(self.help or "").partition(_EXAMPLE_HEADING)
        self.format_usage(ctx, formatter)
        formatter.write_paragraph()
        with formatter.indentation():
            formatter.write_text(description)
        for heading, rows in _group_parameters(self.get_params(ctx)).items():
            with formatter.section(heading):
                formatter.write_dl(rows)
        if example_lines := examples.splitlines():
            with formatter.section("Example" if len(example_lines) == 1 else "Examples"):
                formatter.write_text(f"\b\n{examples}")  # The \b prevents rewrapping.


def _group_parameters(parameters: Iterable[object]) -> dict[str, list[tuple[str, str]]]:
    """Return the (syntax, description) rows of the visible `parameters`, by section heading."""
    sections: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
    for parameter in parameters:
        if isinstance(parameter, TyperArgument) and not parameter.hidden:
            sections["Arguments"].append((_format_metavar(parameter), parameter.help or ""))
        elif isinstance(parameter, TyperOption) and not parameter.hidden:
            row = _format_option_syntax(parameter), _describe_option(parameter)
            sections.setdefault(parameter.rich_help_panel or "Options", []).append(row)
    return {heading: rows for heading, rows in sections.items() if rows}


def _format_option_syntax(option: TyperOption) -> str:
    """Return the option's names, shortest first, and the placeholder for its value."""
    name_groups = filter(None, (option.opts, option.secondary_opts))
    names = " / ".join(", ".join(sorted(group, key=len)) for group in name_groups)
    return names if option.is_flag else f"{names} {_format_metavar(option)}"


def _format_metavar(parameter: TyperArgument | TyperOption) -> str:
    """Return the `metavar` of `parameter`, or else its choices."""
    choices = parameter.type_descriptor.choices or ()
    return parameter.metavar or "|".join(map(_format_value, choices))


def _describe_option(option: TyperOption) -> str:
    description = option.help or ""
    if option.required:
        return f"{description} This option is required."
    if option.show_default and not option.is_flag and option.default not in (None, "", (), []):
        return f"{description} The default is {_format_value(option.default)}."
    return description


def _format_value(value: object) -> str:
    if isinstance(value, list | tuple):
        return " and ".join(map(_format_value, value))
    if isinstance(value, float):
        return f"{value:g}"
    return str(value.value if isinstance(value, Enum) else value)
