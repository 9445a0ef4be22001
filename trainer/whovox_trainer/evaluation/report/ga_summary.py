"""What the report shows of the genetic algorithm (GA) that selected a base's features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from whovox.base import Base
from whovox_trainer.evaluation.report.tables import Table

_ROW_LABELS = ("", "Error with the GA's weights", "Error without them", "Held-out speakers")


@dataclass(frozen=True, eq=False)
class GaHistory:
    """The data of the report's plots of the GA."""

    fitness_by_run: Sequence[np.ndarray]  # (generations, individuals) for each run
    ranked_weights: Mapping[str, float]  # The mean weight by feature name, best rank first.


def tabulate_ga_validation(bases: Mapping[str, Base]) -> list[Table]:
    """Return a table with a column for each base that has a `ga_validation` note, or no table.

    The note comes from a file, so a malformed one is reported instead of shown.
    """
    columns, remarks = [], []
    for name, base in bases.items():
        if "ga_validation" not in base.notes:
            continue
        prefix = f"{name}: " if len(bases) > 1 else ""
        match base.notes["ga_validation"]:
            case {
                "error_with_ga": error_with_ga,
                "error_without_ga": error_without_ga,
                "is_seed": bool(is_seed),
                "speaker_count": speaker_count,
            } if (
                _is_fraction(error_with_ga)
                and _is_fraction(error_without_ga)
                and type(speaker_count) is int
                and speaker_count > 0
            ):
                errors = f"{error_with_ga:.1%}", f"{error_without_ga:.1%}"
                columns.append((name, *errors, f"{speaker_count:,}"))
                if is_seed:
                    remarks.append(
                        f"{prefix}The GA returned its seed individual: the weights are those that "
                        "the search started from."
                    )
            case _:
                columns.append((name, "unknown", "unknown", "unknown"))
                remarks.append(f"{prefix}The base's ga_validation note is malformed.")
    rows = [list(row) for row in zip(_ROW_LABELS, *columns, strict=True)]
    title = "Held-out error with and without the genetic algorithm (GA), measured in training"
    return [Table(title, rows, "\n".join(remarks))] if columns else []


def _is_fraction(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value <= 1
