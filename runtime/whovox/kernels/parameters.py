"""The structs that model files and device records store, and the limits of their fields.

The order and size of the fields are the file format: see docs/formats.md.
"""

from typing import Annotated

from whovox.kernels.subset import (
    Int8Buffer,
    Int16Buffer,
    Int32Buffer,
    Struct,
    UInt8Buffer,
    UInt16Buffer,
)

SAMPLE_RATE = 16000  # Hz
FRAME_LENGTH = 400  # samples
FFT_BIN_COUNT = 256  # Each is 31.25 Hz wide. The bin at 8 kHz is omitted.

MIN_HOP_LENGTH = 160
MAX_HOP_LENGTH = 800
MAX_FRAME_PERIOD = 1600  # The limit of `get_frame_period`.
MIN_BAND_COUNT = 13
MAX_BAND_COUNT = 64
MAX_DELTA_BAND_COUNT = 40  # for a front end with deltas
MIN_FLOOR_SHIFT = 8
MAX_FLOOR_SHIFT = 31
MAX_CMN_SHIFT = 10
MAX_DELTA_WINDOW = 2

CODEBOOK_SIZE = 256
MAX_PROJECTION_SIZE = 40
MAX_NAP_RANK = 8

MAX_LAYER_COUNT = 32
MAX_EMBEDDING_SIZE = 192

MAX_WEIGHT_WORDS = 1 << 18
TRACKER_PARAMETER_COUNT = 8
CALIBRATION_GRID_SIZE = 7  # Points on each axis. Each has twice the frames of the previous one.
TEMPLATE_SIZE = 256
MAX_ENROLMENT_FRAMES = 1 << 20  # About six hours. Further frames are ignored.


class FrontEndConfig(Struct):
    """The scalar settings of the front end."""

    hop_length: int  # samples between frames
    band_count: int  # mel bands
    floor_shift: int  # The frame's power, shifted right by this, is added to every band.
    cmn_weight_q8: int  # The fraction of its running mean that is subtracted from each band.
    cmn_shift: int  # That mean has a time constant of 2^cmn_shift frames.
    delta_window: int  # frames on each side that the deltas span; 0 omits the deltas
    frame_subsampling: int  # One in this many active frames reaches the backend.


class Filterbank(Struct):
    """Triangular mel filters. Band b rises from bin edge_bins[b] to edge_bins[b + 1]."""

    edge_bins: Annotated[Int16Buffer, MAX_BAND_COUNT + 2]
    rising_weights_q8: Annotated[UInt8Buffer, FFT_BIN_COUNT]  # in the band that rises over the bin
    prior_mean_q8: Annotated[Int16Buffer, MAX_BAND_COUNT]  # each band's log-mel in average speech


class VqConfig(Struct):
    """The scalar settings of a vector quantisation (VQ) backend."""

    projection_word_count: int  # words of four coefficients in each row of the projection
    inverse_temperature_q16: int  # Soft counts lose this many 1/16 bits per unit of distance.
    relevance_factor: int  # frames of the background model that are added to each enrolment
    nap_rank: int  # nuisance attribute projection (NAP) directions
    kl_weight_q8: int  # the weight of the Kullback-Leibler (KL) penalty in a raw score


class VqTables(Struct):
    """The fixed-size tables of a VQ backend."""

    input_offsets: Annotated[Int16Buffer, MAX_PROJECTION_SIZE]  # each row's first input word
    output_means: Annotated[Int16Buffer, MAX_PROJECTION_SIZE]  # subtracted before the gain
    output_gains_q14: Annotated[Int16Buffer, MAX_PROJECTION_SIZE]
    background_q16: Annotated[UInt16Buffer, CODEBOOK_SIZE]  # P(codeword) over all speakers
    speech_log_odds_q4: Annotated[Int8Buffer, CODEBOOK_SIZE]  # log2 P(c | speech) / P(c | noise)
    nap_gains_q29: Annotated[Int16Buffer, MAX_NAP_RANK]


class CalibrationGrid(Struct):
    """score = (raw score - offset) * scale. Rows are enrolment lengths, columns test lengths."""

    offsets_q11: Annotated[Int16Buffer, CALIBRATION_GRID_SIZE * CALIBRATION_GRID_SIZE]
    scales_q6: Annotated[Int16Buffer, CALIBRATION_GRID_SIZE * CALIBRATION_GRID_SIZE]


class QualityPenalty(Struct):
    """A score loses max(scale * (weights . the test's unit embedding) + offset, 0) bits."""

    scale_q4: int
    offset_q8: int
    weights_q8: Annotated[Int8Buffer, TEMPLATE_SIZE]


class BaseParameters(Struct):
    """The trained part of a model. It is stored exactly as it is laid out in memory."""

    fingerprint_mask: int  # It is XORed into the CRC-32, so a migrated base keeps its fingerprint.
    # Reserved for fitted streaming parameters. Zeros select the defaults.
    tracker_parameters: Annotated[Int32Buffer, TRACKER_PARAMETER_COUNT]
    frontend: FrontEndConfig  # A fingerprint is the CRC-32 of the stored bytes from here on.
    frame_stride: int  # The backend outputs one frame for this many frames of features.
    vector_size: int  # values that the backend computes from each frame's features
    layer_count: int  # of the encoder; 0 selects the VQ backend
    vq_config: VqConfig
    bandwidth_penalty_q8: int  # The unit of a codebook's score penalty for missing bands.
    threshold_q8: int  # The score that accepts the only speaker of a model.
    margin_q8: int  # The minimum difference between the best and the second-best score.
    filterbank: Filterbank
    vq_tables: VqTables
    calibration: CalibrationGrid
    quality: QualityPenalty  # of an encoder
    # The backend's variable-size data. `vq.layout` and `encoder.layout` describe it.
    weights: Annotated[Int32Buffer, MAX_WEIGHT_WORDS, "flexible"]


class SpeakerTemplate(Struct):
    """What scoring needs of one enrolled speaker."""

    frame_count: int  # speech frames enrolled
    values: Annotated[Int8Buffer, TEMPLATE_SIZE]  # A raw score is linear in these.


class EnrolmentStats(Struct):
    """The sufficient statistics of a speaker's enrolment, kept so that speech can be added."""

    frame_count: int
    sums_q10: Annotated[Int32Buffer, TEMPLATE_SIZE]  # of the backend's per-frame statistics


def get_frame_period(base: BaseParameters) -> int:
    """Return the number of samples that one frame of the backend represents."""
    return base.frontend.hop_length * base.frontend.frame_subsampling * base.frame_stride
