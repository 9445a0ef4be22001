"""The input of an ONNX teacher: a waveform, or the filterbank of the toolkit that trained it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from whovox.audio import SAMPLE_RATE, Samples
from whovox_trainer.errors import TrainingError

KALDI_HOP_LENGTH = 160
KALDI_PRE_EMPHASIS = 0.97


@dataclass(frozen=True)
class TeacherFeatures:
    """How samples become a teacher's input."""

    window_type: str | None  # Of Kaldi's mean-normalised filterbank; None for the waveform.
    normalize_samples: bool  # Whether full scale is 1 instead of 32768.

    def compute_input(self, samples: Samples, band_count: int | None) -> np.ndarray:
        """Return float32 of shape (samples,) for a waveform, otherwise (frames, `band_count`)."""
        waveform = samples / np.float32(32768 if self.normalize_samples else 1)
        if self.window_type is None:
            return waveform
        window, mel_weights = _create_kaldi_tables(self.window_type, band_count)
        frames = sliding_window_view(waveform, len(window))[::KALDI_HOP_LENGTH]
        emphasised = waveform - KALDI_PRE_EMPHASIS * np.roll(waveform, 1)
        offsets = (1 - KALDI_PRE_EMPHASIS) * frames.mean(axis=1)
        inputs = np.zeros((len(frames), 2 * (len(mel_weights) - 1)), np.float32)
        windowed = inputs[:, : len(window)]
        windowed[:] = sliding_window_view(emphasised, len(window))[::KALDI_HOP_LENGTH]
        windowed[:, 0] = (1 - KALDI_PRE_EMPHASIS) * frames[:, 0]  # Kaldi repeats the first sample.
        windowed -= offsets[:, None]
        windowed *= window
        spectra = fft.rfft(inputs)
        powers = (spectra.real**2 + spectra.imag**2) @ mel_weights
        log_powers: np.ndarray = np.log(np.maximum(powers, np.finfo(np.float32).eps))
        log_powers -= log_powers.mean(axis=0)
        return log_powers


@cache
def _create_kaldi_tables(window_type: str, band_count: int | None) -> tuple[np.ndarray, np.ndarray]:
    """Return Kaldi's window and (bins, bands) weights. Its own frame loop is too slow."""
    import kaldi_native_fbank as kaldi

    options = kaldi.FbankOptions()
    options.frame_opts.window_type, options.mel_opts.num_bins = window_type, band_count
    window = kaldi.FeatureWindowFunction(options.frame_opts).window
    mel_weights = kaldi.MelBanks(options.mel_opts, options.frame_opts, 1).get_matrix().T
    return np.array(window, np.float32), np.array(mel_weights, np.float32)


WAVEFORM = TeacherFeatures(None, normalize_samples=True)
FRAMEWORKS = {
    "wespeaker": TeacherFeatures("hamming", normalize_samples=False),
    "3d-speaker": TeacherFeatures("povey", normalize_samples=True),
}


def resolve_features(
    path: str, metadata: Mapping[str, str], requested: str | None, *, takes_waveform: bool
) -> TeacherFeatures:
    """Return the features of the teacher at `path`, or raise TrainingError if they are unknown.

    `metadata` is the model's, with sherpa-onnx's keys. `requested` is `--teacher-features`.
    """
    # Both toolkits train with mean normalisation, though not every export states it.
    supported_values = {
        "sample_rate": [str(SAMPLE_RATE)],
        "normalize_samples": ["0", "1"],
        "feature_normalize_type": [] if takes_waveform else ["global-mean"],
    }
    if not takes_waveform:
        supported_values = {"framework": [*FRAMEWORKS]} | supported_values
    for key, values in supported_values.items():
        if (value := metadata.get(key)) and value not in values:
            raise TrainingError(
                f"the teacher {path} has {key}={value} in its metadata, expected "
                f"{' or '.join(values) or 'none'}; its features are not implemented, so use "
                "another teacher or a directory of its embeddings"
            )
    if takes_waveform:
        check_no_features(path, requested)
        features = WAVEFORM
    else:
        framework = metadata.get("framework") or requested
        if framework not in FRAMEWORKS:
            raise TrainingError(
                f"the teacher {path} has no `framework` metadata to identify its filterbank; pass "
                + " or ".join(f"--teacher-features {name}" for name in FRAMEWORKS)
            )
        if requested not in (None, framework):
            raise TrainingError(
                f"--teacher-features {requested} contradicts framework={framework} in the "
                f"metadata of {path}; omit the option"
            )
        features = FRAMEWORKS[framework]
    if value := metadata.get("normalize_samples"):
        return replace(features, normalize_samples=value == "1")
    return features


def check_no_features(source: str, requested: str | None) -> None:
    """Reject a `requested` filterbank for the teacher `source`, which takes none."""
    if requested is not None:
        raise TrainingError(
            f"--teacher-features {requested} is for an ONNX teacher with a filterbank input, "
            f"which {source} is not; omit the option"
        )
