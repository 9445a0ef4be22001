"""The operations that both backends have. This is the only kernel module that tests a base's kind.

A backend turns features into per-frame statistics, pools them, and scores the result against
speaker templates. The C export of a VQ base omits every branch under `is_encoder`.
"""

from collections.abc import Sequence

from whovox.kernels.encoder.change_detection import append_encoder_frame, restart_encoder_at_change
from whovox.kernels.encoder.enrolment import (
    accumulate_encoder_enrolment,
    compute_encoder_template,
    is_encoder_enrolment_valid,
    prepare_encoder_enrolment,
)
from whovox.kernels.encoder.layout import count_encoder_weight_words, is_encoder_base_valid
from whovox.kernels.encoder.network import process_encoder_features
from whovox.kernels.encoder.pooling import (
    accumulate_encoder_statistics,
    get_encoder_weight,
    reset_encoder_statistics,
    scale_encoder_statistics,
)
from whovox.kernels.encoder.scoring import (
    compute_encoder_penalty_q8,
    compute_encoder_raw_scores,
)
from whovox.kernels.parameters import BaseParameters, EnrolmentStats, SpeakerTemplate
from whovox.kernels.state import State
from whovox.kernels.subset import Int32Buffer
from whovox.kernels.vq.change_detection import append_vq_frame, restart_vq_at_change
from whovox.kernels.vq.enrolment import (
    accumulate_vq_enrolment,
    compute_vq_template,
    is_vq_enrolment_valid,
    prepare_vq_enrolment,
)
from whovox.kernels.vq.layout import count_vq_weight_words, is_vq_base_valid
from whovox.kernels.vq.pooling import (
    accumulate_vq_statistics,
    get_vq_weight,
    process_vq_features,
    reset_vq_statistics,
    scale_vq_statistics,
)
from whovox.kernels.vq.scoring import (
    compute_vq_penalty_q8,
    compute_vq_raw_scores,
)


def is_encoder(base: BaseParameters) -> bool:
    """Return whether `base` uses the encoder backend rather than the VQ backend."""
    return base.layer_count > 0


def count_weight_words(base: BaseParameters) -> int:
    """Return the number of words of `weights` that a valid `base` uses."""
    return count_encoder_weight_words(base) if is_encoder(base) else count_vq_weight_words(base)


def is_backend_valid(base: BaseParameters) -> bool:
    """Return whether the backend's parameters are in range, given a valid front end."""
    return is_encoder_base_valid(base) if is_encoder(base) else is_vq_base_valid(base)


def are_enrolment_sums_valid(base: BaseParameters, stats: EnrolmentStats) -> bool:
    """Return whether `stats.sums_q10` is in range, given a valid `stats.frame_count`."""
    return is_encoder_enrolment_valid(stats) if is_encoder(base) else is_vq_enrolment_valid(stats)


def process_features(state: State, base: BaseParameters, is_enrolling: bool) -> int:
    """Consume the features in `state.frame`, and return speech log2 odds in Q4, or NO_OUTPUT.

    `is_enrolling` must be true if `accumulate_enrolment_frame` is to follow.
    """
    if is_encoder(base):
        return process_encoder_features(state.encoder, base, state.frame)
    return process_vq_features(base, state.frame, is_enrolling)


def reset_statistics(state: State, base: BaseParameters) -> None:
    """Discard everything that the backend has accumulated."""
    if is_encoder(base):
        reset_encoder_statistics(state.encoder, base)
    else:
        reset_vq_statistics(state.vq)


def accumulate_statistics(state: State, base: BaseParameters) -> None:
    """Add `state.frame` to an utterance's statistics, with weight 1."""
    if is_encoder(base):
        accumulate_encoder_statistics(state.encoder, base, state.frame)
    else:
        accumulate_vq_statistics(state.vq, state.frame)


def append_stream_frame(state: State, base: BaseParameters) -> None:
    """Add `state.frame` to a stream's statistics and history, with STREAM_FRAME_WEIGHT."""
    if is_encoder(base):
        starts_period = state.tracker.pending_frame_count == 0
        append_encoder_frame(state.encoder, base, state.frame, starts_period)
    else:
        append_vq_frame(state.vq, state.frame)


def scale_statistics(state: State, base: BaseParameters, factor_q8: int) -> None:
    """Multiply a stream's statistics by `factor_q8`, which is at most 1."""
    if is_encoder(base):
        scale_encoder_statistics(state.encoder, base, factor_q8)
    else:
        scale_vq_statistics(state.vq, factor_q8)


def get_statistics_weight(state: State, base: BaseParameters) -> int:
    """Return the sum of the weights of all frames in the statistics."""
    return get_encoder_weight(state.encoder) if is_encoder(base) else get_vq_weight(state.vq)


def restart_at_change(state: State, base: BaseParameters, template: SpeakerTemplate) -> int:
    """Keep only a stream's frames since a change away from the speaker of `template`.

    Returns their number. If there is no change, it returns 0 and keeps every frame.
    """
    if is_encoder(base):
        return restart_encoder_at_change(state.encoder, base, template.values)
    return restart_vq_at_change(state.vq, base, template.values)


def accumulate_enrolment_frame(state: State, base: BaseParameters, stats: EnrolmentStats) -> None:
    """Add `state.frame` to `stats`, which must have fewer than MAX_ENROLMENT_FRAMES."""
    if is_encoder(base):
        accumulate_encoder_enrolment(stats.sums_q10, base, state.frame)
    else:
        accumulate_vq_enrolment(stats.sums_q10, base, state.frame)
    stats.frame_count += 1


def prepare_recorded_enrolment(state: State, base: BaseParameters) -> None:
    """Derive from `state.frame.vector` the other inputs of `accumulate_enrolment_frame`."""
    if is_encoder(base):
        prepare_encoder_enrolment(base, state.frame)
    else:
        prepare_vq_enrolment(base, state.frame)


def compute_template(
    base: BaseParameters, stats: EnrolmentStats, template: SpeakerTemplate
) -> None:
    """Write the `template` of the speaker with the enrolment statistics `stats`."""
    template.frame_count = stats.frame_count
    if is_encoder(base):
        compute_encoder_template(base, stats, template.values)
    else:
        compute_vq_template(base, stats, template.values)


def compute_raw_scores(
    state: State,
    base: BaseParameters,
    templates: Sequence[SpeakerTemplate],
    speaker_count: int,
    raw_scores_q11: Int32Buffer,
) -> None:
    """Write each speaker's uncalibrated score, which is within +-2^15."""
    if is_encoder(base):
        scratch = state.frame.features_q8
        compute_encoder_raw_scores(
            state.encoder, base, templates, speaker_count, scratch, raw_scores_q11
        )
    else:
        compute_vq_raw_scores(state.vq, base, templates, speaker_count, raw_scores_q11)


def compute_penalty_q8(state: State, base: BaseParameters, test_position_q8: int) -> int:
    """Return what every score loses for the speech's channel, at a calibration grid column."""
    if is_encoder(base):
        return compute_encoder_penalty_q8(state.encoder, base, state.frame.features_q8)
    return compute_vq_penalty_q8(state.frontend.bandwidth, base, test_position_q8)
