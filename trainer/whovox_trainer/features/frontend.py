"""The settings of the front end, their integer form in a base, and the features that they give.

Features are int16 (frames, values) in Q8: the log-mel bands and the log energy,
then any deltas and double deltas. There is a row for every frame that reaches the backend.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from whovox.audio import SAMPLE_RATE, Samples
from whovox.kernels.frontend.deltas import count_feature_pairs, count_static_pairs
from whovox.kernels.frontend.pipeline import extract_features
from whovox.kernels.parameters import (
    FFT_BIN_COUNT,
    MAX_BAND_COUNT,
    MAX_CMN_SHIFT,
    MAX_DELTA_BAND_COUNT,
    MAX_DELTA_WINDOW,
    MAX_FLOOR_SHIFT,
    MAX_FRAME_PERIOD,
    MAX_HOP_LENGTH,
    MIN_BAND_COUNT,
    MIN_FLOOR_SHIFT,
    MIN_HOP_LENGTH,
    BaseParameters,
    Filterbank,
)
from whovox.kernels.recognition.frames import consume_samples, has_full_frame
from whovox.kernels.state import State
from whovox.kernels.subset import fill_buffer
from whovox.native.jit import compile_function, make_read_only_view
from whovox_trainer.errors import check_limits

# The long-term average spectrum of pre-emphasised read speech: a frequency in Hz, and the mean log2
# of the fraction of a frame's power per kHz there.
AVERAGE_SPECTRUM = ((100, -6.4), (200, -3.7), (500, -3.4), (1000, -5.3), (3000, -5.1), (6000, -7.3))


@dataclass(frozen=True, kw_only=True)
class FrontEnd:
    """The settings of framing and analysis. The defaults cost a device 50 FFTs per second."""

    hop: int = 320  # samples between frames; the paper uses 160
    bands: int = 24  # mel bands, from `low_hz` to `high_hz`
    low_hz: float = 60.0
    high_hz: float = 7800.0
    floor_shift: int = 14  # Bands are floored about 3 * floor_shift dB below the frame's power.
    mean_normalisation: float = 0.6  # the fraction of its running mean subtracted from a band
    cmn_shift: int = 5  # That mean has a time constant of 2^cmn_shift frames.
    delta_window: int = 1  # frames on each side that the deltas span; 0 omits the deltas
    label_every: int = 1  # Frame subsampling: one in this many frames reaches the backend.

    def __post_init__(self) -> None:
        limits = {
            "hop": (MIN_HOP_LENGTH, MAX_HOP_LENGTH),
            "bands": (
                MIN_BAND_COUNT,
                MAX_DELTA_BAND_COUNT if self.delta_window else MAX_BAND_COUNT,
            ),
            "low_hz": (0, 1000),
            "high_hz": (3000, SAMPLE_RATE // 2),
            "floor_shift": (MIN_FLOOR_SHIFT, MAX_FLOOR_SHIFT),
            "mean_normalisation": (0, 1),
            "cmn_shift": (1, MAX_CMN_SHIFT),
            "delta_window": (0, MAX_DELTA_WINDOW),
            "label_every": (1, MAX_FRAME_PERIOD // max(self.hop, 1)),
        }
        check_limits(self, limits)

    @cached_property
    def static_feature_count(self) -> int:
        """The number of bands, plus the energy and padding."""
        return 2 * count_static_pairs(self.create_parameters())

    @property
    def frames_per_second(self) -> float:
        """The rate of frames that reach the backend during speech, after subsampling."""
        return SAMPLE_RATE / self.hop / self.label_every

    def create_parameters(self) -> BaseParameters:
        """Return new parameters in which only the front end is set."""
        parameters = BaseParameters()
        parameters.frame_stride = 1
        config = parameters.frontend
        config.hop_length = self.hop
        config.band_count = self.bands
        config.floor_shift = self.floor_shift
        config.cmn_weight_q8 = round(256 * self.mean_normalisation)
        config.cmn_shift = self.cmn_shift
        config.delta_window = self.delta_window
        config.frame_subsampling = self.label_every
        parameters.filterbank = self._create_filterbank()
        return parameters

    def compute_features(self, samples: Samples) -> np.ndarray:
        """Return the features that the runtime computes from the recording `samples`."""
        return compute_features(self.create_parameters(), samples)

    def _create_filterbank(self) -> Filterbank:
        filterbank, edge_count = Filterbank(), self.bands + 2
        mels = np.linspace(np.log1p(self.low_hz / 700), np.log1p(self.high_hz / 700), edge_count)
        edges = 700 * np.expm1(mels) * 2 * FFT_BIN_COUNT / SAMPLE_RATE  # in fractional bins
        fill_buffer(filterbank.edge_bins, np.clip(np.ceil(edges - 1e-9), 1, FFT_BIN_COUNT))
        rising_weights = np.interp(np.arange(FFT_BIN_COUNT), edges, np.arange(edge_count)) % 1
        fill_buffer(filterbank.rising_weights_q8, np.minimum(np.rint(256 * rising_weights), 255))
        centres_hz = edges[1:-1] * SAMPLE_RATE / (2 * FFT_BIN_COUNT)
        log_densities = np.interp(centres_hz, *np.transpose(AVERAGE_SPECTRUM))
        widths_khz = (edges[2:] - edges[:-2]) * SAMPLE_RATE / (4000 * FFT_BIN_COUNT)
        fill_buffer(filterbank.prior_mean_q8, np.rint(256 * (log_densities + np.log2(widths_khz))))
        return filterbank


def compute_features(parameters: BaseParameters, samples: Samples) -> np.ndarray:
    """Return the features of the recording `samples`, from the front end of `parameters`."""
    max_frame_count = len(samples) // parameters.frontend.hop_length + 1
    feature_pairs = np.empty((max_frame_count, count_feature_pairs(parameters)), np.int32)
    frame_count = _run_frontend(State(), parameters, make_read_only_view(samples), feature_pairs)
    return feature_pairs[:frame_count].view(np.int16).copy()


@compile_function
def _run_frontend(state: State, base: BaseParameters, samples: Any, feature_pairs: Any) -> int:
    """Write one row of `feature_pairs` per output frame, and return the number of rows."""
    offset = frame_count = 0
    while offset < len(samples):
        offset += consume_samples(state, base, samples[offset:], len(samples) - offset)
        if has_full_frame(state) and extract_features(state.frontend, base, state.frame):
            for index in range(feature_pairs.shape[1]):
                feature_pairs[frame_count, index] = state.frame.features_q8[index]
            frame_count += 1
    return frame_count
