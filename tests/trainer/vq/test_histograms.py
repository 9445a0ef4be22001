"""Histogram speaker models, against worked examples."""

import numpy as np
import pytest

from whovox_trainer.vq.histograms import (
    compute_llr_tables,
    compute_log_probability_tables,
    count_codewords,
    estimate_background,
    score_histograms,
)


def test_count_codewords_separates_groups():
    counts = count_codewords(np.array([2, 0, 2, 2]), np.array([255, 7, 255, 0], np.uint8))
    assert counts.shape == (3, 256)
    assert (counts[0, 7], counts[2, 0], counts[2, 255], counts.sum()) == (1, 1, 2, 4)


def test_estimate_background_adds_one_to_every_count():
    assert estimate_background(256 * np.eye(256)[0]).tolist() == [257 / 512] + [1 / 512] * 255


def test_llr_tables_smooth_counts_with_background():
    tables = compute_llr_tables(np.array([[4, 0], [0, 0]]), np.array([0.5, 0.5]), 4)
    np.testing.assert_allclose(2**tables, [[1.5, 0.5], [1, 1]])


def test_log_probability_tables_floor_unseen_codewords():
    tables = compute_log_probability_tables(np.array([[3, 1, 0]]), 0.5)
    assert np.exp(tables[0]) == pytest.approx([0.75, 0.25, 0.125])


def test_score_histograms_sums_tables_over_frames():
    scores = score_histograms(np.array([[2, 1]]), np.array([[1.0, -1.0], [0.0, 5.0]]))
    assert scores.tolist() == [[1, 5]]
