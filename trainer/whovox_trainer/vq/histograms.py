"""Speaker models from codeword histograms, and their scores, in floating point.

The last axis of every count, probability and table is the codeword.
"""

import numpy as np

from whovox.kernels.parameters import CODEBOOK_SIZE


def count_codewords(group_indices: np.ndarray, codewords: np.ndarray) -> np.ndarray:
    """Return one histogram per group. Frame n adds `codewords[n]` to group `group_indices[n]`."""
    bin_count = (int(group_indices.max()) + 1) * CODEBOOK_SIZE
    counts = np.bincount(group_indices * CODEBOOK_SIZE + codewords, minlength=bin_count)
    return counts.reshape(-1, CODEBOOK_SIZE)


def estimate_background(counts: np.ndarray) -> np.ndarray:
    """Return the probabilities of the histogram `counts`, with add-one smoothing."""
    probabilities: np.ndarray = (counts + 1) / (counts.sum() + CODEBOOK_SIZE)
    return probabilities


def smooth_counts(
    counts: np.ndarray, background: np.ndarray, relevance_factor: float
) -> np.ndarray:
    """Return `counts` plus `relevance_factor` frames of `background`, as in MAP adaptation."""
    smoothed_counts: np.ndarray = counts + relevance_factor * background
    return smoothed_counts


def compute_llr_tables(
    counts: np.ndarray, background: np.ndarray, relevance_factor: float
) -> np.ndarray:
    """Return the log-likelihood ratios, in bits, of the smoothed `counts` to `background`."""
    totals = counts.sum(axis=-1, keepdims=True) + relevance_factor
    probabilities = smooth_counts(counts, background, relevance_factor) / totals
    tables: np.ndarray = np.log2(probabilities / background)
    return tables


def compute_log_probability_tables(counts: np.ndarray, min_count: float) -> np.ndarray:
    """Return the natural logarithms of the relative `counts`, each floored at `min_count`."""
    tables: np.ndarray = np.log(np.maximum(counts, min_count) / counts.sum(axis=-1, keepdims=True))
    return tables


def score_histograms(histograms: np.ndarray, tables: np.ndarray) -> np.ndarray:
    """Return (clips, speakers): the sum of each speaker's table over each clip's histogram."""
    scores: np.ndarray = np.einsum("cl,sl->cs", histograms.astype(float), tables)
    return scores
