"""Runs the experiments, and writes their tables and figures. It needs the `report` extra."""

import os
from dataclasses import dataclass
from pathlib import Path

from threadpoolctl import threadpool_limits

from whovox_trainer.data.corpus import read_corpus
from whovox_trainer.reproduce.compressive_gmm import synthetic, verification
from whovox_trainer.reproduce.compressive_gmm.figures import write_figures
from whovox_trainer.reproduce.compressive_gmm.protocol import Protocol
from whovox_trainer.reproduce.output import Tables, check_output_directory, write_tables
from whovox_trainer.workers import Progress, Workers, ignore_progress

_VERIFICATION_COLUMNS = {
    "figure6": ("condition", "background", "target_trials", "eer_percent", "eer_low", "eer_high")
}


@dataclass(frozen=True)
class Report:
    """The table of each figure, and the paths of the written files."""

    tables: Tables
    paths: list[Path]


def reproduce_paper(
    output_directory: Path,
    protocol: Protocol,
    corpus: str | os.PathLike[str] | None = None,
    *,
    workers: Workers,
    progress: Progress = ignore_progress,
) -> Report:
    """Write each figure as a PNG file, and its data as a CSV file. Figure 6 needs `corpus`."""
    columns = synthetic.TABLE_COLUMNS | ({} if corpus is None else _VERIFICATION_COLUMNS)
    check_output_directory(output_directory, columns, plot_names=columns)
    tables, evaluation = {}, None
    with threadpool_limits(1), synthetic.suppress_fit_warnings():
        if corpus is not None:  # First, because only this experiment can fail on its input.
            recording_sets = verification.split_speakers(read_corpus(corpus), protocol)
            evaluation = verification.compare_ubms(*recording_sets, protocol, workers, progress)
        tables["figure2"] = synthetic.compare_distributions(protocol, workers, progress)
        tables["figure3"] = synthetic.measure_costs(protocol, progress)
        tables["figure4"] = synthetic.compare_methods(protocol, workers, progress)
        tables["figure5"] = synthetic.compare_sketch_sizes(protocol, workers, progress)
    if evaluation:
        tables["figure6"] = [
            {
                "condition": condition,
                "background": ubm_name,
                "target_trials": int(detection.target_counts.sum()),
                **{f"eer_{key}": value for key, value in detection.eer.describe().items()},
            }
            for condition, detections in evaluation.conditions.items()
            for ubm_name, detection in detections.items()
        ]
    # Significant digits, because three decimals would round a small divergence to zero.
    table_paths = write_tables(output_directory, tables, float_format=".4g")
    return Report(tables, table_paths + write_figures(tables, evaluation, output_directory))
