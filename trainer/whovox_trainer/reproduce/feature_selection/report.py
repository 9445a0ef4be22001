"""Runs the experiments, and writes their tables and figures. It needs the `report` extra."""

import os
from dataclasses import dataclass
from pathlib import Path

from whovox_trainer.reproduce.feature_selection.experiments import run_experiments
from whovox_trainer.reproduce.feature_selection.figures import PLOTS, write_figures
from whovox_trainer.reproduce.feature_selection.protocol import Protocol
from whovox_trainer.reproduce.feature_selection.tables import TABLE_COLUMNS, build_tables
from whovox_trainer.reproduce.output import Tables, check_output_directory, write_tables
from whovox_trainer.workers import Progress, Workers, ignore_progress


@dataclass(frozen=True)
class Report:
    """The number of speakers used, the tables, and the paths of the written files."""

    speaker_count: int
    tables: Tables
    paths: list[Path]


def reproduce_paper(
    corpus: str | os.PathLike[str],
    output_directory: Path,
    protocol: Protocol,
    *,
    workers: Workers,
    progress: Progress = ignore_progress,
) -> Report:
    """Run the experiments, and write each table as a CSV file and each figure as a PNG file."""
    check_output_directory(output_directory, TABLE_COLUMNS, PLOTS)
    results = run_experiments(corpus, protocol, workers=workers, progress=progress)
    tables = build_tables(results)
    paths = write_tables(output_directory, tables) + write_figures(tables, output_directory)
    return Report(len(results.speaker_names), tables, paths)
