"""`whovox inspect`: describes a model, a base model or a sketch."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated

import typer

import whovox
from whovox_cli import options
from whovox_cli.ui import output


def run_inspect(
    source: Annotated[
        str | None,
        typer.Argument(
            metavar="NAME|FILE",
            help="The name of a bundled base model, such as compact, or a file. "
            "Without it, your model is described.",
        ),
    ] = None,
    model_path: options.ModelPath = None,
    as_json: options.Json = False,
) -> None:
    """Describe a model, a base model or a sketch.

    A base model is the trained part that all speakers share. A model is a base model with enrolled
    speakers. A sketch is a fixed-size summary of training data.

    Example:

    \b
    whovox inspect
    whovox inspect compact
    """
    from whovox.base import find_base_file

    if source is not None and model_path is not None:
        raise typer.BadParameter("give either NAME|FILE or --model")
    path = source or options.resolve_model_path(model_path)
    # A missing sketch gets its error message from the sketch reader.
    file = find_base_file(source) if source and not source.endswith(".wvs") else Path(path)
    if _is_sketch(file):
        from whovox_trainer import sketch

        _print_metadata({"file": str(path), **sketch.load(path).describe()}, as_json=as_json)
        return
    model = whovox.Model.load(file)
    metadata = {
        "file": str(path),
        "speakers": model.speakers,
        "threshold": model.threshold,
        "base": model.base.describe(),
    }
    if not as_json:
        metadata["speakers"] = [output.format_speaker(name) for name in model.speakers] or "none"
    _print_metadata(metadata, as_json=as_json)


def _is_sketch(path: Path) -> bool:
    if path.suffix == ".wvx":  # This avoids importing the trainer.
        return False
    from whovox_trainer.sketch import is_sketch_file

    return is_sketch_file(path)


def _print_metadata(metadata: Mapping[str, object], *, as_json: bool) -> None:
    if as_json:
        output.print_json(metadata)
    else:
        output.print_table(list(_flatten_metadata(metadata)))


def _flatten_metadata(
    metadata: Mapping[str, object], indent: str = ""
) -> Iterator[tuple[str, object]]:
    for key, value in metadata.items():
        label = indent + key.replace("_", " ")
        if isinstance(value, Mapping):
            yield label, ""
            yield from _flatten_metadata(value, indent + "  ")
        elif isinstance(value, list | tuple):
            yield label, ", ".join(map(str, value))
        else:
            yield label, value
