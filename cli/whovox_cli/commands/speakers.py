"""`whovox speakers`, `rename` and `forget`: list, rename and remove enrolled speakers."""

from typing import Annotated

import typer

import whovox
from whovox_cli import options
from whovox_cli.ui import output


def run_speakers(model_path: options.ModelPath = None, as_json: options.Json = False) -> None:
    """List the enrolled speakers, with the duration of their speech.

    Example:

    \b
    whovox speakers --model office.wvx
    """
    path = options.resolve_model_path(model_path)
    # Only the default model may be missing. A missing --model is probably a typing error.
    speakers = whovox.Model.load(path).speakers if model_path or path.exists() else {}
    if not speakers:
        output.print_message("Nobody is enrolled yet. Start with `whovox enroll NAME`.")
    elif as_json:
        for name, seconds in speakers.items():
            output.print_json({"speaker": name, "seconds": seconds})
    else:
        output.print_table(
            [
                (output.format_speaker(name), f"{seconds:6.1f} s of speech")
                for name, seconds in speakers.items()
            ]
        )


def run_rename(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The name of an enrolled speaker.")],
    new_name: Annotated[
        str, typer.Argument(metavar="NEW_NAME", help="A name that no other speaker has.")
    ],
    model_path: options.ModelPath = None,
    as_json: options.Json = False,
) -> None:
    """Change a speaker's name, and keep their enrolment.

    Example:

    \b
    whovox rename Ada "Ada Lee"
    """
    with whovox.Model.edit(model_path) as model:
        name, new_name = model.rename(name, new_name)
    if as_json:
        output.print_json({"renamed": name, "speaker": new_name})
    else:
        old_label, new_label = map(output.format_speaker, (name, new_name))
        output.print_result(f"Renamed {old_label} to {new_label}.")


def run_forget(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The name of an enrolled speaker.")],
    model_path: options.ModelPath = None,
    as_json: options.Json = False,
) -> None:
    """Remove a speaker from the model.

    Example:

    \b
    whovox forget Ada
    """
    with whovox.Model.edit(model_path) as model:
        name = model.forget(name)
    if as_json:
        output.print_json({"forgotten": name})
    else:
        output.print_result(f"Forgot {output.format_speaker(name)}.")
