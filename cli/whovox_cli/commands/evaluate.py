"""`whovox evaluate`: measures a base on a corpus or on a trial list."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import whovox
from whovox.errors import WhovoxError
from whovox.storage.output_file import OutputFile, check_outputs, write_output
from whovox.storage.output_kinds import REPORT, SCORES
from whovox_cli import extras, options
from whovox_cli.ui import output, progress

if TYPE_CHECKING:
    from whovox_trainer.evaluation import TrialScores
    from whovox_trainer.evaluation.report.tables import Result
    from whovox_trainer.mixture import Mixture

_MAX_UBM_COUNT = 6  # The number of colours in `plotting.COLOURS`.

_PROTOCOL_GROUP = "Protocol on a corpus"
_TRIALS_GROUP = "Trial lists"
_GMM_UBM_GROUP = "GMM-UBM verification"


def _parse_percent(text: str) -> float:
    with suppress(ValueError):
        if 0.0001 <= (percent := float(text.removesuffix("%"))) <= 50:
            return percent / 100
    raise typer.BadParameter(f"{text!r} is not a percentage from 0.0001 to 50, such as 0.5")


def run_evaluate(
    corpus_path: Annotated[
        Path,
        typer.Argument(
            metavar="CORPUS",
            help="A directory with a subdirectory per speaker, a CSV file of path, speaker and "
            "session, or a Kaldi data directory. With --trials, it is the directory that the "
            "list's paths are relative to, or a Kaldi data directory.",
        ),
    ],
    base_names: Annotated[
        list[str] | None,
        typer.Option(
            "--base",
            metavar="NAME|FILE",
            help="The base model to measure. Repeat the option to compare up to 6 on the same "
            "trials. The default is robust; with --background, it is the sketch's base or compact.",
        ),
    ] = None,
    report_path: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE.html", help="Also write an HTML report with plots."
        ),
    ] = None,
    target_far: Annotated[
        float | None,
        typer.Option(
            "--false-accept",
            parser=_parse_percent,
            metavar="PERCENT",
            help="Choose a threshold for this false acceptance rate (FAR): the percentage of clips "
            "of speakers who are not enrolled that are accepted. The default is 1.",
            rich_help_panel=_PROTOCOL_GROUP,
        ),
    ] = None,
    enrolled_count: Annotated[
        int | None,
        typer.Option(
            "--enrolled",
            metavar="N",
            help="The number of enrolled speakers that the threshold is for. The default is 5.",
            rich_help_panel=_PROTOCOL_GROUP,
        ),
    ] = None,
    enrolment_seconds: Annotated[
        float | None,
        typer.Option(
            "--enroll-seconds",
            metavar="SECONDS",
            help="The duration of each speaker's enrolment, including pauses. The default is 20.",
            rich_help_panel=_PROTOCOL_GROUP,
        ),
    ] = None,
    clip_seconds: Annotated[
        float | None,
        typer.Option(
            "--clip-seconds",
            metavar="SECONDS",
            help="The duration of a test clip. The default is 4.",
            rich_help_panel=_PROTOCOL_GROUP,
        ),
    ] = None,
    seed: Annotated[
        int | None,
        typer.Option(
            "--seed",
            metavar="N",
            help="The random seed that shuffles the speakers into groups. The default is 0.",
            rich_help_panel=_PROTOCOL_GROUP,
        ),
    ] = None,
    trials_path: Annotated[
        Path | None,
        typer.Option(
            "--trials",
            metavar="FILE",
            help="Score this VoxCeleb or Kaldi list of trials, each a pair of an enrolment and a "
            "test recording, instead of splitting the corpus.",
            rich_help_panel=_TRIALS_GROUP,
        ),
    ] = None,
    enrolment_corpus: Annotated[
        Path | None,
        typer.Option(
            "--enroll-from",
            metavar="DIR",
            help="Read the trials' enrolments from this directory instead of CORPUS.",
            rich_help_panel=_TRIALS_GROUP,
        ),
    ] = None,
    scores_path: Annotated[
        Path | None,
        typer.Option(
            "--scores",
            metavar="FILE",
            help="Write the trials' scores to this file instead of printing them. Each base has a "
            "column.",
            rich_help_panel=_TRIALS_GROUP,
        ),
    ] = None,
    ubm_sources: Annotated[
        list[Path] | None,
        typer.Option(
            "--background",
            metavar="FILE.wvs|CORPUS",
            help="Score with Gaussian mixtures (GMMs) that are adapted from a universal background "
            "model (UBM), instead of the base's scores. The UBM is fitted to this sketch, or to "
            "this corpus by expectation-maximisation. Repeat the option to compare up to 6.",
            rich_help_panel=_GMM_UBM_GROUP,
        ),
    ] = None,
    component_count: Annotated[
        int | None,
        typer.Option(
            "-k",
            min=1,
            metavar="K",
            help="The number of Gaussians in a UBM. The default is 64.",
            rich_help_panel=_GMM_UBM_GROUP,
        ),
    ] = None,
    thread_count: options.Threads = None,
    as_json: options.Json = False,
) -> None:
    """Measure a base model on your own recordings, and choose a threshold for them.

    Each speaker is enrolled from part of their audio and tested on the rest. No model file is
    changed.

    Example:

    \b
    whovox evaluate recordings --false-accept 0.5 --enrolled 10 -o report.html
    """
    protocol_settings = options.omit_unset(
        false_accept=target_far,
        enrolled=enrolled_count,
        enrolment_seconds=enrolment_seconds,
        clip_seconds=clip_seconds,
        seed=seed,
    )
    base_names, ubm_sources = list(dict.fromkeys(base_names or ())), ubm_sources or []
    if trials_path and protocol_settings:
        raise typer.BadParameter(
            "--trials defines what is scored, so it cannot be combined with --false-accept, "
            "--enrolled, --enroll-seconds, --clip-seconds or --seed"
        )
    if not trials_path and (scores_path or enrolment_corpus):
        raise typer.BadParameter("--scores and --enroll-from require --trials")
    other_paths = [path.resolve() for path in (trials_path, report_path, *ubm_sources) if path]
    if scores_path and scores_path.resolve() in other_paths:
        raise typer.BadParameter(
            f"--scores {scores_path} is also the file of another option; choose another path"
        )
    if ubm_sources and (target_far or enrolled_count):
        raise typer.BadParameter(
            "--background cannot be combined with --false-accept or --enrolled"
        )
    if component_count and not ubm_sources:
        raise typer.BadParameter("-k requires --background")
    if len(ubm_sources) > (1 if trials_path else _MAX_UBM_COUNT):
        raise typer.BadParameter(
            f"--background is given {len(ubm_sources)} times, expected at most {_MAX_UBM_COUNT}, "
            "or 1 with --trials"
        )
    if ubm_sources and len(base_names) > 1:
        raise typer.BadParameter(
            f"--background uses the features of one base, and --base names {len(base_names)}"
        )

    from whovox_trainer import evaluation
    from whovox_trainer.data.corpus import read_corpus
    from whovox_trainer.data.trial_list import read_trial_list
    from whovox_trainer.evaluation.comparison import MAX_BASE_COUNT
    from whovox_trainer.mixture.ubm import DEFAULT_COMPONENT_COUNT, train_ubms
    from whovox_trainer.workers import Workers

    if len(base_names) > MAX_BASE_COUNT:
        raise typer.BadParameter(
            f"--base names {len(base_names)} bases, expected at most {MAX_BASE_COUNT}"
        )
    try:
        protocol = evaluation.Protocol(**protocol_settings)
    except WhovoxError as error:
        raise typer.BadParameter(str(error)) from error
    with extras.require_extra("report"):
        report = evaluation.Report(report_path) if report_path else None
    scores_file = OutputFile(scores_path, SCORES) if scores_path else None
    report_file = OutputFile(report_path, REPORT) if report_path else None
    input_path = trials_path or corpus_path
    check_outputs(scores_file, report_file, inputs=[input_path])
    bases = {name: whovox.Base.load(name) for name in base_names}
    base = bases[base_names[0]] if bases else whovox.Base.load()
    ubms: dict[str, Mixture] = {}
    trial_results: dict[str, TrialScores] = {}
    result: Result
    with Workers(thread_count) as workers, progress.show_stages() as report_progress:
        execution: dict[str, Any] = {"workers": workers, "progress": report_progress}
        if ubm_sources:
            # Fitting can take minutes, so an invalid input must be reported before it.
            if trials_path:
                read_trial_list(trials_path)
            else:
                read_corpus(corpus_path, missing_ok=True)
            with extras.require_extra("report"):
                ubms, base = train_ubms(
                    ubm_sources,
                    component_count or DEFAULT_COMPONENT_COUNT,
                    base if bases else None,
                    seed=protocol.seed,
                    **execution,
                )
        if trials_path:
            trial_options = {"enrolment_corpus": enrolment_corpus, **execution}
            if len(bases) > 1:
                result = evaluation.compare_on_trials(
                    trials_path, corpus_path, bases, **trial_options
                )
                trial_results = result.results
            else:
                ubm = next(iter(ubms.values()), None)
                result = evaluation.score_trials(
                    trials_path, corpus_path, base, ubm=ubm, **trial_options
                )
                trial_results = {"": result}
        elif len(bases) > 1:
            result = evaluation.compare_on_corpus(corpus_path, bases, protocol, **execution)
        elif ubms:
            result = evaluation.evaluate_gmm_ubm(corpus_path, ubms, base, protocol, **execution)
        else:
            result = evaluation.evaluate(corpus_path, base, protocol, **execution)
    if trial_results:
        _emit_scores(trial_results, scores_file, as_json=as_json)
    for read_error in result.unreadable:
        output.print_error(read_error)
    _print_summary(result, as_json=as_json)
    if report:
        report.write(result, f"whovox evaluation on {input_path.resolve().name}")
        output.print_message(f"Wrote {report_path}.")
    if result.unreadable:
        raise typer.Exit(1)


def _emit_scores(
    results: Mapping[str, TrialScores], scores_file: OutputFile | None, *, as_json: bool
) -> None:
    """Write each trial's score for every base in `results` to `scores_file`, or else to stdout."""
    from whovox_trainer.evaluation.score_file import describe_trials, format_score_lines

    lines = format_score_lines(results, output.escape_unprintable)
    if scores_file:
        write_output(scores_file, "".join(f"{line}\n" for line in lines).encode())
    elif as_json:
        for trial in describe_trials(results):
            output.print_json(trial)
    else:
        for line in lines:
            output.print_result(output.escape_unprintable(line))
        output.print_result("")


def _print_summary(result: Result, *, as_json: bool) -> None:
    from whovox_trainer.evaluation.report.tables import INTERVAL_NOTE, build_tables

    if as_json:
        output.print_json(result.describe())
    else:
        for table in build_tables(result):
            output.print_result(table.title)
            output.print_table([["", *row] for row in table.rows])
            output.print_result("")
            for paragraph in filter(None, (table.definitions, table.advice.splitlines())):
                for line in (*paragraph, ""):
                    output.print_result(output.escape_unprintable(line))
        output.print_result(INTERVAL_NOTE)
    for note in result.notes:
        output.print_message(f"note: {note}")
