"""Runs the paper's experiments (its section 4), then the controls and the future work."""

import os
from dataclasses import dataclass

import numpy as np

from whovox_trainer.cache import Cache, get_default_cache_directory
from whovox_trainer.data.corpus import read_corpus
from whovox_trainer.feature_selection.ranking import rank_features
from whovox_trainer.paper_method.protocol import TEST, VALIDATION
from whovox_trainer.paper_method.search import Runs, stack_best_individuals
from whovox_trainer.reproduce.feature_selection import controls, published
from whovox_trainer.reproduce.feature_selection.controls import LIFTER_WEIGHTS, UNIT_WEIGHTS
from whovox_trainer.reproduce.feature_selection.future_work import build_future_work_systems
from whovox_trainer.reproduce.feature_selection.protocol import Protocol
from whovox_trainer.reproduce.feature_selection.study import Errors, Study, Systems, mask_weights
from whovox_trainer.reproduce.feature_selection.utterances import (
    normalise_utterances,
    read_utterances,
)
from whovox_trainer.workers import Progress, Workers, ignore_progress

# By utterance set, enrolment utterances per speaker, and system.
type WeightingErrors = dict[tuple[str, int, str], np.ndarray]

_UTTERANCE_SETS = {"test": TEST, "validation": VALIDATION}


@dataclass(frozen=True, eq=False)
class Results:
    """Every array of errors is (groups, group size), with each speaker's error in percent."""

    speaker_names: tuple[str, ...]
    search_groups: np.ndarray  # The speaker indices of the paper's first partition.
    test_groups: np.ndarray  # Those of its second partition.
    runs: Runs
    weighting_errors: WeightingErrors  # On the search groups. The others are on the test groups.
    selection_errors: Errors
    control_errors: Errors
    future_work_errors: Errors
    systems: Systems


def run_experiments(
    corpus: str | os.PathLike[str],
    protocol: Protocol,
    *,
    workers: Workers,
    progress: Progress = ignore_progress,
) -> Results:
    """Run every experiment on `corpus`. Results are cached, so an interrupted run resumes."""
    cache = Cache(get_default_cache_directory())
    utterances = read_utterances(read_corpus(corpus), protocol, workers, cache, progress)
    study = Study(normalise_utterances(utterances), protocol, workers, cache, progress)

    runs = study.search_weights("Running the GA")
    ranking = rank_features(stack_best_individuals(runs))
    subset_systems = {
        (name, k): mask_weights(weights, ranking.select_best(k))
        for name, weights in {"unweighted": UNIT_WEIGHTS, "weighted": ranking.weights}.items()
        for k in protocol.subset_sizes
    }
    selection_errors = study.evaluate_systems("Testing the subsets", subset_systems)

    random_runs = controls.run_random_search(study)
    control_systems = controls.build_control_systems(study, utterances, runs, random_runs)
    control_errors = study.evaluate_systems("Testing the controls", control_systems)

    future_work_systems = build_future_work_systems(study, ranking, runs)
    future_work_errors = study.evaluate_systems("Testing the future work", future_work_systems)
    liftered_runs = controls.run_liftered_search(study)
    return Results(
        speaker_names=study.features.speaker_names,
        search_groups=study.search_groups,
        test_groups=study.test_groups,
        runs=runs,
        weighting_errors=_evaluate_weighting(study, runs, random_runs, liftered_runs),
        selection_errors=selection_errors,
        control_errors=control_errors,
        future_work_errors=future_work_errors,
        systems=subset_systems | control_systems | future_work_systems,
    )


def _evaluate_weighting(
    study: Study, ga_runs: Runs, random_runs: Runs, liftered_runs: Runs
) -> WeightingErrors:
    """Return Table 2 and its controls: each search group with the weights searched on it."""
    group_errors: dict[tuple[str, int, str], list[np.ndarray]] = {}
    for enrolment_count, runs in ga_runs.items():
        for index, speaker_indices in enumerate(study.search_groups):
            systems = {
                "unweighted": UNIT_WEIGHTS,
                "weighted": runs[index].best_individual,
                "published weights": published.WEIGHTS,
                "standardised": 1 / study.features.scales,
                "liftered": LIFTER_WEIGHTS,
            }
            if enrolment_count in random_runs:
                systems["random search"] = random_runs[enrolment_count][index].best_individual
                liftered_run = liftered_runs[enrolment_count][index]
                systems["liftered, weighted"] = LIFTER_WEIGHTS * liftered_run.best_individual
            weights = np.array(list(systems.values()))
            for set_name, clip_slice in _UTTERANCE_SETS.items():
                errors = study.compute_errors(speaker_indices, enrolment_count, clip_slice, weights)
                for system, system_errors in zip(systems, errors, strict=True):
                    key = set_name, enrolment_count, system
                    group_errors.setdefault(key, []).append(system_errors)
    return {key: np.array(errors) for key, errors in group_errors.items()}
