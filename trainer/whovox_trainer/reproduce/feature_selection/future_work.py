"""The paper's future work: a search of weights for each K, and a joint search with the subset."""

from dataclasses import replace
from functools import partial

import numpy as np

from whovox_trainer.feature_selection.ranking import Ranking, rank_features
from whovox_trainer.paper_method.recogniser import ScaledGroup, count_correct_clips
from whovox_trainer.paper_method.search import Runs, stack_best_individuals
from whovox_trainer.reproduce.feature_selection.protocol import CONTROL_ENROLMENT_COUNT
from whovox_trainer.reproduce.feature_selection.study import Study, Systems, mask_weights

SAME_GROUPS, SEARCHED_AGAIN, JOINT_SEARCH = "same groups", "searched again", "joint search"


def build_future_work_systems(study: Study, ranking: Ranking, runs: Runs) -> Systems:
    """Return both methods for each K, and as a baseline the paper's method on the same groups."""
    group_count, feature_count = study.protocol.future_work_group_count, len(ranking.weights)
    search = partial(
        study.search_weights, enrolment_counts=[CONTROL_ENROLMENT_COUNT], group_count=group_count
    )
    baseline_runs = {CONTROL_ENROLMENT_COUNT: runs[CONTROL_ENROLMENT_COUNT][:group_count]}
    baseline = rank_features(stack_best_individuals(baseline_runs))
    systems = {}
    for k in study.protocol.future_work_subset_sizes:
        systems[SAME_GROUPS, k] = mask_weights(baseline.weights, baseline.select_best(k))

        subset = np.sort(ranking.select_best(k))
        subset_runs = search(
            f"Weights for {k} features", transform_group=partial(_select_features, subset)
        )
        systems[SEARCHED_AGAIN, k] = np.zeros(feature_count)
        systems[SEARCHED_AGAIN, k][subset] = stack_best_individuals(subset_runs).mean(axis=0)

        joint_runs = search(
            f"Subset and weights for {k} features",
            transform_group=partial(replace, subset_size=k),
            fitness_function=compute_joint_fitness,
            gene_count=2 * feature_count,
        )
        run_weights = [decode_genes(genes, k) for genes in stack_best_individuals(joint_runs)]
        systems[JOINT_SEARCH, k] = compute_consensus(np.array(run_weights), k)
    return systems


def decode_genes(genes: np.ndarray, k: int) -> np.ndarray:
    """Return the weights for two genes per feature: its priority, and its weight minus 1.

    The `k` highest priorities are selected, so crossover and mutation need no repair step.
    """
    priorities, weights = genes.reshape(-1, 2).T.astype(float)
    return mask_weights(weights + 1, np.argsort(-priorities, kind="stable")[:k])


def compute_joint_fitness(group: ScaledGroup, genes: np.ndarray) -> float:
    """Return the paper's fitness of the subset and weights that `genes` encode."""
    return count_correct_clips(group, decode_genes(genes, group.subset_size))


def compute_consensus(run_weights: np.ndarray, k: int) -> np.ndarray:
    """Return the `k` most often selected features, with their mean weights where selected."""
    vote_counts = np.count_nonzero(run_weights, axis=0)
    mean_weights = run_weights.sum(axis=0) / np.maximum(vote_counts, 1)
    return mask_weights(mean_weights, Ranking(-vote_counts, mean_weights).select_best(k))


def _select_features(feature_indices: np.ndarray, group: ScaledGroup) -> ScaledGroup:
    return replace(
        group,
        enrolment_frames=group.enrolment_frames.take(feature_indices, axis=1),
        validation_frames=group.validation_frames.take(feature_indices, axis=1),
        scales=group.scales[feature_indices],
    )
