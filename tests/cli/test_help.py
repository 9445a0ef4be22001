"""The help page of every command."""

import re
import shlex
from typing import Annotated, Literal

import pytest
import typer

from whovox_cli.main import app
from whovox_cli.ui.command import Command


def find_commands(command, path=()):
    """Yield the space-separated path and the object of every command below a group."""
    if not hasattr(command, "commands"):
        yield " ".join(path), command
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from find_commands(subcommand, (*path, name))


COMMANDS = dict(find_commands(typer.main.get_command(app)))
for_every_command = pytest.mark.parametrize("path", COMMANDS)


def is_whole_sentence(text):
    """Return whether `text` has a capital first, a full stop last, and at least three words."""
    return bool(re.fullmatch(r"[A-Z].*\.", text, re.DOTALL)) and len(text.split()) >= 3


@for_every_command
def test_help_ends_with_examples_that_parse(run_cli, path):
    result = run_cli(*path.split(), "--help")
    assert result.status == 0
    _, examples = re.split(r"\n\nExamples?:\n", result.stdout)
    assert examples.strip()
    for line in examples.splitlines():
        assert f"{line} ".startswith(f"  whovox {path} ")
        COMMANDS[path].make_context(path, shlex.split(line)[1 + len(path.split()) :])


@for_every_command
def test_help_uses_whole_sentences(path):
    command = COMMANDS[path]
    paragraphs = command.help.partition("\n\nExample:")[0].split("\n\n")
    texts = paragraphs + [parameter.help or parameter.name for parameter in command.params]
    assert [text for text in texts if not is_whole_sentence(text)] == []


@for_every_command
def test_help_shows_placeholders_instead_of_types_and_ranges(run_cli, path):
    assert not re.findall(
        r"<[\w\[\] |]+>|\[x[<>]|[<>]=|[{}\x08]", run_cli(*path.split(), "-h").stdout
    )
    for parameter in COMMANDS[path].params:
        is_flag = getattr(parameter, "is_flag", False)
        assert is_flag or parameter.metavar or parameter.type_descriptor.choices, parameter.name


@pytest.mark.parametrize("group", ["", "sketch", "reproduce"])
def test_group_help_has_untruncated_summaries(run_cli, monkeypatch, group):
    monkeypatch.setenv("COLUMNS", "80")
    _, summaries = run_cli(*group.split(), "--help").stdout.split("Commands:\n")
    assert "..." not in summaries


def test_command_formats_groups_defaults_and_example(capsys):
    sample_app = typer.Typer(add_completion=False, rich_markup_mode=None)

    @sample_app.command(cls=Command)
    def copy_files(
        paths: Annotated[list[str], typer.Argument(metavar="FILE", help="The input files.")],
        mode: Annotated[
            Literal["a", "b"], typer.Option("--mode", help="Set it.", rich_help_panel="Tuning")
        ] = "a",
        *,
        count: Annotated[int, typer.Option("--count", "-n", min=1, metavar="N", help="Repeat.")],
    ):
        """Copy the files.

        Example:

        \b
        copy a -n 2
        """

    with pytest.raises(SystemExit):
        sample_app(["--help"], prog_name="copy")
    assert capsys.readouterr().out == (
        "Usage: copy [OPTIONS] FILE...\n\n"
        "  Copy the files.\n\n"
        "Arguments:\n"
        "  FILE  The input files.\n\n"
        "Options:\n"
        "  -n, --count N  Repeat. This option is required.\n"
        "  --help         Show this message and exit.\n\n"
        "Tuning:\n"
        "  --mode a|b  Set it. The default is a.\n\n"
        "Example:\n"
        "  copy a -n 2\n"
    )
