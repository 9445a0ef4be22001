"""The partitions, the recogniser and the searches, on synthetic features."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.feature_selection import f_classif

from whovox_trainer.cache import Cache
from whovox_trainer.feature_selection.ranking import rank_features
from whovox_trainer.genetic_algorithm import GaConfig
from whovox_trainer.paper_method import recogniser
from whovox_trainer.paper_method.protocol import TEST, VALIDATION
from whovox_trainer.paper_method.search import UtteranceFeatures, stack_best_individuals
from whovox_trainer.reproduce.feature_selection import controls, future_work, published
from whovox_trainer.reproduce.feature_selection.protocol import Protocol
from whovox_trainer.reproduce.feature_selection.study import Study, mask_weights
from whovox_trainer.workers import Workers, ignore_progress

INFORMATIVE_FEATURES = [4, 17, 30]  # The only features that differ between speakers.


@pytest.fixture
def study(tmp_path):
    rng = np.random.default_rng(0)
    values = rng.normal(0, 30, (8, 25, 40, 38))
    corners = 2 * ((np.arange(8)[:, None] >> np.arange(3)) & 1) - 1
    values[..., INFORMATIVE_FEATURES] += 20 * corners[:, None, None]
    features = UtteranceFeatures(tuple("abcdefgh"), np.rint(values).astype(np.int16), np.ones(38))
    protocol = Protocol(
        group_size=8,
        search_group_count=2,
        test_group_count=2,
        ga_config=GaConfig(population=24, generations=12),
        future_work_subset_sizes=(6,),
    )
    with Workers(1) as workers:
        yield Study(features, protocol, workers, Cache(tmp_path), ignore_progress)


@given(speaker_count=st.integers(20, 204), seed=st.integers(0, 2**32))
def test_partitions_are_balanced_and_test_groups_cover_all_speakers(speaker_count, seed):
    protocol = Protocol(seed=seed)
    search_groups, test_groups = (
        protocol.draw_search_groups(speaker_count),
        protocol.draw_test_groups(speaker_count),
    )
    assert [len(set(group)) for group in search_groups] == [20] * 10
    assert [len(set(group)) for group in test_groups] == [20] * 12
    assert set(test_groups.flat) == set(range(speaker_count))
    for groups in (search_groups, test_groups):
        assert np.ptp(np.unique_counts(groups).counts) <= 1


def test_search_groups_use_164_of_204_speakers():
    assert len(set(Protocol().draw_search_groups(204).flat)) == 164


def test_utterance_sets_are_disjoint(study):
    utterance_indices = np.broadcast_to(
        np.arange(25, dtype=np.int16)[:, None, None], (8, 25, 40, 38)
    )
    study = replace(study, features=replace(study.features, utterances=utterance_indices))
    validation, test = (
        study.build_group(np.arange(8), 5, utterances) for utterances in (VALIDATION, TEST)
    )
    utterance_sets = [
        set(frames[:, 0])
        for frames in (test.enrolment_frames, validation.validation_frames, test.validation_frames)
    ]
    assert list(map(len, utterance_sets)) == [5, 10, 10]
    assert len(set.union(*utterance_sets)) == 25


def test_recogniser_matches_equations_1_and_6(study, monkeypatch):
    monkeypatch.setattr(recogniser, "fit_kmeans", lambda points: points[:256])
    group = study.build_group(np.arange(8), 3, TEST)
    feature_indices = [*INFORMATIVE_FEATURES, *range(31, 38)]
    enrolment_codewords, test_codewords = (
        cdist(
            frames[:, feature_indices], group.enrolment_frames[:256, feature_indices], "sqeuclidean"
        ).argmin(axis=1)
        for frames in (group.enrolment_frames, group.validation_frames)
    )
    probabilities = [
        [
            max(np.sum(enrolment_codewords[group.enrolment_speakers == i] == k), 0.5) / 120
            for k in range(256)
        ]
        for i in range(8)
    ]
    scores = np.log(probabilities)[:, test_codewords.reshape(80, 40)].sum(axis=2)
    expected = scores.argmax(axis=0) == np.arange(80) // 10
    untied = np.diff(np.sort(scores, axis=0)[-2:], axis=0)[0] > 1e-9
    assert 20 < expected.sum() < 80
    is_correct = recogniser.identify_clips(group, mask_weights(np.ones(38), feature_indices))
    assert np.array_equal(is_correct[untied], expected[untied])
    assert (
        recogniser.count_correct_clips(group, mask_weights(np.ones(38), feature_indices))
        == is_correct.sum()
    )


def test_recogniser_treats_feature_scale_as_weight(study):
    group, scales = (
        study.build_group(np.arange(8), 5, TEST),
        1 + mask_weights(np.full(38, 30), INFORMATIVE_FEATURES),
    )
    unweighted_fitness = recogniser.count_correct_clips(group, np.ones(38))
    assert (
        recogniser.count_correct_clips(replace(group, scales=scales), np.ones(38))
        > unweighted_fitness + 10
    )
    assert (
        recogniser.count_correct_clips(replace(group, scales=scales), 1 / scales)
        == unweighted_fitness
    )
    assert recogniser.count_correct_clips(group, np.zeros(38)) == 0


def test_ga_ranks_informative_features_high_and_beats_random_search(study):
    runs, random_runs = study.search_weights("GA"), controls.run_random_search(study)
    assert set(INFORMATIVE_FEATURES) <= set(
        rank_features(stack_best_individuals(runs)).select_best(8)
    )
    for ga_run, random_run in zip(runs[2], random_runs[2], strict=True):
        assert ga_run.fitness.shape == random_run.fitness.shape
        assert ga_run.fitness[-1].mean() > random_run.fitness[-1].mean() + 5


def test_future_work_reweights_subset_and_selects_informative_features(study):
    scales = np.r_[4, 4, 4, np.ones(35)]  # The first three are large and uninformative.
    study = replace(study, features=replace(study.features, scales=scales))
    subset_weights = mask_weights(np.ones(38), [0, 1, 2, *INFORMATIVE_FEATURES])
    runs = study.search_weights("GA", [2], ga_config=GaConfig(population=2, generations=1))
    systems = future_work.build_future_work_systems(
        study, rank_features(subset_weights[None]), runs
    )
    searched_weights, joint_weights = (
        systems[future_work.SEARCHED_AGAIN, 6],
        systems[future_work.JOINT_SEARCH, 6],
    )
    assert np.array_equal(searched_weights > 0, subset_weights > 0)
    group = study.build_group(np.arange(8), 2, TEST)
    assert (
        recogniser.count_correct_clips(group, searched_weights)
        > recogniser.count_correct_clips(group, subset_weights) + 10
    )
    assert np.count_nonzero(joint_weights) == 6
    assert np.count_nonzero(joint_weights[INFORMATIVE_FEATURES]) >= 2


@given(genes=st.binary(min_size=76, max_size=76), k=st.integers(1, 38))
def test_decode_genes_selects_exactly_k_features(genes, k):
    assert np.count_nonzero(future_work.decode_genes(np.frombuffer(genes, np.uint8), k)) == k


def test_compute_consensus_prefers_votes_to_weights():
    runs = np.array([[10, 250, 0, 0], [30, 0, 100, 0], [20, 0, 0, 90]])
    assert future_work.compute_consensus(runs, 2).tolist() == [20, 250, 0, 0]


def test_compute_fisher_ratios_matches_anova():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(6, 50, 9)) + rng.normal(size=(6, 1, 9))
    statistic, _ = f_classif(values.reshape(-1, 9), np.repeat(np.arange(6), 50))
    np.testing.assert_allclose(controls.compute_fisher_ratios(values), statistic * 5 / 294)


def test_published_tables_agree_with_paper_text():
    assert np.sum(published.WEIGHTS >= 200) == 4
    assert np.sum((published.WEIGHTS >= 150) & (published.WEIGHTS < 200)) == 15
    assert published.get_ranking("2U+3U").select_best(3).tolist() == [8, 7, 9]  # c09, c08, c10
    for series in published.SERIES:
        assert published.get_ranking(series).ranks.sum() == pytest.approx(38 * 39 / 2, abs=0.2)
    gain = 1 - published.TABLE_2["test", 2, "weighted"] / published.TABLE_2["test", 2, "unweighted"]
    assert gain == pytest.approx(0.2458, abs=1e-4)
    assert [round(published.TABLE_5["weighted", 10, n]) for n in (2, 5)] == [20, 7]
