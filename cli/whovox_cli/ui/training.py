"""Renders the results of `whovox train`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from whovox_cli.ui import output

if TYPE_CHECKING:
    from whovox import Base
    from whovox_trainer.model_search import Candidate


def print_base(base: Base, path: Path, *, as_json: bool) -> None:
    """Print the summary of a `base` that was written to `path`, and any validation of its GA."""
    metadata = base.describe()
    if as_json:
        output.print_json({"file": str(path), "base": metadata})
    else:
        name = output.escape_unprintable(path)
        output.print_result(
            f"Wrote {name}: {metadata['k']} features in {metadata['bytes']:,} bytes."
        )
    if validation := base.notes.get("ga_validation"):
        output.print_message(
            f"Identification error on {validation['speaker_count']} held-out speakers: "
            f"{validation['error_with_ga']:.1%} with the GA's weights, "
            f"{validation['error_without_ga']:.1%} without them."
        )
        if validation["is_seed"]:
            output.print_message(
                "The GA returned its seed individual, so the weights are the built-in ones. "
                "To search further, raise --generations and --population."
            )


def print_candidates(
    candidates: Sequence[Candidate], best_candidate: Candidate | None, *, as_json: bool
) -> None:
    """Print one line for each candidate of a model-size search."""
    if as_json:
        for candidate in candidates:
            output.print_json(candidate.describe() | {"picked": candidate is best_candidate})
        return
    rows = [("Features", "Rates", "Error", "Instructions/s", "Flash bytes", "Result")]
    for candidate in candidates:
        cost = candidate.cost
        result = "selected" if candidate is best_candidate else "; ".join(cost.problems) or "fits"
        labels = candidate.size_label, candidate.rate_label, f"{candidate.error:.1%}"
        rows.append((*labels, f"{cost.instructions_per_second:,}", f"{cost.flash_bytes:,}", result))
    output.print_table(rows)
