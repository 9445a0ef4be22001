"""Refits a base's codebook to speech that is known only by its sketch.

A sketch has no speakers and no noise, so the speech log odds, the NAP directions and the
calibration cannot be learned from it. All three depend on the codewords. The centroids therefore
start from those of the sketch's base, so that each codeword keeps its meaning.
"""

import logging

import numpy as np
from threadpoolctl import threadpool_limits

from whovox.base import Base
from whovox.kernels.parameters import CODEBOOK_SIZE, BaseParameters
from whovox.kernels.subset import fill_buffer, view_array
from whovox.kernels.vq.layout import get_codebook_offset, get_nap_offset
from whovox.kernels.vq.projection import MAX_PROJECTED_VALUE
from whovox.storage.model_file import decode_parameters, encode_parameters
from whovox_trainer.features.projection import pack_int8_rows
from whovox_trainer.mixture import fit
from whovox_trainer.mixture.fitting import ADVISED_FREQUENCIES_PER_COORDINATE
from whovox_trainer.sketch import Sketch, SketchError
from whovox_trainer.training_data import SAMPLE_FRAME_COUNT
from whovox_trainer.transform.gradient_descent import MAX_NOISE_LOG_ODDS
from whovox_trainer.transform.loss import compute_posteriors
from whovox_trainer.vq.search import find_nearest_codewords
from whovox_trainer.workers import Progress, ignore_progress

MIN_SPEECH_SECONDS, ADVISED_SPEECH_SECONDS = 10, 600
MIN_FRAMES_PER_COMPONENT = 50
LLOYD_PASS_COUNT = 3  # More passes lower the distortion a little, and raise the error.
PRIOR_FRAME_COUNT = 10  # The weight of a centroid's previous position.
SCORE_MARGIN_BITS = 0.5  # Smaller cells widen the impostor scores by about this much.
MAX_USUAL_MISMATCH_BITS = 0.2  # per frame; other corpora of many speakers are within 0.1


def base_from_sketch(
    sketch: Sketch, *, seed: int = 0, progress: Progress = ignore_progress
) -> Base:
    """Return the sketch's base, with centroids and a background model for the sketched speech.

    They are fitted to frames that are sampled from a Gaussian mixture. The means of overlapping
    Gaussians are too close to the global mean to serve as centroids.
    """
    if (base := sketch.base) is None:
        raise SketchError("the sketch is of arrays; a base needs a sketch of speech")
    if (seconds := sketch.point_count * base.frame_seconds) < MIN_SPEECH_SECONDS:
        raise SketchError(
            f"the sketch holds {np.floor(10 * seconds) / 10:g} s of speech; "
            f"a base needs at least {MIN_SPEECH_SECONDS} s"
        )
    rng = np.random.default_rng(seed)
    frequencies_per_component = ADVISED_FREQUENCIES_PER_COORDINATE * base.parameters.vector_size
    component_count = min(
        len(sketch.frequencies) // frequencies_per_component,
        sketch.point_count // MIN_FRAMES_PER_COMPONENT,
        CODEBOOK_SIZE,
    )
    mixture = fit(sketch, max(component_count, 1), seed=rng, progress=progress)
    progress("Fitting the codebook", 0, 1)
    frames = np.rint(mixture.sample(SAMPLE_FRAME_COUNT, rng)[0])
    frames = frames.clip(-MAX_PROJECTED_VALUE, MAX_PROJECTED_VALUE).astype(np.int16)
    parameters, mismatch_bits = refit_codebook(base, frames, sketch.point_count)
    progress("Fitting the codebook", 1, 1)
    if seconds < ADVISED_SPEECH_SECONDS or mismatch_bits > MAX_USUAL_MISMATCH_BITS:
        logging.getLogger("whovox").warning(
            "the sketch holds little speech, or unusual speech such as that of a few people; "
            "compare the new base with the old one by `whovox evaluate`"
        )
    outdated_keys = ("trained_on_speakers", "ga_validation")  # They describe the previous codebook.
    notes = {key: value for key, value in base.notes.items() if key not in outdated_keys}
    notes |= {
        "method": "sketch",
        "seed": seed,
        "sketch_seconds": round(seconds),
        "refitted_from": f"{base.fingerprint:08x}",
        "mismatch_bits": round(mismatch_bits, 3),
    }
    return Base(decode_parameters(encode_parameters(parameters)), notes)


