"""Converts the results to tables, with the published values. Errors are percentages."""

from collections.abc import Iterator

import numpy as np

from whovox_trainer.feature_selection.ranking import rank_features
from whovox_trainer.features.projection import FEATURE_NAMES
from whovox_trainer.paper_method.search import stack_best_individuals
from whovox_trainer.reproduce.feature_selection import published
from whovox_trainer.reproduce.feature_selection.experiments import Results
from whovox_trainer.reproduce.feature_selection.future_work import (
    JOINT_SEARCH,
    SAME_GROUPS,
    SEARCHED_AGAIN,
)
from whovox_trainer.reproduce.feature_selection.study import Errors
from whovox_trainer.reproduce.intervals import estimate_clustered_mean, estimate_mean
from whovox_trainer.reproduce.output import Row, Tables

# The baseline of each system whose baseline is not "unweighted".
_BASELINES = {
    "random search": "weighted",
    "liftered, weighted": "liftered",
    "first K, liftered": "weighted",
    "published ranking, weighted": "weighted",
    "2U runs alone, weighted": "weighted",
    "random search, weighted": "2U runs alone, weighted",
    SAME_GROUPS: "weighted",
    SEARCHED_AGAIN: "weighted",
    JOINT_SEARCH: SAME_GROUPS,
}

_ERROR_COLUMNS = ("error", "low", "high", "against", "change", "change_low", "change_high")
_SUBSET_COLUMNS = ("system", "k", "enrolled", *_ERROR_COLUMNS)
# The header of each table of `build_tables`, by which an earlier file is recognised before the run.
TABLE_COLUMNS = {
    "table2": ("part", "enrolled", "system", *_ERROR_COLUMNS, "published"),
    "table3": ("feature", "weight", "low", "high", "published"),
    "table4": ("series", "place", "feature", "rank", "low", "high", "published_place", "published"),
    "table5": (*_SUBSET_COLUMNS, "published"),
    "controls": _SUBSET_COLUMNS,
    "future": _SUBSET_COLUMNS,
    "systems": ("system", "k", *FEATURE_NAMES),
    "groups": ("partition", "group", "speaker"),
}


def build_tables(results: Results) -> Tables:
    """Return every table of `TABLE_COLUMNS`."""
    return {
        "table2": list(_build_weighting_rows(results)),
        "table3": list(_build_weight_rows(results)),
        "table4": list(_build_rank_rows(results)),
        "table5": [
            row | {"published": published.TABLE_5.get((row["system"], row["k"], row["enrolled"]))}
            for row in _build_subset_rows(results, results.selection_errors)
        ],
        "controls": list(_build_subset_rows(results, results.control_errors)),
        "future": list(_build_subset_rows(results, results.future_work_errors)),
        "systems": [
            {"system": name, "k": k, **dict(zip(FEATURE_NAMES, weights, strict=True))}
            for (name, k), weights in results.systems.items()
            if weights.ndim == 1
        ],
        "groups": [
            {"partition": partition, "group": number, "speaker": results.speaker_names[index]}
            for partition, groups in enumerate([results.search_groups, results.test_groups], 1)
            for number, speaker_indices in enumerate(groups, 1)
            for index in speaker_indices
        ],
    }


def _build_weighting_rows(results: Results) -> Iterator[Row]:
    for (utterance_set, enrolment_count, system), errors in results.weighting_errors.items():
        baseline = _BASELINES.get(system, "unweighted")
        baseline_errors = results.weighting_errors[utterance_set, enrolment_count, baseline]
        yield {
            "part": utterance_set,
            "enrolled": enrolment_count,
            "system": system,
            **_compare_errors(errors, baseline, baseline_errors, results.search_groups),
            "published": published.TABLE_2.get((utterance_set, enrolment_count, system)),
        }


def _build_subset_rows(results: Results, system_errors: Errors) -> Iterator[Row]:
    all_errors = results.selection_errors | results.control_errors | results.future_work_errors
    for (system, k, enrolment_count), errors in system_errors.items():
        baseline = _BASELINES.get(system, "unweighted")
        baseline_errors = all_errors[baseline, k, enrolment_count]
        comparison = _compare_errors(errors, baseline, baseline_errors, results.test_groups)
        yield {"system": system, "k": k, "enrolled": enrolment_count, **comparison}


def _compare_errors(
    errors: np.ndarray, baseline: str, baseline_errors: np.ndarray, groups: np.ndarray
) -> Row:
    """Return the mean error, and its paired difference from `baseline` unless it is that system."""
    error = estimate_clustered_mean(errors, groups)
    low, high = np.clip([error.low, error.high], 0, 100)
    change = estimate_clustered_mean(errors - baseline_errors, groups)
    change_cells = {
        "against": baseline,
        "change": change.mean,
        "change_low": change.low,
        "change_high": change.high,
    }
    cells = dict.fromkeys(change_cells) if errors is baseline_errors else change_cells
    return {"error": error.mean, "low": low, "high": high, **cells}


def _build_weight_rows(results: Results) -> Iterator[Row]:
    run_weights = stack_best_individuals(results.runs).astype(float)
    for index, name in enumerate(FEATURE_NAMES):
        weight = estimate_mean(run_weights[:, index])
        low, high = np.clip([weight.low, weight.high], 0, 255)
        yield {
            "feature": name,
            "weight": weight.mean,
            "low": low,
            "high": high,
            "published": published.WEIGHTS[index],
        }


def _build_rank_rows(results: Results) -> Iterator[Row]:
    feature_count = len(FEATURE_NAMES)
    runs_by_series = {"2U+3U": results.runs} | {
        f"{count}U": {count: runs} for count, runs in results.runs.items()
    }
    for series, runs in runs_by_series.items():
        run_weights, published_ranking = stack_best_individuals(runs), published.get_ranking(series)
        run_ranks = np.array([rank_features(weights[None]).ranks for weights in run_weights])
        published_positions = np.argsort(published_ranking.select_best(feature_count)) + 1
        for position, index in enumerate(rank_features(run_weights).select_best(feature_count), 1):
            rank = estimate_mean(run_ranks[:, index])
            low, high = np.clip([rank.low, rank.high], 1, feature_count)
            yield {
                "series": series,
                "place": position,
                "feature": FEATURE_NAMES[index],
                "rank": rank.mean,
                "low": low,
                "high": high,
                "published_place": published_positions[index],
                "published": published_ranking.ranks[index],
            }
