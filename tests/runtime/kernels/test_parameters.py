"""The stored structs have the memory layout of format version 2."""

import ctypes

import pytest

from whovox.kernels.parameters import BaseParameters, EnrolmentStats, SpeakerTemplate

# Each field as (name, offset, element type, element count). Released files fix all but the name.
BASE_FIELDS = [
    ("fingerprint_mask", 0, "<i4", 1),
    ("tracker_parameters", 4, "<i4", 8),
    ("frontend.hop_length", 36, "<i4", 1),
    ("frontend.band_count", 40, "<i4", 1),
    ("frontend.floor_shift", 44, "<i4", 1),
    ("frontend.cmn_weight_q8", 48, "<i4", 1),
    ("frontend.cmn_shift", 52, "<i4", 1),
    ("frontend.delta_window", 56, "<i4", 1),
    ("frontend.frame_subsampling", 60, "<i4", 1),
    ("frame_stride", 64, "<i4", 1),
    ("vector_size", 68, "<i4", 1),
    ("layer_count", 72, "<i4", 1),
    ("vq_config.projection_word_count", 76, "<i4", 1),
    ("vq_config.inverse_temperature_q16", 80, "<i4", 1),
    ("vq_config.relevance_factor", 84, "<i4", 1),
    ("vq_config.nap_rank", 88, "<i4", 1),
    ("vq_config.kl_weight_q8", 92, "<i4", 1),
    ("bandwidth_penalty_q8", 96, "<i4", 1),
    ("threshold_q8", 100, "<i4", 1),
    ("margin_q8", 104, "<i4", 1),
    ("filterbank.edge_bins", 108, "<i2", 66),
    ("filterbank.rising_weights_q8", 240, "|u1", 256),
    ("filterbank.prior_mean_q8", 496, "<i2", 64),
    ("vq_tables.input_offsets", 624, "<i2", 40),
    ("vq_tables.output_means", 704, "<i2", 40),
    ("vq_tables.output_gains_q14", 784, "<i2", 40),
    ("vq_tables.background_q16", 864, "<u2", 256),
    ("vq_tables.speech_log_odds_q4", 1376, "|i1", 256),
    ("vq_tables.nap_gains_q29", 1632, "<i2", 8),
    ("calibration.offsets_q11", 1648, "<i2", 49),
    ("calibration.scales_q6", 1746, "<i2", 49),
    ("quality.scale_q4", 1844, "<i4", 1),
    ("quality.offset_q8", 1848, "<i4", 1),
    ("quality.weights_q8", 1852, "|i1", 256),
    ("weights", 2108, "<i4", 262144),
]


def flatten_fields(dtype, prefix="", start=0):
    """Yield the fields of `dtype` and of its nested structs, in the form of BASE_FIELDS."""
    for name, (field_dtype, offset) in dtype.fields.items():
        if field_dtype.names:
            yield from flatten_fields(field_dtype, f"{prefix}{name}.", start + offset)
        else:
            element_count = field_dtype.itemsize // field_dtype.base.itemsize
            yield prefix + name, start + offset, field_dtype.base.str, element_count


@pytest.mark.parametrize(
    ("struct_type", "expected_size", "expected_fields"),
    [
        (BaseParameters, 1_050_684, BASE_FIELDS),
        (SpeakerTemplate, 260, [("frame_count", 0, "<i4", 1), ("values", 4, "|i1", 256)]),
        (EnrolmentStats, 1028, [("frame_count", 0, "<i4", 1), ("sums_q10", 4, "<i4", 256)]),
    ],
)
def test_stored_struct_has_format_2_layout(struct_type, expected_size, expected_fields):
    assert ctypes.sizeof(struct_type) == struct_type.get_dtype().itemsize == expected_size
    assert list(flatten_fields(struct_type.get_dtype())) == expected_fields
