"""`whovox reproduce`: runs the experiments of the papers that whovox builds on."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from whovox_cli import extras, options
from whovox_cli.ui import output, progress
from whovox_cli.ui.command import Command

app = typer.Typer(
    no_args_is_help=True, help="Run the experiments of a paper that whovox builds on."
)

OutputDirectory = Annotated[
    Path,
    typer.Option(
        "--output", "-o", metavar="DIR", help="Write the CSV and PNG files to this directory."
    ),
]
Seed = Annotated[
    int,
    typer.Option(
        "--seed", min=0, metavar="N", help="Seed the random number generators with this integer."
    ),
]


@app.command("feature-selection", cls=Command)
def run_feature_selection(
    corpus_path: Annotated[
        Path,
        typer.Argument(
            metavar="CORPUS",
            help="A corpus of at least 20 speakers, each with 89 s of audio in one session.",
        ),
    ],
    output_directory: OutputDirectory,
    quick: Annotated[
        bool, typer.Option("--quick", help="Use fewer speaker groups and a shorter search.")
    ] = False,
    seed: Seed = 0,
    thread_count: options.Threads = None,
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
) -> None:
    """Select features with a genetic algorithm.

    This reproduces Zamalloa and others (2006). It writes the paper's tables and figures beside the
    published values, then control experiments and the paper's proposed future work. An interrupted
    run resumes when you repeat the command.

    Example:

    \b
    whovox reproduce feature-selection librispeech -o results --quick
    """
    from whovox_trainer.reproduce.feature_selection.protocol import QUICK_PROTOCOL, Protocol

    with extras.require_extra("report"):
        from whovox_trainer.reproduce.feature_selection.report import reproduce_paper

    protocol = replace(QUICK_PROTOCOL if quick else Protocol(), seed=seed)
    with (
        options.create_workers(thread_count, scheduler) as workers,
        progress.show_stages() as report_progress,
    ):
        report = reproduce_paper(
            corpus_path, output_directory, protocol, workers=workers, progress=report_progress
        )
    rows = [row for row in report.tables["table2"] if row["published"] is not None]
    if as_json:
        files = list(map(str, report.paths))
        output.print_json({"speakers": report.speaker_count, "table2": rows, "files": files})
    else:
        header = "Table 2", "error %", "95% interval", "published"
        output.print_table([header, *map(_format_table2_row, rows)])
        output.print_result(
            f"Wrote {len(report.paths)} files on {report.speaker_count} speakers "
            f"to {output.escape_unprintable(output_directory)}."
        )


@app.command("compressive-gmm", cls=Command)
def run_compressive_gmm(
    output_directory: OutputDirectory,
    corpus_path: Annotated[
        Path | None,
        typer.Option(
            "--corpus",
            metavar="CORPUS",
            help="Also plot Figure 6, from this corpus of at least 8 speakers.",
        ),
    ] = None,
    quick: Annotated[bool, typer.Option("--quick", help="Use fewer runs and less data.")] = False,
    seed: Seed = 0,
    thread_count: options.Threads = None,
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
) -> None:
    """Fit Gaussian mixture models to sketches.

    This reproduces Keriven and Gribonval (2015). A sketch is a fixed-size summary of a data set.
    Figures 2 to 5 use random mixtures, and Figure 6 is speaker verification on a corpus.

    Example:

    \b
    whovox reproduce compressive-gmm -o results --corpus librispeech --quick
    """
    from whovox_trainer.reproduce.compressive_gmm.protocol import QUICK_PROTOCOL, Protocol

    with extras.require_extra("report"):
        from whovox_trainer.reproduce.compressive_gmm.report import reproduce_paper

    protocol = replace(QUICK_PROTOCOL if quick else Protocol(), seed=seed)
    with (
        options.create_workers(thread_count, scheduler) as workers,
        progress.show_stages() as report_progress,
    ):
        report = reproduce_paper(
            output_directory, protocol, corpus_path, workers=workers, progress=report_progress
        )
    max_point_count = protocol.figure4_point_counts[-1]
    rows = [row for row in report.tables["figure4"] if row["N"] == max_point_count]
    if as_json:
        output.print_json({"figure4": rows, "files": list(map(str, report.paths))})
    else:
        cells = [(row["method"], row["K"], f"{row['kl_median']:.2g}") for row in rows]
        output.print_table([(f"Figure 4, N = {max_point_count:,}", "K", "median KL"), *cells])
        output.print_result(
            f"Wrote {len(report.paths)} files to {output.escape_unprintable(output_directory)}."
        )
    if corpus_path is None:
        output.print_message("Figure 6 needs real speech, so it is plotted only with --corpus.")


def _format_table2_row(row: dict[str, Any]) -> tuple[str, ...]:
    templates = "{part} {enrolled}U {system}", "{error:.2f}", "{low:.2f} to {high:.2f}"
    return tuple(template.format_map(row) for template in (*templates, "{published:.2f}"))
