"""`whovox sketch`: create, merge and fit sketches."""

import json
import signal
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

import whovox
from whovox.errors import AudioError, DeviceError, WhovoxError
from whovox.storage.atomic_file import check_writable
from whovox.storage.output_file import OutputFile, check_outputs, write_output
from whovox.storage.output_kinds import MIXTURE
from whovox_cli import options
from whovox_cli.ui import output, progress
from whovox_cli.ui.command import Command

if TYPE_CHECKING:
    from whovox.audio import Samples
    from whovox_trainer.sketch import Sketch

app = typer.Typer(
    no_args_is_help=True,
    help="Learn from audio or arrays without storing them.\n\n"
    "A sketch is a fixed-size summary of a data set: its empirical characteristic function, "
    "sampled at random frequencies.",
)

SketchPath = Annotated[Path, typer.Argument(metavar="FILE.wvs", help="The sketch file.")]

_NEW_SKETCH_GROUP = "New sketch"


@app.command("add", cls=Command)
def run_add(
    sketch_path: SketchPath,
    sources: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="CORPUS",
            help="Corpora, directories of audio, audio files, or .npy arrays of shape "
            "(points, features). Without any, the microphone is recorded.",
        ),
    ] = None,
    like_path: Annotated[
        Path | None,
        typer.Option(
            "--like",
            metavar="OTHER.wvs",
            help="Copy the frequencies and the base model of this sketch, so that the two can be "
            "merged. Without any input, the new sketch is empty.",
            rich_help_panel=_NEW_SKETCH_GROUP,
        ),
    ] = None,
    base: Annotated[
        str | None,
        typer.Option(
            "--base",
            metavar="NAME|FILE",
            help="The codebook base model that computes the speech features. "
            "The default is compact.",
            rich_help_panel=_NEW_SKETCH_GROUP,
        ),
    ] = None,
    size: Annotated[
        int | None,
        typer.Option(
            "--size",
            "-m",
            min=1,
            metavar="M",
            help="The number of frequencies. The default is 2,000 per feature for speech, "
            "and 200 per feature for arrays.",
            rich_help_panel=_NEW_SKETCH_GROUP,
        ),
    ] = None,
    distribution: Annotated[
        Literal["adapted", "gaussian"] | None,
        typer.Option(
            "--distribution",
            help="The distribution from which the frequencies are drawn. The default is adapted, "
            "which also works with many features.",
            rich_help_panel=_NEW_SKETCH_GROUP,
        ),
    ] = None,
    seed: Annotated[
        int | None,
        typer.Option(
            "--seed",
            min=0,
            metavar="N",
            help="The random seed of the frequencies. The default is 0.",
            rich_help_panel=_NEW_SKETCH_GROUP,
        ),
    ] = None,
    seconds: Annotated[
        float | None,
        options.make_seconds_option("Record for this many seconds instead of until Ctrl-C."),
    ] = None,
    device: options.Device = None,
    skip_unreadable: Annotated[
        bool, typer.Option("--skip-unreadable", help="Skip recordings that cannot be read.")
    ] = False,
    thread_count: options.Threads = None,
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
) -> None:
    """Create a sketch, or add data to one.

    A sketch is a fixed-size summary of speech features or of arrays. Either all of the input is
    added, or none of it.

    Example:

    \b
    whovox sketch add office.wvs recordings
    whovox sketch add home.wvs --like office.wvs
    """
    has_microphone_option = seconds is not None or device is not None
    if sources and has_microphone_option:
        raise typer.BadParameter("--seconds and --device apply to the microphone; omit the files")

    from whovox_trainer.sketch import Design, add_to_file, sketch_files, sketch_stream
    from whovox_trainer.sketch.sketch_file import load_reference

    check_writable(sketch_path)
    settings = options.omit_unset(size=size, distribution=distribution, seed=seed)
    if base is not None:
        settings["base"] = whovox.Base.load(base)
    reference = load_reference(sketch_path, like_path, **settings)
    like = reference or Design(**settings)
    if reference and like_path and not sources and not has_microphone_option:
        added = reference.copy_empty()
    else:
        if sources:
            with (
                options.create_workers(thread_count, scheduler) as workers,
                progress.show_stages() as report_progress,
            ):
                try:
                    added = sketch_files(
                        sources,
                        like,
                        on_unreadable=_warn_skipped if skip_unreadable else None,
                        workers=workers,
                        progress=report_progress,
                    )
                except AudioError as error:
                    remedy = "nothing was added; --skip-unreadable skips such recordings"
                    raise AudioError(f"{error} ({remedy})") from error
        else:
            added = sketch_stream(_record_chunks(device, seconds), like)
        if not added.point_count:
            raise WhovoxError("no speech was found, so nothing was added; check the recording")
    total = add_to_file(sketch_path, added)
    if as_json:
        output.print_json(
            {"file": str(sketch_path), "added": added.point_count, **total.describe()}
        )
    else:
        output.print_result(f"Added {_format_amount(added)}. {_format_total(sketch_path, total)}")


