"""The compiled entry points of the runtime. The first call loads all of them."""

import threading
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from whovox.kernels import backend, self_test
from whovox.kernels.frame import Frame
from whovox.kernels.recognition import enrolment, recording, streaming, utterance, viterbi

if TYPE_CHECKING:
    from whovox.native.loader import NativeFunction, NativeFunctions
    from whovox.native.registry import Kernel

ENTRY_POINTS: tuple[Kernel, ...] = (
    enrolment.accumulate_enrolment,
    backend.compute_template,
    utterance.begin_utterance,
    utterance.accumulate_utterance,
    utterance.decide_utterance,
    streaming.track_samples,
    recording.record_speech_frames,
    recording.accumulate_recorded_frames,
    recording.accumulate_recorded_enrolments,
    viterbi.run_viterbi_forward,
    self_test.compute_spectrum_checksum,
)
SELF_TEST_SAMPLES = (np.arange(401) ** 2 * 157).astype(np.int16)  # A full-scale sawtooth chirp.
SELF_TEST_SEED = 89
SELF_TEST_CHECKSUM = 3891722

_loading_lock = threading.Lock()  # Without it, each thread would compile separately.


def get_native_function(kernel: Kernel) -> NativeFunction:
    """Return the machine code of one of ENTRY_POINTS, which takes the kernel's arguments."""
    with _loading_lock:
        return _load_entry_points()[kernel]


@cache
def _load_entry_points() -> NativeFunctions:
    from whovox.native.loader import load_kernels

    return load_kernels(ENTRY_POINTS, check_known_answer)


def check_known_answer(functions: NativeFunctions) -> None:
    """Raise WhovoxError unless the loaded `functions` pass the known-answer test."""
    from whovox.native.abi import make_toolchain_error

    compute_checksum = functions[self_test.compute_spectrum_checksum]
    checksum = compute_checksum(Frame(), SELF_TEST_SAMPLES, SELF_TEST_SEED)
    if checksum != SELF_TEST_CHECKSUM:
        raise make_toolchain_error(
            f"the compiled kernels' self-test gave {checksum}, expected {SELF_TEST_CHECKSUM}"
        )
