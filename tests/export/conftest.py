"""A model whose names need escaping, its exported C, and that C loaded with ctypes."""

import ctypes
import shutil
import subprocess

import pytest

import whovox_export
from whovox import Base, Model
from whovox.audio import read_audio

NAMES_BY_RECORDING = {"Linda": 'Li"nda\\ */ ??/ %s', "John": "Иван 山田\t\x7f", "Cori": "Cori 🎤'"}


class Answer(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_int32) for name in ("state", "speaker")),
        ("name", ctypes.c_char_p),
        *((name, ctypes.c_int32) for name in ("likeliest", "score_q8", "age", "reason")),
    )


class Progress(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_int32) for name in ("speech_ms", "percent")),
        ("enough", ctypes.c_bool),
    )


class Level(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_int32) for name in ("rms_db_q8", "offset", "peak", "clipped"))


@pytest.fixture(scope="session")
def run_program():
    """Run a program that must succeed, and return its stdout. Skip the test if it is missing."""

    def run_program(program, *args, **options):
        if not shutil.which(program):
            pytest.skip(f"needs {program}")
        command = [program, *map(str, args)]
        process = subprocess.run(command, capture_output=True, timeout=120, **options)
        output = (process.stdout + process.stderr).decode(errors="replace")
        assert process.returncode == 0, output[-4000:]
        return process.stdout.decode()

    return run_program


@pytest.fixture(scope="session")
def speech(demo_directory):
    """The samples of each demo recording, by name."""
    names = (*NAMES_BY_RECORDING, "conversation")
    return {name: read_audio(demo_directory / f"{name}.opus") for name in names}


@pytest.fixture(scope="session", params=["compact", "robust"])
def model(request, speech):
    """Three speakers, with a low threshold that accepts them with any calibration of the base."""
    parameters = Base.load(request.param).parameters.copy()
    parameters.threshold_q8 = 0
    model = Model(Base(parameters))
    for recording_name, speaker_name in NAMES_BY_RECORDING.items():
        model.enroll(speaker_name, speech[recording_name], rate=16000)
    return model


@pytest.fixture(scope="session")
def export_directory(model, tmp_path_factory):
    whovox_export.export(model, path := tmp_path_factory.mktemp("export") / "whovox")
    return path


@pytest.fixture(scope="session")
def source_arguments(export_directory):
    """The compiler arguments for the library's include path and source files."""
    return ["-I", export_directory / "include", *sorted(export_directory.glob("src/*.c"))]


@pytest.fixture(scope="session")
def library(run_program, source_arguments, tmp_path_factory):
    """The exported C as a loaded shared library."""
    path = tmp_path_factory.mktemp("shared") / "whovox.so"
    run_program("gcc", "-O1", "-shared", "-fPIC", *source_arguments, "-o", path)
    library = ctypes.CDLL(path)
    library.whovox_read.restype = library.whovox_finish_utterance.restype = Answer
    library.whovox_enrol_push.restype = Progress
    library.whovox_measure.restype = Level
    library.whovox_push.restype = ctypes.c_bool
    library.whovox_name.restype = library.whovox_get_reason_name.restype = ctypes.c_char_p
    return library


class Device:
    """A `whovox` whose methods are the C functions. Bytes and arrays pass as pointer and length."""

    def __init__(self, library):
        self._library = library
        self._vox = ctypes.create_string_buffer(65536)
        self._buffers = []  # The C uses blobs and records in place, so they must stay alive.

    def __getattr__(self, name):
        function = getattr(self._library, f"whovox_{name}")
        return lambda *args: function(
            self._vox, *(c_value for arg in args for c_value in self._convert_argument(arg))
        )

    def _convert_argument(self, arg):
        if isinstance(arg, str):
            return [arg.encode()]
        if isinstance(arg, bytes) or hasattr(arg, "dtype"):
            self._buffers.append(ctypes.create_string_buffer(bytes(arg), len(bytes(arg)) + 32))
            return [self._buffers[-1], ctypes.c_size_t(len(arg))]
        return [arg]


@pytest.fixture
def create_device(library):
    """Return a `Device` that is initialised with `model`, or uninitialised without one."""

    def create_device(model=None):
        device = Device(library)
        assert model is None or device.init(whovox_export.encode_blob(model)) == 0
        return device

    return create_device
