"""`whovox export`: writes a model for a microcontroller."""

from pathlib import Path
from typing import Annotated, Literal

import typer

import whovox
from whovox_cli import options
from whovox_cli.ui import output

BaseOption = Annotated[
    str | None,
    typer.Option(
        "--base",
        metavar="NAME|FILE",
        help="Use this base model, with no speakers, instead of an enrolled model. "
        "Speakers are then enrolled on the device.",
    ),
]

_NEXT_STEPS = {
    "blob": "Write it to flash at an address that is a multiple of 4, and pass it to whovox_init.",
    "c": "Its README.md has the build instructions.",
    "arduino": "Move it to your sketchbook's libraries directory, and open the PdmListen example.",
}


def load_model_or_base(model_path: Path | None, base: str | None) -> whovox.Model:
    """Return the model of `--model`, or an empty model of `--base`."""
    if base is None:
        return whovox.Model.load(options.resolve_model_path(model_path))
    if model_path is not None:
        raise typer.BadParameter("--base and --model cannot be combined; give one of them")
    return whovox.Model(base)


def run_export(
    output_path: Annotated[
        Path,
        typer.Option(
            "--output", "-o", metavar="PATH", help="Write this blob file or library directory."
        ),
    ],
    export_format: Annotated[
        Literal["blob", "c", "arduino"],
        typer.Option(
            "--format",
            help="Write only the model, as a binary blob, or the model and its code, "
            "as a C or Arduino library.",
        ),
    ] = "c",
    max_speakers: Annotated[
        int | None,
        typer.Option(
            "--max-speakers",
            min=1,
            metavar="N",
            help="Size a library for N speakers, including those enrolled on the device. "
            "The default is four more than the model has.",
        ),
    ] = None,
    base: BaseOption = None,
    model_path: options.ModelPath = None,
    as_json: options.Json = False,
) -> None:
    """Write a model, or a C99 library that runs it, for a microcontroller.

    A repeated export replaces only the files that an export wrote and you have not modified.

    Example:

    \b
    whovox export --format c --output firmware/whovox
    """
    import whovox_export

    if export_format == "blob" and max_speakers is not None:
        raise typer.BadParameter("--max-speakers applies only to a library, not to a blob; omit it")
    model = load_model_or_base(model_path, base)
    whovox_export.export(model, output_path, format=export_format, max_speakers=max_speakers)
    model_bytes, speaker_count = len(whovox_export.encode_blob(model)), len(model.speakers)
    if as_json:
        output.print_json(
            {
                "path": str(output_path),
                "format": export_format,
                "speakers": speaker_count,
                "model_bytes": model_bytes,
            }
        )
    else:
        output.print_message(
            f"Wrote {output_path}. Speakers: {speaker_count}. Model: {model_bytes:,} bytes."
        )
        output.print_message(_NEXT_STEPS[export_format])