@app.command("merge", cls=Command)
def run_merge(
    sketch_paths: Annotated[
        list[Path],
        typer.Argument(metavar="FILE.wvs", help="The sketches to merge."),
    ],
    output_path: Annotated[
        Path,
        typer.Option(
            "--output", "-o", metavar="FILE.wvs", help="The file to write. It may be an input."
        ),
    ],
    force: Annotated[
        bool, typer.Option("--force", help="Replace the output file, whatever it contains.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Merge sketches into the sketch of all their data.

    They must have the same frequencies, which `whovox sketch add --like` copies.

    Example:

    \b
    whovox sketch merge office.wvs home.wvs -o all.wvs
    """
    from whovox_trainer.sketch import merge_files

    check_writable(output_path)
    total = merge_files(sketch_paths, output_path, replace=force)
    if as_json:
        output.print_json({"file": str(output_path), **total.describe()})
    else:
        output.print_result(_format_total(output_path, total))


@app.command("fit", cls=Command)
def run_fit(
    sketch_path: SketchPath,
    component_count: Annotated[
        int, typer.Option("-k", min=1, metavar="K", help="The number of Gaussians, up to 2,048.")
    ],
    method: Annotated[
        Literal["auto", "omprc", "ompc", "split", "iht"],
        typer.Option(
            "--method",
            help="The solver: orthogonal matching pursuit with replacement (omprc) or without "
            "(ompc), component splitting (split), or iterative hard thresholding (iht). "
            "With auto, it is omprc up to K = 32 and split above.",
        ),
    ] = "auto",
    start_count: Annotated[
        int,
        typer.Option(
            "--starts",
            min=1,
            max=1000,
            metavar="N",
            help="Keep the best of this many random starts, up to 1,000.",
        ),
    ] = 1,
    seed: Annotated[
        int, typer.Option("--seed", min=0, metavar="N", help="The random seed of the solver.")
    ] = 0,
    output_path: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE.json",
            help="Write the mixture to this file instead of printing a table.",
        ),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Fit a Gaussian mixture model with diagonal covariances to a sketch.

    Example:

    \b
    whovox sketch fit all.wvs -k 8 -o mixture.json
    """
    if output_path and output_path.suffix.lower() != ".json":
        raise typer.BadParameter("the mixture is written as JSON; end --output with .json")

    from whovox_trainer.mixture.fitting import compute_unexplained_fraction, fit, resolve_method
    from whovox_trainer.sketch import load

    mixture_file = OutputFile(output_path, MIXTURE) if output_path else None
    check_outputs(mixture_file)
    sketch = load(sketch_path)
    method = resolve_method(method, component_count)
    with progress.show_stages() as report_progress:
        mixture = fit(
            sketch,
            component_count,
            method=method,
            start_count=start_count,
            seed=seed,
            progress=report_progress,
        )
    unexplained_fraction = compute_unexplained_fraction(sketch, mixture)
    fields = {"file": str(sketch_path), "method": method, "unexplained": unexplained_fraction}
    fields |= mixture.describe()
    if mixture_file:
        write_output(mixture_file, f"{json.dumps(fields)}\n".encode())
        output.print_message(f"Wrote {output_path}.")
    if as_json:
        output.print_json(fields)
        return
    if not output_path:
        rows = [
            (f"{weight:.4f}", *(" ".join(f"{value:.5g}" for value in vector) for vector in vectors))
            for weight, *vectors in zip(*vars(mixture).values(), strict=True)
        ]
        output.print_table([("weight", "mean", "variance"), *rows])
    output.print_message(
        f"The mixture leaves {100 * unexplained_fraction:.2g}% of the sketch's energy unexplained."
    )


def _record_chunks(device: str | None, seconds: float | None) -> Iterator[Samples]:
    """Yield microphone chunks until `seconds`, Ctrl-C or a device error, which all end normally."""
    import numpy as np

    from whovox.audio import SAMPLE_RATE
    from whovox.audio.microphone import Microphone

    yield np.zeros(0, np.int16)  # Triggers any compilation before the recording starts.
    remaining_samples = float("inf") if seconds is None else seconds * SAMPLE_RATE
    stop_event, signals = threading.Event(), (signal.SIGINT, signal.SIGTERM)
    with Microphone(device) as microphone:
        previous_handlers = [
            signal.signal(number, lambda *_: stop_event.set()) for number in signals
        ]
        try:
            output.print_message(
                f'Recording from "{microphone.device.name}". Press Ctrl-C to stop and save.'
            )
            for chunk in microphone:
                yield chunk
                remaining_samples -= len(chunk)
                if stop_event.is_set() or remaining_samples <= 0:
                    break
        except DeviceError as error:
            output.print_warning(error)
        finally:
            for number, handler in zip(signals, previous_handlers, strict=True):
                signal.signal(number, handler)


def _warn_skipped(error_message: str) -> None:
    output.print_warning(f"skipped {error_message}")


def _format_amount(sketch: Sketch) -> str:
    if sketch.base is None:
        return f"{sketch.point_count:,} points"
    return f"{sketch.speech_seconds:,.1f} s of speech"


def _format_total(path: Path, sketch: Sketch) -> str:
    return f"{output.escape_unprintable(path)} summarises {_format_amount(sketch)}."
