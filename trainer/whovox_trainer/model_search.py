"""Model-size search: trains bases of several costs, and selects the best one that fits a device."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from whovox.kernels.parameters import MAX_FRAME_PERIOD
from whovox.model import Model
from whovox.storage.output_kinds import write_plot
from whovox_trainer.recipe import Recipe
from whovox_trainer.training import TrainingResult
from whovox_trainer.validation_set import ValidationSet
from whovox_trainer.workers import Progress, Workers

FEATURE_COUNTS = (8, 12, 16, 24)
FRAME_RATES = ((320, 1), (320, 2), (640, 1))  # (hop length, frame subsampling)


class DeviceCost(NamedTuple):
    """What a model costs on the target device."""

    instructions_per_second: int
    flash_bytes: int
    problems: tuple[str, ...]  # Why it does not fit, if it does not.


@dataclass(frozen=True, eq=False)
class Candidate:
    """A trained base, its identification error on held-out speakers, and its cost."""

    training: TrainingResult
    error: float
    cost: DeviceCost

    @property
    def size_label(self) -> str:
        """The number of features, as text."""
        return f"K = {self.training.base.describe()['k']}"

    @property
    def rate_label(self) -> str:
        """The rates of the front end and of the backend, as text."""
        metadata = self.training.base.describe()
        return (
            f"{metadata['frames_per_second']:g} FFTs/s, {metadata['labels_per_second']:g} frames/s"
        )

    def describe(self) -> dict[str, Any]:
        """Return the candidate as a JSON object."""
        error_percent = round(100 * self.error, 2)
        return {
            "base": self.training.base.describe(),
            "error_percent": error_percent,
        } | self.cost._asdict()


def build_search_grid(recipe: Recipe, fixed_names: Collection[str] = ()) -> list[Recipe]:
    """Return variants of `recipe` in "k", "hop" and "label_every", except for `fixed_names`."""
    if recipe.kind == "encoder":  # Several would take too long.
        return [recipe]
    front_end, recipes = recipe.front_end, []
    feature_counts = [k for k in FEATURE_COUNTS if recipe.kind == "selected" or k < front_end.bands]
    feature_counts = [recipe.k] if "k" in fixed_names else feature_counts
    for (hop, subsampling), k in product(FRAME_RATES, feature_counts):
        hop = front_end.hop if "hop" in fixed_names else hop
        subsampling = min(subsampling, MAX_FRAME_PERIOD // hop)
        variant = replace(
            front_end,
            hop=hop,
            label_every=front_end.label_every if "label_every" in fixed_names else subsampling,
            # The running mean keeps its time constant in seconds.
            cmn_shift=max(front_end.cmn_shift - round(np.log2(hop / front_end.hop)), 1),
        )
        recipes.append(replace(recipe, k=k, front_end=variant))
    return list(dict.fromkeys(recipes))


def train_candidates(
    recipes: Sequence[Recipe],
    train: Callable[[Recipe], TrainingResult],
    measure_cost: Callable[[Model], DeviceCost],
    *,
    speaker_count: int,
    workers: Workers,
    progress: Progress,
) -> list[Candidate]:
    """Train each recipe, and measure its error and its cost with `speaker_count` speakers."""
    candidates, validation_set = [], None
    for index, recipe in enumerate(recipes):
        progress("Training candidates", index, len(recipes))
        training = train(recipe)
        validation_set = validation_set or ValidationSet(
            training.held_out_recordings, recipe, workers
        )
        cost = measure_cost(validation_set.create_model(training.base, speaker_count))
        candidates.append(Candidate(training, validation_set.measure_error(training.base), cost))
    progress("Training candidates", len(recipes), len(recipes))
    return candidates


def select_best_candidate(candidates: Sequence[Candidate]) -> Candidate | None:
    """Return the most accurate candidate that fits, if any. Fewer instructions break a tie."""
    return min(
        (candidate for candidate in candidates if not candidate.cost.problems),
        key=lambda candidate: (candidate.error, candidate.cost.instructions_per_second),
        default=None,
    )


def plot_candidates(candidates: Sequence[Candidate], path: Path) -> None:
    """Plot error against instructions and against flash to `path`. It needs the `report` extra."""
    from whovox_trainer import plotting

    best_candidate = select_best_candidate(candidates)
    rate_labels = dict.fromkeys(candidate.rate_label for candidate in candidates)
    colours = dict(zip(rate_labels, plotting.COLOURS, strict=False))
    with plotting.create_figure(10, 4.2) as figure:
        speed_axes, flash_axes = figure.subplots(1, 2, sharey=True)
        for candidate in candidates:
            cost, colour = candidate.cost, colours[candidate.rate_label]
            costs = cost.instructions_per_second / 1e6, cost.flash_bytes / 1024
            for axes, value in zip((speed_axes, flash_axes), costs, strict=True):
                point, face_colour = (
                    (value, 100 * candidate.error),
                    "none" if cost.problems else colour,
                )
                axes.scatter(*point, s=45, facecolors=face_colour, edgecolors=colour)
                axes.annotate(
                    candidate.size_label, point, (6, 4), textcoords="offset points", fontsize=8
                )
                if candidate is best_candidate:
                    axes.scatter(*point, s=220, facecolors="none", edgecolors="black")
        for rate_label, colour in colours.items():
            speed_axes.scatter([], [], color=colour, label=rate_label)
        speed_axes.set_xlabel("Million instructions per second of speech")
        speed_axes.set_ylabel("Identification error, 20 speakers (%)")
        flash_axes.set_xlabel("Flash (KB)")
        figure.legend(loc="outside lower center", ncols=3)
        figure.suptitle(
            "Error against cost. Hollow points do not fit, and the selected base is circled."
        )
        write_plot(path, figure)
