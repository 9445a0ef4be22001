"""`whovox identify` and `whovox verify`: speaker recognition in audio files."""

import os
import signal
from collections.abc import Callable, Iterator
from typing import Annotated

import typer

import whovox
from whovox.errors import AudioError, SpeakerError
from whovox_cli import options
from whovox_cli.ui import output
from whovox_cli.ui.turns import print_turns

_MAX_THREADS = 8  # More would only wait for the GIL.


def run_identify(
    files: Annotated[
        list[str], typer.Argument(metavar="AUDIO", help="The audio files to identify.")
    ],
    timeline: Annotated[
        bool,
        typer.Option(
            "--timeline", help="Diarise each file: print every speaker turn with its times."
        ),
    ] = False,
    as_rttm: options.Rttm = False,
    threshold: options.Threshold = None,
    closed_set: options.ClosedSet = False,
    channel: options.Channel = None,
    track: options.Track = None,
    model_path: options.ModelPath = None,
    as_json: options.Json = False,
) -> None:
    """Identify the speaker of each audio file.

    The result is an enrolled speaker and their score in bits, or "unknown" with the reason.

    Example:

    \b
    whovox identify a.wav b.wav
    whovox identify --timeline meeting.wav
    """
    from whovox import rttm

    if as_rttm and as_json:
        raise typer.BadParameter("give either --rttm or --json")
    options.check_closed_set(closed_set, threshold)
    model = whovox.Model.load(model_path)
    if not model.speakers:
        raise SpeakerError("nobody is enrolled in the model; start with `whovox enroll NAME`")
    recognise = model.timeline if timeline or as_rttm else model.identify
    file_ids: dict[str, str] = {}
    if as_rttm:
        output.set_utf8_stdout()
        file_ids = rttm.assign_file_ids(files)
        files = list(file_ids)

    def recognise_file(file: str) -> whovox.Decision | list[whovox.Turn] | AudioError:
        try:
            return recognise(
                file, channel=channel, track=track, threshold=threshold, closed_set=closed_set
            )
        except AudioError as error:
            return error

    has_failed = False
    for file, result in zip(files, _map_in_parallel(recognise_file, files), strict=True):
        if isinstance(result, AudioError):
            has_failed = True
            output.print_error(result)
            if as_json:
                output.print_json({"file": file, "speaker": None, "error": str(result)})
            continue
        if isinstance(result, list):
            file_id = file_ids.get(file)
            print_turns(file, result, as_json=as_json, rttm_file_id=file_id, with_clusters=False)
        else:
            _print_decision(file, result, as_json=as_json)
        decisions = result if isinstance(result, list) else [result]
        if any(decision.narrowband and decision.speaker is None for decision in decisions):
            output.print_warning(f"{file}: {output.NARROWBAND_WARNING}")
    if has_failed:
        raise typer.Exit(1)


def run_verify(
    name: Annotated[
        str, typer.Argument(metavar="NAME", help="The name of the claimed, enrolled speaker.")
    ],
    file: Annotated[str, typer.Argument(metavar="AUDIO", help="The audio file to verify.")],
    threshold: options.Threshold = None,
    channel: options.Channel = None,
    track: options.Track = None,
    model_path: options.ModelPath = None,
    as_json: options.Json = False,
) -> None:
    """Verify that an audio file is speech of one enrolled speaker.

    The exit status is 0 for both acceptance and rejection. A replayed recording of the speaker is
    accepted too, so do not use this for access control.

    Example:

    \b
    whovox verify Ada clip.wav
    """
    model = whovox.Model.load(model_path)
    verdict = model.verify(name, file, channel=channel, track=track, threshold=threshold)
    if as_json:
        reason_field = output.make_reason_field(verdict.reason)
        output.print_json({"accepted": verdict.accepted, "score": verdict.score} | reason_field)
    elif verdict.score is None:
        output.print_result("rejected (no speech)")
    else:
        outcome = "accepted" if verdict.accepted else "rejected"
        reason = output.format_reason(verdict.reason, ": ")
        output.print_result(f"{outcome} (score {verdict.score:.1f}){reason}")
    if verdict.narrowband and not verdict.accepted:
        output.print_warning(f"{file}: {output.NARROWBAND_WARNING}")


def _map_in_parallel[T](function: Callable[[str], T], files: list[str]) -> Iterator[T]:
    """Yield the result of `function` for each of `files`, in order, using a thread pool."""
    from concurrent.futures import ThreadPoolExecutor

    thread_count = min(os.process_cpu_count() or 1, _MAX_THREADS)
    # Nothing is being written, so Ctrl-C need not wait for a thread to finish its file.
    previous_handler = signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        with ThreadPoolExecutor(thread_count) as pool:
            yield from pool.map(function, files, buffersize=4 * thread_count)
    finally:
        signal.signal(signal.SIGINT, previous_handler)


def _print_decision(file: str, decision: whovox.Decision, *, as_json: bool) -> None:
    speaker, scores = decision.speaker, decision.scores
    if as_json:
        reason_field = output.make_reason_field(decision.reason)
        output.print_json({"file": file, "speaker": speaker, "scores": scores} | reason_field)
        return
    if speaker is not None:
        summary = f"{output.format_speaker(speaker)}  score {scores[speaker]:.1f}"
    elif scores:
        nearest = ", ".join(
            f"{output.format_speaker(name)} {scores[name]:.1f}" for name in list(scores)[:2]
        )
        reason = output.format_reason(decision.reason)
        summary = f"{output.format_speaker(None)}{reason}; nearest: {nearest}"
    else:
        summary = "(no speech)"
    output.print_result(f"{output.escape_unprintable(file)}: {summary}")
