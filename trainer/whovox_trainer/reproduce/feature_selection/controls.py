"""Control experiments that the paper lacks: other searches, other rankings and fixed weights."""

from dataclasses import replace

import numpy as np

from whovox_trainer.feature_selection.ranking import rank_features
from whovox_trainer.features.projection import CEPSTRUM_COUNT, FEATURE_NAMES
from whovox_trainer.paper_method.protocol import VALIDATION
from whovox_trainer.paper_method.search import Runs, stack_best_individuals
from whovox_trainer.reproduce.feature_selection import published
from whovox_trainer.reproduce.feature_selection.mfcc import subtract_means
from whovox_trainer.reproduce.feature_selection.protocol import CONTROL_ENROLMENT_COUNT
from whovox_trainer.reproduce.feature_selection.study import Study, Systems, mask_weights

UNIT_WEIGHTS = np.ones(len(FEATURE_NAMES))
# The sine lifter of length 22, which many toolkits apply to the cepstra by default.
_CEPSTRAL_LIFTER = 1 + 11 * np.sin(np.pi * np.arange(1, CEPSTRUM_COUNT + 1) / 22)
LIFTER_WEIGHTS = np.r_[np.tile(_CEPSTRAL_LIFTER, 3), 1, 1]


def run_random_search(study: Study) -> Runs:
    """Run the GA with a mutation rate of 1, which is random search with the same budget."""
    ga_config = replace(study.protocol.ga_config, mutation_probability=1.0)
    return study.search_weights("Random search", [CONTROL_ENROLMENT_COUNT], ga_config=ga_config)


def run_liftered_search(study: Study) -> Runs:
    """Run the GA on liftered features."""
    return study.search_weights(
        "Running the GA after a lifter",
        [CONTROL_ENROLMENT_COUNT],
        transform_group=lambda group: replace(group, scales=group.scales * LIFTER_WEIGHTS),
    )


def compute_fisher_ratios(values: np.ndarray) -> np.ndarray:
    """Return between-speaker over within-speaker variance, for (speakers, frames, features)."""
    ratios: np.ndarray = values.mean(1).var(0) / np.maximum(values.var(1).mean(0), 1e-30)
    return ratios


def build_control_systems(
    study: Study, utterances: dict[str, np.ndarray], ga_runs: Runs, random_runs: Runs
) -> Systems:
    """Return other selections of K features. `utterances` are not mean-normalised."""
    feature_count = len(FEATURE_NAMES)
    names = [study.features.speaker_names[index] for index in np.unique(study.search_groups)]
    features = np.array([utterances[name][: VALIDATION.stop] for name in names])
    speaker_shape = len(features), -1, feature_count
    # Mean normalisation sets every speaker's mean to 0, so the usual ratio is computed before it.
    # After it, speakers differ in a feature's absolute deviation.
    mean_ratios = compute_fisher_ratios(features.reshape(speaker_shape))
    spread_ratios = compute_fisher_ratios(np.abs(subtract_means(features)).reshape(speaker_shape))
    random_ranking = rank_features(stack_best_individuals(random_runs))
    ga_ranking = rank_features(
        stack_best_individuals({CONTROL_ENROLMENT_COUNT: ga_runs[CONTROL_ENROLMENT_COUNT]})
    )
    published_ranking = published.get_ranking("2U+3U")
    orders_and_weights = {
        "first K": (np.arange(feature_count), UNIT_WEIGHTS),
        "first K, liftered": (np.arange(feature_count), LIFTER_WEIGHTS),
        "Fisher ratio": (np.argsort(-mean_ratios, kind="stable"), UNIT_WEIGHTS),
        "Fisher ratio of spreads": (np.argsort(-spread_ratios, kind="stable"), UNIT_WEIGHTS),
        "random search, weighted": (
            random_ranking.select_best(feature_count),
            random_ranking.weights,
        ),
        "2U runs alone, weighted": (ga_ranking.select_best(feature_count), ga_ranking.weights),
        "published ranking, weighted": (
            published_ranking.select_best(feature_count),
            published.WEIGHTS,
        ),
    }
    rng, systems = study.protocol.create_rng("features"), {}
    for k in study.protocol.subset_sizes:
        subsets = [rng.permutation(feature_count)[:k] for _ in study.test_groups]
        systems["random K", k] = np.array(
            [mask_weights(UNIT_WEIGHTS, subset) for subset in subsets]
        )
        for name, (order, weights) in orders_and_weights.items():
            systems[name, k] = mask_weights(weights, order[:k])
    return systems
