"""The argument checks and the self-test of the loaded kernels."""

import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import whovox
from whovox.kernels import self_test
from whovox.kernels.fixed_point import simd
from whovox.kernels.frame import Frame
from whovox.kernels.frontend import fft
from whovox.kernels.recognition.utterance import accumulate_utterance
from whovox.kernels.state import State
from whovox.native import bindings


def test_model_does_not_import_numba_or_scipy(demo_directory):
    program = (
        "import sys, whovox; model = whovox.Model(); model.enroll('Cori', sys.argv[1]);"
        "print(model.identify(sys.argv[1]).speaker, {'numba', 'scipy'} & {*sys.modules})"
    )
    command = [sys.executable, "-c", program, demo_directory / "Cori.opus"]
    assert subprocess.check_output(command, text=True) == "Cori set()\n"


@pytest.mark.parametrize("samples", [np.zeros(8, np.int8), np.zeros(8, np.int16)[::-1]])
def test_native_function_rejects_other_array_layout(samples):
    accumulate = bindings.get_native_function(accumulate_utterance)
    with pytest.raises(TypeError, match="int16"):
        accumulate(State(), whovox.Base.load().parameters, samples, len(samples))


def test_native_function_rejects_other_struct_type():
    accumulate = bindings.get_native_function(accumulate_utterance)
    with pytest.raises(TypeError, match="got Frame, expected State"):
        accumulate(Frame(), whovox.Base.load().parameters, np.zeros(8, np.int16), 8)


def test_self_test_checksum_matches_the_interpreted_kernel(monkeypatch):
    monkeypatch.setattr(simd, "int16", lambda value: (value + 2**15) % 2**16 - 2**15)
    for name in ("HALF_WINDOW", "TWIDDLES_Q15", "SPLIT_TWIDDLES_Q14"):
        monkeypatch.setattr(fft, name, getattr(fft, name).astype(object))
    # Object arrays hold Python integers, and their slices are views.
    frame = SimpleNamespace(features_q8=np.zeros(256, object), vector=np.zeros(256, object))
    samples = bindings.SELF_TEST_SAMPLES.tolist()
    checksum = self_test.compute_spectrum_checksum(frame, samples, bindings.SELF_TEST_SEED)
    assert checksum == bindings.SELF_TEST_CHECKSUM


def test_check_known_answer_rejects_wrong_checksum(monkeypatch):
    functions = {kernel: bindings.get_native_function(kernel) for kernel in bindings.ENTRY_POINTS}
    monkeypatch.setattr(bindings, "SELF_TEST_CHECKSUM", 1)
    with pytest.raises(whovox.WhovoxError, match=r"self-test gave \d+, expected 1, with numba"):
        bindings.check_known_answer(functions)
