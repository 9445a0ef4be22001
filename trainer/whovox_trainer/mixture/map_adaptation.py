"""Speaker models by maximum a posteriori (MAP) adaptation of a universal background model (UBM).

This is the GMM-UBM method of Reynolds, Quatieri and Dunn.
"""

from dataclasses import replace

import numpy as np

from whovox_trainer.mixture.gmm import Mixture

RELEVANCE_FACTOR = 16  # The weight of the UBM's mean, in frames.

_CHUNK_SIZE = 1 << 17  # Frames times speakers times components.


def adapt_means(
    ubm: Mixture, frames: np.ndarray, relevance_factor: float = RELEVANCE_FACTOR
) -> Mixture:
    """Return `ubm` with its means MAP-adapted to one speaker's (N, n) `frames`."""
    posteriors = ubm.compute_posteriors(frames)
    sums = posteriors.T @ frames + relevance_factor * ubm.means
    return replace(ubm, means=sums / (posteriors.sum(axis=0)[:, None] + relevance_factor))


def compute_log_likelihood_ratios(
    ubm: Mixture, speaker_means: np.ndarray, frames: np.ndarray
) -> np.ndarray:
    """Return each speaker's mean log2 p(frame | speaker) / p(frame | ubm), or -inf without frames.

    `speaker_means` is (speakers, K, n). Because only the means are adapted, each component's log
    ratio is an affine function of the frame, so one matrix product scores all speakers.
    """
    if not len(frames):
        return np.full(len(speaker_means), -np.inf)
    slopes = ((speaker_means - ubm.means) / ubm.variances).swapaxes(0, 1)
    offsets = -np.vecdot(slopes, (speaker_means + ubm.means).swapaxes(0, 1)) / 2
    affine_map = np.dstack([slopes, offsets]).astype(np.float32).reshape(offsets.size, -1)
    totals, chunk_length = np.zeros(len(speaker_means)), max(_CHUNK_SIZE // offsets.size, 8)
    augmented_frames = np.pad(frames, [(0, 0), (0, 1)], constant_values=1).astype(np.float32)
    log_posteriors = np.log(ubm.compute_posteriors(frames).T, dtype=np.float64).astype(np.float32)
    for start in range(0, len(frames), chunk_length):
        span = slice(start, start + chunk_length)
        terms = (affine_map @ augmented_frames[span].T).reshape(*offsets.shape, -1)
        terms += log_posteriors[:, None, span]
        # Log-sum-exp over the components. The floor avoids denormals, which are very slow.
        terms -= (maxima := terms.max(axis=0))
        np.exp(np.maximum(terms, -60, out=terms), out=terms)
        totals += (maxima + np.log(terms.sum(axis=0))).sum(axis=1)
    return np.asarray(totals / len(frames) / np.log(2))
