"""The options that several commands share, and the conversion of their values."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import whovox
from whovox_cli import extras

if TYPE_CHECKING:
    from whovox_trainer.workers import Workers

AUDIO_GROUP = "Audio input"
_PARALLELISM_GROUP = "Parallelism"


def _check_finite(value: float | None) -> float | None:
    if value is not None and not math.isfinite(value):
        raise typer.BadParameter(f"the value is {value}, expected a finite number")
    return value


ModelPath = Annotated[
    Path | None,
    typer.Option(
        "--model",
        "-m",
        metavar="FILE",
        help="Use this model file. The default is the environment variable WHOVOX_MODEL, "
        "or else a file in your data directory.",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object per line.")]
Rttm = Annotated[
    bool, typer.Option("--rttm", help="Print the turns as RTTM, the diarisation exchange format.")
]
SpeakerCount = Annotated[
    int | None,
    typer.Option(
        "--speakers",
        min=1,
        metavar="N",
        help="Divide the recording among this many speakers, instead of estimating their number.",
    ),
]
Threshold = Annotated[
    float | None,
    typer.Option(
        "--threshold",
        metavar="BITS",
        callback=_check_finite,
        help="Accept a speaker from this score, instead of the calibrated threshold. Each "
        "additional bit roughly halves the rate at which impostors (other people) are accepted.",
    ),
]
ClosedSet = Annotated[
    bool,
    typer.Option(
        "--closed-set",
        help="Accept the best enrolled speaker whenever there is speech. Short and distant "
        "speech then gets a name, and so does every impostor.",
    ),
]
Channel = Annotated[
    int | None,
    typer.Option(
        "--channel",
        min=1,
        metavar="N",
        help="Use only this channel, counted from 1.",
        rich_help_panel=AUDIO_GROUP,
    ),
]
Track = Annotated[
    int | None,
    typer.Option(
        "--track",
        min=1,
        metavar="N",
        help="Use only this audio track of a file, counted from 1.",
        rich_help_panel=AUDIO_GROUP,
    ),
]
Device = Annotated[
    str | None,
    typer.Option(
        "--device",
        "-d",
        metavar="NAME",
        help="Select a microphone by part of its name, or by its number in `whovox devices`.",
        rich_help_panel=AUDIO_GROUP,
    ),
]
Threads = Annotated[
    int | None,
    typer.Option(
        "--threads",
        min=1,
        metavar="N",
        help="Use this many threads. The default is one per CPU core.",
        rich_help_panel=_PARALLELISM_GROUP,
    ),
]
Scheduler = Annotated[
    str | None,
    typer.Option(
        "--scheduler",
        metavar="ADDRESS",
        help="Run on the Dask cluster with this scheduler, instead of on this machine.",
        rich_help_panel=_PARALLELISM_GROUP,
    ),
]


def make_seconds_option(help_text: str) -> typer.models.OptionInfo:
    """Return a `--seconds` option that takes a finite, non-negative number."""
    option: typer.models.OptionInfo = typer.Option(
        "--seconds", min=0, metavar="N", callback=_check_finite, help=help_text
    )
    return option


def omit_unset(**values: object) -> dict[str, Any]:
    """Return the `values` that are not None, so that the library's defaults apply to the rest."""
    return {name: value for name, value in values.items() if value is not None}


def check_closed_set(closed_set: bool, threshold: float | None) -> None:
    """Raise a usage error if both `--closed-set` and `--threshold` are given."""
    if closed_set and threshold is not None:
        raise typer.BadParameter("--closed-set uses no threshold; omit it or --threshold")


def create_workers(thread_count: int | None, scheduler: str | None) -> Workers:
    """Return the worker pool for the values of `--threads` and `--scheduler`."""
    from whovox_trainer.workers import Workers

    with extras.require_extra("cluster"):
        return Workers(thread_count, scheduler=scheduler)


def resolve_model_path(model_path: Path | None) -> Path:
    """Return the value of `--model`, or the default model's path for None."""
    return model_path or whovox.default_model_path()


def load_or_create_model(model_path: Path | None, base: str | None) -> whovox.Model:
    """Return the model of `--model`, which must have `--base`, or without a file an empty one."""
    if not (path := resolve_model_path(model_path)).exists():
        return whovox.Model() if base is None else whovox.Model(base)
    model = whovox.Model.load(path)
    if base is not None:
        model.check_base(base, path)
    return model
