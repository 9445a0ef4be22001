"""`whovox diarize`: who spoke when, as turns, RTTM, a plot or a labelled transcript."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import whovox
from whovox.errors import AudioError
from whovox_cli import extras, options
from whovox_cli.commands.profile import check_plot_suffix
from whovox_cli.ui import output, progress
from whovox_cli.ui.turns import print_turns

if TYPE_CHECKING:
    from whovox.storage.output_file import OutputFile
    from whovox.transcripts import Transcript

_MAX_PLOTTED_FILES = 20


def run_diarize(
    files: Annotated[list[str], typer.Argument(metavar="AUDIO", help="The recordings to diarise.")],
    speaker_count: options.SpeakerCount = None,
    as_rttm: options.Rttm = False,
    transcript_path: Annotated[
        Path | None,
        typer.Option(
            "--transcript",
            metavar="FILE",
            help="Print this transcript of the recording with speakers, in its own format: "
            "Whisper's JSON, SRT or WebVTT.",
        ),
    ] = None,
    output_path: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="Write the transcript here instead of to stdout."
        ),
    ] = None,
    plot_path: Annotated[
        Path | None,
        typer.Option(
            "--plot",
            callback=check_plot_suffix,
            metavar="FILE",
            help="Plot the turns to this .png, .svg or .pdf file.",
        ),
    ] = None,
    base: Annotated[
        str | None,
        typer.Option(
            "--base",
            metavar="NAME|FILE",
            help="Use this base model if there is no model file, instead of the default one.",
        ),
    ] = None,
    threshold: options.Threshold = None,
    closed_set: options.ClosedSet = False,
    channel: options.Channel = None,
    track: options.Track = None,
    model_path: options.ModelPath = None,
    as_json: options.Json = False,
) -> None:
    """Tell who spoke when in a recording, whether or not anyone is enrolled.

    Each distinct voice is a numbered cluster, which has a name if it is an enrolled speaker's.

    Example:

    \b
    whovox diarize meeting.wav
    whovox diarize call.wav --speakers 2 --rttm
    whovox diarize meeting.wav --transcript meeting.srt -o labelled.srt
    """
    from threadpoolctl import threadpool_limits

    from whovox import rttm

    options.check_closed_set(closed_set, threshold)
    if as_rttm and as_json:
        raise typer.BadParameter("give either --rttm or --json")
    if transcript_path and not output_path and (as_rttm or as_json):
        raise typer.BadParameter("the transcript and the turns cannot share stdout; add -o FILE")
    output_file = _check_outputs(files, transcript_path, output_path, plot_path)
    transcript = None
    if transcript_path:
        from whovox.transcripts import read_transcript

        transcript = read_transcript(transcript_path)
    model = options.load_or_create_model(model_path, base)
    if model_path and not model_path.exists():
        output.print_message(f"There is no model {model_path}, so no speaker gets a name.")
    file_ids = rttm.assign_file_ids(files) if as_rttm else {}
    if as_rttm or transcript:
        output.set_utf8_stdout()

    turns_by_file: dict[str, list[whovox.Turn]] = {}
    has_failed = False
    for file in file_ids or files:
        try:
            # The matrices are small, so more BLAS threads would only wait for each other.
            with progress.show_fractions(file) as on_progress, threadpool_limits(1):
                turns = model.diarize(
                    file,
                    channel=channel,
                    track=track,
                    threshold=threshold,
                    closed_set=closed_set,
                    speakers=speaker_count,
                    on_progress=on_progress,
                )
        except AudioError as error:
            has_failed = True
            output.print_error(error)
            if as_json:
                output.print_json({"file": file, "speaker": None, "error": str(error)})
            continue
        if transcript:
            _write_transcript(transcript, turns, output_file)
        if not transcript or as_json or as_rttm:
            file_id = file_ids.get(file)
            print_turns(file, turns, as_json=as_json, rttm_file_id=file_id, with_clusters=True)
        _print_warnings(file, turns, speaker_count, has_speakers=bool(model.speakers))
        if plot_path:
            turns_by_file[file] = turns
    if plot_path and turns_by_file:
        from whovox_trainer.turn_plot import plot_turns

        plot_turns(plot_path, turns_by_file)
    if has_failed:
        raise typer.Exit(1)


def _check_outputs(
    files: list[str], transcript_path: Path | None, output_path: Path | None, plot_path: Path | None
) -> OutputFile | None:
    """Reject an unusable output before any audio is read, and return the transcript's output."""
    from whovox.storage.output_file import OutputFile, check_outputs
    from whovox.storage.output_kinds import PLOT

    if transcript_path and len(files) > 1:
        raise typer.BadParameter(f"--transcript is for one recording, not {len(files)}")
    output_file, inputs = None, list(map(Path, files))
    if output_path:
        from whovox.transcripts import LABELLED_TRANSCRIPT, get_transcript_format

        if not transcript_path:
            raise typer.BadParameter("-o is for --transcript; redirect stdout to save the turns")
        if get_transcript_format(output_path) not in (None, get_transcript_format(transcript_path)):
            raise typer.BadParameter("a transcript keeps its format, so give -o the same extension")
        output_file = OutputFile(output_path, LABELLED_TRANSCRIPT)
        inputs.append(transcript_path)
    if plot_path:
        if len(files) > _MAX_PLOTTED_FILES:
            raise typer.BadParameter(f"--plot draws up to {_MAX_PLOTTED_FILES} recordings")
        with extras.require_extra("report"):
            import whovox_trainer.turn_plot  # noqa: F401
    check_outputs(output_file, OutputFile(plot_path, PLOT) if plot_path else None, inputs=inputs)
    return output_file


def _write_transcript(
    transcript: Transcript, turns: list[whovox.Turn], output_file: OutputFile | None
) -> None:
    from whovox.storage.output_file import write_output
    from whovox.transcripts.alignment import TurnIndex

    text = transcript.format_with_speakers(turn_index := TurnIndex(turns))
    if output_file:
        write_output(output_file, text.encode())
    else:
        output.print_result(text.removesuffix("\n"))
    if turn_index.unmatched_count:
        output.print_warning(
            f"cues without a speaker, because no speech is near them: "
            f"{turn_index.unmatched_count:,}; check that the transcript is of this recording"
        )


def _print_warnings(
    file: str, turns: list[whovox.Turn], speaker_count: int | None, *, has_speakers: bool
) -> None:
    if 0 < (cluster_count := len({turn.cluster for turn in turns})) < (speaker_count or 0):
        output.print_warning(
            f"{file}: there is speech for only {cluster_count} of the {speaker_count} speakers"
        )
    if has_speakers and any(turn.narrowband and turn.speaker is None for turn in turns):
        output.print_warning(f"{file}: {output.NARROWBAND_WARNING}")