def refit_codebook(
    base: Base, frames: np.ndarray, frame_count: int
) -> tuple[BaseParameters, float]:
    """Return parameters for int16 (N, K) `frames` that represent `frame_count` real frames.

    The second result is the mismatch KL(old background || the frames' codewords), in bits. Ordinary
    speech diverges by that much more from the new background, so impostor scores could rise by as
    much. It is therefore added to the calibration's offsets.
    """
    parameters = base.parameters.copy()
    tables, grid = parameters.vq_tables, parameters.calibration
    old_centroids = centroids = read_centroids(base)
    prior_weight = PRIOR_FRAME_COUNT * len(frames) / frame_count
    is_speech_codeword = view_array(tables.speech_log_odds_q4) > 16 * MAX_NOISE_LOG_ODDS
    for _ in range(LLOYD_PASS_COUNT):
        codewords = find_nearest_codewords(frames, centroids)
        sums = np.transpose([np.bincount(codewords, column, CODEBOOK_SIZE) for column in frames.T])
        counts = np.bincount(codewords, minlength=CODEBOOK_SIZE)[:, None]
        means = np.rint((sums + prior_weight * old_centroids) / (counts + prior_weight))
        centroids = np.where(is_speech_codeword[:, None], means.clip(-127, 127), old_centroids)
        centroids = centroids.astype(np.int16)
    fill_buffer(parameters.weights, pack_int8_rows(centroids).T, get_codebook_offset(parameters))

    old_background = view_array(tables.background_q16) / view_array(tables.background_q16).sum()
    prior_count = CODEBOOK_SIZE * prior_weight
    old_cell_probabilities, new_background = (
        (_count_soft_codewords(base, frames, points) + prior_count * old_background)
        / (len(frames) + prior_count)
        for points in (old_centroids, centroids)
    )
    fill_buffer(tables.background_q16, np.rint(65536 * new_background).clip(1, 65535))
    mismatch_bits = float(old_background @ np.log2(old_background / old_cell_probabilities))
    increments = mismatch_bits + SCORE_MARGIN_BITS * 64 / view_array(grid.scales_q6)
    offsets_q11 = np.rint(view_array(grid.offsets_q11) + 2048 * increments)
    fill_buffer(grid.offsets_q11, offsets_q11.clip(-32767, 32767))
    return parameters, mismatch_bits


def read_centroids(base: Base) -> np.ndarray:
    """Return the codebook of `base` as int16 (256, K)."""
    parameters = base.parameters
    words = view_array(parameters.weights)[
        get_codebook_offset(parameters) : get_nap_offset(parameters)
    ]
    packed_rows = np.ascontiguousarray(words.reshape(-1, CODEBOOK_SIZE).T).view(np.int8)
    # Packing swaps the middle bytes of each word, so packing again inverts it.
    rows = pack_int8_rows(packed_rows).copy().view(np.int8)
    return rows[:, : parameters.vector_size].astype(np.int16)


def _count_soft_codewords(base: Base, frames: np.ndarray, centroids: np.ndarray) -> np.ndarray:
    """Return the soft counts of `frames` over `centroids`, as enrolment would compute them."""
    inverse_temperature = 2 * np.log(2) * base.parameters.vq_config.inverse_temperature_q16 / 2**20
    centroids, counts = centroids.astype(np.float32), np.zeros(CODEBOOK_SIZE)
    with threadpool_limits(1):
        for chunk in np.array_split(frames.astype(np.float32), len(frames) // 512 + 1):
            counts += compute_posteriors(chunk, centroids, float(inverse_temperature)).sum(axis=0)
    return counts
