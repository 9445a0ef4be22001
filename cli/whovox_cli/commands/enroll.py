"""`whovox enroll`: adds speakers to a model, from the microphone, audio files or a corpus."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import whovox
from whovox.speaker_names import normalise_name
from whovox.time_ranges import TimeRange, parse_time_range
from whovox_cli import options
from whovox_cli.ui import output, progress
from whovox_cli.ui.microphone_enrolment import record_enrolment
from whovox_cli.ui.satellite_enrolment import enroll_from_satellite

if TYPE_CHECKING:
    from whovox_trainer.data.recording import Recording

_ADVICE_SECONDS = 6  # A speaker with less speech is advised to add more.


def run_enroll(
    name: Annotated[
        str | None, typer.Argument(metavar="NAME", help="The name of the speaker.")
    ] = None,
    audio_paths: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="AUDIO", help="Audio files of the speaker. Without any, the microphone is used."
        ),
    ] = None,
    corpus_path: Annotated[
        Path | None,
        typer.Option(
            "--from",
            metavar="CORPUS",
            help="Enroll every speaker of a corpus: a directory with a subdirectory per speaker, "
            "a CSV file or a Kaldi data directory.",
        ),
    ] = None,
    from_satellite: Annotated[
        bool,
        typer.Option(
            "--satellite",
            help="Enroll from the next voice commands that pass through `whovox serve`.",
        ),
    ] = False,
    timeout_seconds: Annotated[
        int | None,
        typer.Option(
            "--timeout",
            min=1,
            max=3600,
            metavar="SECONDS",
            help="With --satellite, stop waiting for commands after this time. The default is 300.",
        ),
    ] = None,
    replace: Annotated[
        bool,
        typer.Option("--replace", help="Replace an existing enrolment instead of adding to it."),
    ] = False,
    force: Annotated[
        bool,
        typer.Option(
            "--force",
            help="Enroll the speech even if it seems to be of two people, or of another person "
            "than the name's earlier speech.",
        ),
    ] = False,
    range_texts: Annotated[
        list[str] | None,
        typer.Option(
            "--range",
            metavar="START-END",
            help="Use only this part of the file, such as 5-20.5 or 1:05-1:30. It may be repeated.",
            rich_help_panel=options.AUDIO_GROUP,
        ),
    ] = None,
    cluster: Annotated[
        int | None,
        typer.Option(
            "--cluster",
            min=1,
            metavar="N",
            help="Use only the turns of this cluster, as `whovox diarize` numbers them.",
            rich_help_panel=options.AUDIO_GROUP,
        ),
    ] = None,
    speaker_count: options.SpeakerCount = None,
    base: Annotated[
        str | None,
        typer.Option(
            "--base",
            metavar="NAME|FILE",
            help="Create a new model from this base model, the trained part that all speakers "
            "share. The default is robust.",
        ),
    ] = None,
    device: options.Device = None,
    channel: options.Channel = None,
    track: options.Track = None,
    seconds: Annotated[
        float | None,
        options.make_seconds_option("Record this many seconds of speech from the microphone."),
    ] = None,
    model_path: options.ModelPath = None,
    as_json: options.Json = False,
) -> None:
    """Enroll a speaker from the microphone or from audio files.

    Enrolling a name again adds the new speech to its enrolment. Do that for each microphone and
    room that you use. Speech of two people is refused.

    Example:

    \b
    whovox enroll Ada
    whovox enroll Ada kitchen.wav office.wav
    whovox enroll Ada meeting.wav --range 1:05-1:30
    whovox enroll Ada meeting.wav --cluster 2
    whovox enroll --from speakers/
    whovox enroll Ada --satellite
    """
    from whovox.storage.atomic_file import check_writable
    from whovox_trainer.batch_enrolment import add_enrolments
    from whovox_trainer.data.recording import Recording

    if (name is None) == (corpus_path is None):
        raise typer.BadParameter("give either a NAME or --from CORPUS")
    if name and ("." in name or os.sep in name) and Path(name).is_file():
        escaped_name = output.escape_unprintable(name)
        raise typer.BadParameter(f"{escaped_name} is a file; give the NAME first")
    if (audio_paths or corpus_path) and (device is not None or seconds is not None):
        raise typer.BadParameter("--device and --seconds are for the microphone, not for files")
    if track is not None and not (audio_paths or corpus_path):
        raise typer.BadParameter("--track is for files, not for the microphone")
    if seconds is not None and seconds < whovox.MIN_SPEECH_SECONDS:
        raise typer.BadParameter(
            f"--seconds is {seconds:g}, expected at least {whovox.MIN_SPEECH_SECONDS:g}"
        )
    if from_satellite and (audio_paths or corpus_path or device is not None or channel):
        raise typer.BadParameter("--satellite takes no files, --from, --device or --channel")
    if timeout_seconds is not None and not from_satellite:
        raise typer.BadParameter("--timeout is only for --satellite")
    if (range_texts or cluster) and len(audio_paths or ()) != 1:
        raise typer.BadParameter("--range and --cluster are for exactly one AUDIO file")
    if range_texts and cluster:
        raise typer.BadParameter("give either --range or --cluster")
    if speaker_count and not cluster:
        raise typer.BadParameter("--speakers is for --cluster")
    try:
        ranges = list(map(parse_time_range, range_texts or ()))
    except whovox.AudioError as error:
        raise typer.BadParameter(str(error)) from error

    # Audio is processed before the model is locked, so that other processes do not wait for it.
    path = options.resolve_model_path(model_path)
    check_writable(path, create_directories=True)
    model = options.load_or_create_model(path, base)
    if from_satellite and name is not None:
        report = enroll_from_satellite(
            path, name, base, seconds, timeout_seconds, replace=replace, force=force
        )
        _print_report(report, as_json=as_json)
        return
    enrolments: dict[str, whovox.Enrolment] = {}
    recordings: list[Recording] = []
    is_complete = True
    if corpus_path is not None:
        recordings, is_complete = read_enrolment_corpus(corpus_path)
    elif name is not None and audio_paths and (ranges or cluster):
        if cluster:
            ranges = _find_cluster(model, audio_paths[0], cluster, speaker_count, channel, track)
        enrolments[name] = whovox.Enrolment(model.base)
        enrolments[name].add(audio_paths[0], channel=channel, track=track, ranges=ranges)
    elif name is not None and audio_paths:
        recordings = [Recording(audio_path, normalise_name(name)) for audio_path in audio_paths]
    elif name is not None:
        target_seconds = whovox.ADVISED_SPEECH_SECONDS if seconds is None else seconds
        enrolments[name] = record_enrolment(
            normalise_name(name), model.base, target_seconds, device, channel
        )
    if recordings:
        enrolments, is_readable = _read_enrolments(
            recordings, model.base, channel, track, replace=replace
        )
        is_complete = is_complete and is_readable
    for enrolment in enrolments.values():
        enrolment.describe_other_speakers()  # It caches the result for `Model.add`.

    with whovox.Model.edit(path, base=base, create=True) as model:
        reports = add_enrolments(
            model, enrolments, replace=replace, force=force, on_error=_print_rejection
        )
        if not reports:
            raise typer.Exit(1)  # An exception prevents the write, so no empty model is created.
    for report in reports:
        _print_report(report, as_json=as_json)
    if not is_complete or len(reports) < len(enrolments):
        raise typer.Exit(1)


def read_enrolment_corpus(corpus_path: Path) -> tuple[list[Recording], bool]:
    """Return the recordings, and whether every speaker has one. Omitted files are reported."""
    from whovox_trainer.data.corpus import Omissions, read_corpus

    omissions = Omissions()
    recordings = read_corpus(corpus_path, missing_ok=True, omissions=omissions)
    for reason in omissions.speaker_errors:
        output.print_error(reason)
    for paths, reason in (
        (omissions.unassigned_files, "audio must be in a speaker's directory"),
        (omissions.non_audio_files, "only files with an audio extension, such as .wav, are read"),
    ):
        if paths:
            remainder = f" and {len(paths) - 1:,} more" if len(paths) > 1 else ""
            output.print_warning(f"skipped {paths[0]}{remainder}: {reason}")
    return recordings, not omissions.speaker_errors


def _find_cluster(
    model: whovox.Model,
    audio_path: Path,
    cluster: int,
    speaker_count: int | None,
    channel: int | None,
    track: int | None,
) -> list[TimeRange]:
    """Return the times of the turns that `whovox diarize` gives the number `cluster`."""
    with progress.show_fractions(str(audio_path)) as on_progress:
        turns = model.diarize(
            audio_path,
            channel=channel,
            track=track,
            speakers=speaker_count,
            on_progress=on_progress,
        )
    if cluster > (cluster_count := max((turn.cluster for turn in turns), default=0)):
        raise whovox.WhovoxError(
            f"{audio_path} has no cluster {cluster}, because their number is {cluster_count}; "
            "list them with `whovox diarize`, and give both commands the same --speakers"
        )
    return [(turn.start, turn.end) for turn in turns if turn.cluster == cluster]


def _read_enrolments(
    recordings: list[Recording],
    base: whovox.Base,
    channel: int | None,
    track: int | None,
    *,
    replace: bool,
) -> tuple[dict[str, whovox.Enrolment], bool]:
    """Return the enrolment of each speaker with a readable file, and whether all were readable.

    With `replace`, a speaker with an unreadable file is omitted, so that a partial enrolment
    cannot overwrite a complete one.
    """
    from whovox_trainer.batch_enrolment import accumulate_enrolments, remove_duplicate_recordings

    with progress.track_items(remove_duplicate_recordings(recordings), "Reading") as tracked:
        enrolments, failed_speakers = accumulate_enrolments(
            tracked, base, channel=channel, track=track, on_error=output.print_error
        )
    for name in sorted(failed_speakers & enrolments.keys()) if replace else ():
        del enrolments[name]
        output.print_error(
            f"nothing was changed for {output.format_speaker(name)}, because --replace needs all "
            "of their files; repair or omit the unreadable ones"
        )
    return enrolments, not failed_speakers


def _print_rejection(error: whovox.WhovoxError) -> None:
    is_mismatch = isinstance(error, whovox.SpeakerMismatchError)
    output.print_error(f"{error} (--range, --cluster, --force)" if is_mismatch else error)


def _print_report(report: whovox.EnrolmentReport, *, as_json: bool) -> None:
    name = output.format_speaker(report.name)
    if as_json:
        output.print_json(
            {
                "speaker": report.name,
                "seconds": report.seconds,
                "total_seconds": report.total_seconds,
                "close_to": report.close_to,
                "someone_else": report.someone_else,
            }
        )
    elif report.total_seconds > report.seconds:
        output.print_result(
            f"Added {report.seconds:.1f} s of speech to {name}, "
            f"who now has {report.total_seconds:.1f} s."
        )
    else:
        output.print_result(f"Enrolled {name} with {report.seconds:.1f} s of speech.")
    if report.total_seconds < _ADVICE_SECONDS:
        output.print_message(
            f"With so little speech, {name} will often be unknown. Enroll more under the same "
            f"name, up to {whovox.ADVISED_SPEECH_SECONDS:g} s or beyond."
        )
    if report.someone_else:
        output.print_warning(
            f"the enrolment of {name} seems to have the speech of two people; if it does, enroll "
            f"{name} again with --replace"
        )
    if report.close_to is not None:
        output.print_warning(
            f"{name} sounds close to {output.format_speaker(report.close_to)}, so either may be "
            "reported as unknown; enroll more speech of both, or forget one if they are the same "
            "person"
        )
