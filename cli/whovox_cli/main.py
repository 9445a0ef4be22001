"""The entry point of `whovox`: registers the commands, and converts errors to exit statuses."""

import atexit
import gc
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from whovox.errors import WhovoxError
from whovox_cli.commands import (
    demo,
    devices,
    diarize,
    enroll,
    evaluate,
    export,
    identify,
    inspect,
    listen,
    profile,
    reproduce,
    serve,
    sketch,
    speakers,
    train,
)
from whovox_cli.ui import output
from whovox_cli.ui.command import Command

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    # Rich's help page would take longer to import than everything else together.
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("demo", cls=Command)(demo.run_demo)
app.command("enroll", cls=Command)(enroll.run_enroll)
app.command("listen", cls=Command)(listen.run_listen)
app.command("serve", cls=Command)(serve.run_serve)
app.command("identify", cls=Command)(identify.run_identify)
app.command("verify", cls=Command)(identify.run_verify)
app.command("diarize", cls=Command)(diarize.run_diarize)
app.command("speakers", cls=Command)(speakers.run_speakers)
app.command("rename", cls=Command)(speakers.run_rename)
app.command("forget", cls=Command)(speakers.run_forget)
app.command("devices", cls=Command)(devices.run_devices)
app.command("inspect", cls=Command)(inspect.run_inspect)
app.command("export", cls=Command)(export.run_export)
app.command("profile", cls=Command)(profile.run_profile)
app.command("train", cls=Command)(train.run_train)
app.command("evaluate", cls=Command)(evaluate.run_evaluate)
app.add_typer(sketch.app, name="sketch")
app.add_typer(reproduce.app, name="reproduce")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        output.print_result(f"whovox {version('whovox')}")
        raise typer.Exit


@app.callback()
def _parse_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Identify speakers in live audio and in files. Start with `whovox demo`."""


def main(args: Sequence[str] | None = None) -> None:
    """Run a command line, and exit with 0 for success, 1 for a failure or 2 for a usage error."""
    # Imports create many long-lived objects. Garbage collection of them, during the command and
    # at exit, would take a quarter of a short command's time.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    output.redirect_closed_streams()
    with output.forward_library_logs():
        try:
            app(args, prog_name="whovox")
        except WhovoxError as error:
            output.print_error(error)
            sys.exit(1)
        except OSError as error:
            prefix = f"{error.filename}: " if error.filename else ""
            remedy = "check the path, its permissions and the free space"
            output.print_error(f"{prefix}{error.strerror or error}; {remedy}")
            sys.exit(1)
