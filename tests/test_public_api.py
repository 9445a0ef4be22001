"""Backward compatibility of the released Python, command-line, JSON and C names.

Additions pass; removing or renaming a name fails. Apart from the Typer application, this module
uses only documented names, so an internal refactoring must not require a change here.
"""

import inspect
import json
import pkgutil
import re
import shutil
import subprocess
import sys
from contextlib import chdir
from operator import attrgetter
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import soundfile
import typer
from typer.testing import CliRunner

import whovox
import whovox_export
from whovox_cli.main import app

SAMPLE_RATE = 16000

# Import path: (positional parameters, keyword parameters). "_" has no documented name.
SIGNATURES = {
    "whovox:Model": ("_", ""),
    "whovox:Model.load": ("path", ""),
    "whovox:Model.edit": ("_", ""),
    "whovox:Model.save": ("_ path", ""),
    "whovox:Model.enroll": ("_ name _ _", "rate channel replace"),
    "whovox:Model.add": ("_ _ _", ""),
    "whovox:Model.forget": ("_ name", ""),
    "whovox:Model.identify": ("_ audio", "rate channel threshold"),
    "whovox:Model.verify": ("_ name audio", "rate channel threshold"),
    "whovox:Model.timeline": ("_ audio", "rate channel threshold"),
    "whovox:Model.stream": ("_", "rate channel threshold"),
    "whovox:Microphone": ("device", "channel"),
    "whovox:Microphone.__enter__": ("_", ""),
    "whovox:Microphone.__iter__": ("_", ""),
    "whovox:devices": ("", ""),
    "whovox_trainer.training:train": ("_ _", "workers"),
    "whovox_trainer.workers:Workers": ("", "scheduler"),
    "whovox_trainer.sketch:sketch_files": ("_", "like workers"),
}
EXCEPTIONS = "AudioError TooLittleSpeechError SpeakerError ModelError DeviceError"
RECIPE_KEYWORDS = {
    "selected": {"k": 12, "seed": 1, "runs": 1, "generations": 2, "population": 6},
    "paper": {"k": 8},
    "encoder": {"steps": 10, "teacher": "teacher.onnx", "alterations": 2},
    "gradient": {"steps": 10},
    "lda": {"hop": 320, "bands": 24, "label_every": 2, "mean_normalisation": 0.5},
    "pca": {},
    "ica": {},
    "ga": {},
}

# Every command also has --json.
COMMAND_OPTIONS = {
    "demo": "--base --fast",
    "enroll": "--from --replace --base --device,-d --channel --seconds --model,-m",
    "listen": "--device,-d --channel --seconds --threshold --model,-m",
    "identify": "--timeline --rttm --threshold --channel --model,-m",
    "verify": "--threshold --channel --model,-m",
    "speakers": "--model,-m",
    "forget": "--model,-m",
    "devices": "",
    "inspect": "--model,-m",
    "export": "--output,-o --format --max-speakers --base --model,-m",
    "profile": "--target --board --flash --ram --mhz --buffer --audio --plot --base --model,-m",
    "train": """--output,-o --from-sketch -k --seed --enroll --kind --method --paper --noise --rooms
        --runs --generations --population --steps --teacher --alterations --hop --bands
        --label-every --mean-normalisation --board --target --flash --ram --mhz --speakers --plot
        --report --threads --scheduler --force""",
    "evaluate": """--base --output,-o --false-accept --enrolled --enroll-seconds --clip-seconds
        --seed --trials --enroll-from --scores --background -k --threads""",
    "sketch add": """--like --base --size,-m --distribution --seed --seconds --device,-d
        --skip-unreadable --threads --scheduler""",
    "sketch merge": "--output,-o --force",
    "sketch fit": "-k --method --starts --seed --output,-o",
    "reproduce feature-selection": "--output,-o --quick --seed --threads --scheduler",
    "reproduce compressive-gmm": "--output,-o --corpus --quick --seed --threads --scheduler",
}
BOARDS = "pico stm32g031 nrf52840 stm32f411 esp32-c3"
TARGETS = "cortex-m0plus cortex-m4 rv32imc"
OPTION_CHOICES = {
    ("export", "--format"): "blob c arduino",
    ("profile", "--target"): f"host {TARGETS}",
    ("profile", "--board"): BOARDS,
    ("train", "--target"): TARGETS,
    ("train", "--board"): BOARDS,
    ("train", "--kind"): "selected transformed encoder",
    ("train", "--method"): "gradient lda pca ica ga",
    ("sketch add", "--distribution"): "adapted gaussian",
    ("sketch fit", "--method"): "auto omprc ompc split iht",
}


def prefix_keys(parents, keys):
    """Return the path "parent/key" for each of `parents` and each of `keys`."""
    return " ".join(f"{parent}/{key}" for parent in parents.split() for key in keys.split())


BASE_KEYS = """fingerprint bytes k bands frames_per_second labels_per_second mean_normalisation kind
    method seed calibrated_on_speakers"""
TRAINED_BASE_KEYS = f"{BASE_KEYS} trained_on_speakers"
NESTED_BASE_KEYS = prefix_keys("base", TRAINED_BASE_KEYS)
SKETCH_KEYS = f"""file sketch_of points features frequencies distribution scale fingerprint
    speech_seconds {NESTED_BASE_KEYS}"""
EVENT_KEYS = "time state speaker score"
ENROLMENT_KEYS = "seconds total_seconds close_to someone_else"
CONDITIONS = "same_session other_session"
RATE_KEYS = "percent low high"
DETECTION_KEYS = f"""target_trials impostor_trials min_dcf/0.01 min_dcf/0.05
    {prefix_keys("eer", RATE_KEYS)}"""
CONDITION_KEYS = f"""speakers clips silent_clips among {DETECTION_KEYS}
    {prefix_keys("identification_error", RATE_KEYS)}
    {prefix_keys("error_by_clip_seconds error_by_enrolment_seconds", f"seconds {RATE_KEYS}")}"""
THRESHOLD_KEYS = f"""threshold enrolled speakers {prefix_keys("strangers_named", RATE_KEYS)}
    {prefix_keys("named misnamed", prefix_keys(CONDITIONS, RATE_KEYS))}"""
DEVICE_PROFILE_FIELDS = """instructions_per_second silence_instructions_per_second
    frontend_instructions_per_frame worst_frame_instructions flash_bytes ram_bytes stack_bytes
    record_bytes"""
STAGES = "framing gate spectrum mel features codebook decision"

# Command line, run in `input_directory`: the key paths of all its JSON records.
JSON_KEYS = {
    "demo --fast --base compact": EVENT_KEYS,
    "enroll Ada clip.wav": f"speaker {ENROLMENT_KEYS}",
    "enroll --from corpus.csv": f"speaker {ENROLMENT_KEYS}",
    "identify clip.wav": "file speaker scores/Ada",
    "identify clip.wav --timeline": "file start end speaker",
    "verify Ada clip.wav": "accepted score",
    "speakers": "speaker seconds",
    "forget Ada": "forgotten",
    "inspect": f"file speakers/Ada threshold {NESTED_BASE_KEYS}",
    "inspect robust": f"{NESTED_BASE_KEYS} base/layers base/teacher base/steps",
    "inspect selected": f"{NESTED_BASE_KEYS} base/features",
    "inspect speech.wvs": SKETCH_KEYS,
    "export --format blob -o model.bin": "path format speakers model_bytes",
    "sketch add added.wvs clip.wav --like speech.wvs": f"added {SKETCH_KEYS}",
    "sketch merge speech.wvs -o merged.wvs": SKETCH_KEYS,
    "sketch fit speech.wvs -k 1": "file method unexplained weights means variances",
    "train --from-sketch speech.wvs -o refitted.wvx": f"""file {prefix_keys("base", BASE_KEYS)}
        base/sketch_seconds base/refitted_from base/mismatch_bits""",
    "train corpus -o trained.wvx --method lda -k 4 --hop 320 --label-every 1 --board pico": f"""
        file {NESTED_BASE_KEYS} error_percent instructions_per_second flash_bytes problems
        picked""",
    "evaluate corpus --base compact --enrolled 1 --enroll-seconds 12 --false-accept 50": f"""
        base speakers split_by_session false_accept_percent safer_threshold left_out unreadable
        notes
        {prefix_keys("conditions", prefix_keys(CONDITIONS, CONDITION_KEYS))}
        {prefix_keys("default chosen", THRESHOLD_KEYS)}""",
    "evaluate corpus --base compact --trials trials.txt": f"""enrolment test score base trials
        unscored_trials unreadable notes {DETECTION_KEYS}""",
    "evaluate corpus --background speech.wvs -k 1": f"""base speakers left_out unreadable notes
        {prefix_keys("conditions/other_session/speech.wvs", DETECTION_KEYS)}""",
    "profile --target host --audio clip.wav": f"""target speakers audio_seconds chunk_ms
        real_time_factor state_bytes peak_memory_bytes
        {prefix_keys("latency_us", "p50 p90 p99 max")}""",
    "profile --board pico --audio clip.wav": f"""{DEVICE_PROFILE_FIELDS} target speakers
        audio_seconds costed_on_bundled_speech matches_host first_difference frames_per_second
        instructions_per_frame estimated_cycles_per_second code_bytes table_bytes model_bytes board
        fits problems flash_headroom_bytes ram_headroom_bytes mhz estimated_load
        estimated_latency_ms buffer_bytes overruns
        {prefix_keys("stage_instructions_per_frame", STAGES)}""",
}

EXPORTED_FILES = {
    "c": """CMakeLists.txt README.md include/whovox.h src/whovox_model.c examples/listen.c
        examples/command.c examples/enrol.c zephyr/module.yml""",
    "arduino": "library.properties src/whovox.h examples/PdmListen/PdmListen.ino",
}
# Function name without "whovox_": (return type, parameter types).
C_FUNCTIONS = {
    "init": ("whovox_status", "whovox *, const void *, size_t"),
    "reset": ("void", "whovox *"),
    "set_threshold": ("void", "whovox *, int32_t"),
    "push": ("bool", "whovox *, const int16_t *, size_t"),
    "read": ("whovox_answer", "const whovox *"),
    "score": ("int32_t", "const whovox *, int32_t"),
    "begin_utterance": ("void", "whovox *"),
    "finish_utterance": ("whovox_answer", "whovox *"),
    "speaker_count": ("int32_t", "const whovox *"),
    "name": ("const char *", "const whovox *, int32_t"),
    "find": ("int32_t", "const whovox *, const char *"),
    "add": ("whovox_status", "whovox *, const void *, size_t"),
    "forget": ("whovox_status", "whovox *, int32_t"),
    "enrol_begin": ("whovox_status", "whovox *, whovox_record *, const char *"),
    "enrol_resume": ("whovox_status", "whovox *, whovox_record *, const void *, size_t"),
    "enrol_push": ("whovox_progress", "whovox *, whovox_record *, const int16_t *, size_t"),
    "enrol_finish": ("whovox_status", "whovox *, whovox_record *"),
    "measure": ("whovox_level", "const int16_t *, size_t"),
}
# (Struct, member type): member names.
C_MEMBERS = {
    ("whovox_answer", "int32_t"): "state speaker likeliest score_q8 age",
    ("whovox_answer", "const char *"): "name",
    ("whovox_progress", "int32_t"): "speech_ms percent",
    ("whovox_progress", "bool"): "enough",
    ("whovox_level", "int32_t"): "rms_db_q8 offset peak clipped",
}
# The enumerators of each enum without "WHOVOX_", numbered from 0.
C_ENUMS = (
    """OK MISALIGNED BAD_MAGIC TRUNCATED BAD_CHECKSUM BAD_VERSION MALFORMED OTHER_BASE FULL
    NO_SUCH_SPEAKER BAD_NAME TOO_LITTLE_SPEECH NO_ENCODERS""",
    "SILENCE UNKNOWN SPEAKER",
)
# For a codebook model with one speaker.
C_MACROS = {
    "RATE": 16000,
    "MAX_SPEAKERS": 5,
    "ENCODERS": 0,
    "NAME_SIZE": 64,
    "STATE_SIZE": "sizeof(struct whovox)",
    "RECORD_SIZE": 1372,
    "DEFAULT_THRESHOLD": "INT32_MIN",
}


def collect_key_paths(value):
    """Return the path of each key in the JSON `value`. List indices are not part of a path."""
    if isinstance(value, list):
        return {path for item in value for path in collect_key_paths(item)}
    if isinstance(value, dict):
        nested = {f"{key}/{path}" for key in value for path in collect_key_paths(value[key])}
        return set(value) | nested
    return set()


def assert_json_keys(json_lines, expected_paths):
    actual_paths = collect_key_paths([json.loads(line) for line in json_lines.splitlines()])
    assert set(expected_paths.split()) - actual_paths == set()


def assert_attributes(instance, dotted_names):
    """Raise AttributeError unless `instance` has each of `dotted_names`."""
    attrgetter(*dotted_names.split())(instance)


def invoke_command(command_line, expected_exit_code=0):
    result = CliRunner().invoke(app, command_line.split(), catch_exceptions=False)
    assert result.exit_code == expected_exit_code, result.output
    return result.stdout


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory, demo_directory):
    """Create a corpus of 8 speakers with 2 sessions each, a clip, a trial list and a sketch."""
    from whovox_trainer.sketch import Design, save, sketch_files

    directory = tmp_path_factory.mktemp("public_api")
    recordings = [
        soundfile.read(demo_directory / f"{name}.opus")[0] for name in ("Linda", "John", "Cori")
    ]
    with chdir(directory):
        for index in range(8):
            samples = recordings[index % 3][100 * index :]
            for session, segment in (("a", samples), ("b", samples[-4 * SAMPLE_RATE :])):
                Path(f"corpus/s{index}/{session}").mkdir(parents=True)
                soundfile.write(f"corpus/s{index}/{session}/1.wav", segment, SAMPLE_RATE)
        soundfile.write("clip.wav", recordings[0][: 3 * SAMPLE_RATE], SAMPLE_RATE)
        Path("corpus.csv").write_text("session,speaker,path\na,Bob,corpus/s1/a/1.wav\n")
        Path("trials.txt").write_text("1 s0/a/1.wav s0/b/1.wav\n0 s0/a/1.wav s1/b/1.wav\n")
        save(sketch_files(["corpus/s0/a/1.wav"], Design(size=128)), "speech.wvs")
    return directory


@pytest.fixture
def model(input_directory, tmp_path, monkeypatch):
    """Enter `input_directory`, and save a model with one speaker at WHOVOX_MODEL."""
    monkeypatch.chdir(input_directory)
    monkeypatch.setenv("WHOVOX_MODEL", str(tmp_path / "model.wvx"))
    monkeypatch.setenv("WHOVOX_CACHE", str(tmp_path / "feature_cache"))
    model = whovox.Model("compact")
    model.enroll("Ada", "corpus/s0/a/1.wav")
    model.save()
    return model


@pytest.mark.parametrize("import_path", SIGNATURES)
def test_callable_accepts_documented_parameters(import_path):
    positional, keywords = map(str.split, SIGNATURES[import_path])
    signature = inspect.signature(pkgutil.resolve_name(import_path))
    signature.bind(*positional, **dict.fromkeys(keywords))
    for expected_name, actual_name in zip(positional, signature.parameters, strict=False):
        assert expected_name in ("_", actual_name)


@pytest.mark.parametrize("name", EXCEPTIONS.split())
def test_exception_derives_from_whovox_error(name):
    assert issubclass(getattr(whovox, name), whovox.WhovoxError)


@pytest.mark.parametrize("method", RECIPE_KEYWORDS)
def test_recipe_accepts_documented_keywords(method):
    from whovox_trainer.recipe import Recipe

    assert isinstance(Recipe.of(method, **RECIPE_KEYWORDS[method]), Recipe)


def test_model_results_have_documented_fields(model, tmp_path):
    for result, expected_type, fields in (
        (model.enroll("Ada", "clip.wav"), whovox.EnrolmentReport, f"name {ENROLMENT_KEYS}"),
        (model.identify("clip.wav"), whovox.Decision, "speaker scores narrowband"),
        (model.verify("Ada", "clip.wav"), whovox.Verdict, "accepted score narrowband"),
        (model.timeline("clip.wav")[0], whovox.Turn, "start end speaker narrowband"),
        (model.stream(rate=SAMPLE_RATE), whovox.Stream, "scores level_db"),
        (whovox.Model(), whovox.Model, "speakers threshold base"),
    ):
        assert isinstance(result, expected_type)
        assert_attributes(result, fields)
    assert_json_keys(json.dumps(model.base.describe()), TRAINED_BASE_KEYS)
    with whovox.Model.edit(tmp_path / "model.wvx") as edited_model:
        assert edited_model.forget("Ada") == "Ada"
    assert not whovox.Model.load().speakers


def test_stream_and_enrolment_have_documented_methods(model):
    samples = soundfile.read("corpus/s1/a/1.wav", dtype="int16")[0]
    enrolment = whovox.Enrolment(model.base)
    enrolment.push(samples)
    assert min(enrolment.seconds, whovox.ADVISED_SPEECH_SECONDS) > 0
    model.add("Bob", enrolment)
    stream = model.stream(rate=SAMPLE_RATE)
    assert_attributes(stream.push(samples)[0], EVENT_KEYS)
    stream.use(model)
    stream.begin_utterance()
    stream.push(samples)
    assert stream.finish_utterance().speaker == "Bob"
    assert isinstance(stream.finish(), list)


def test_train_returns_base_and_uses_cache_variable(model, tmp_path):
    from whovox_trainer.recipe import Recipe
    from whovox_trainer.training import train

    base = train(["corpus"], Recipe.of("lda", k=4)).base
    assert whovox.Model(base).base.describe()["k"] == 4
    assert any((tmp_path / "feature_cache").iterdir())


def test_evaluation_results_have_documented_fields(model, tmp_path):
    from whovox_trainer.evaluation import Protocol, Report, evaluate, score_trials

    result = evaluate("corpus", "compact", Protocol(false_accept=0.5, enrolled=1))
    condition = result.conditions["other_session"]
    for rate in condition.identification_error, condition.detection.eer:
        assert_attributes(rate, "value low high")
    assert_attributes(result.chosen, "threshold strangers_named.value")
    inspect.signature(Report(tmp_path / "report.html").write).bind(result)
    trial_result = score_trials("trials.txt", "corpus")
    assert len(trial_result.scores) == 2
    assert trial_result.detection.min_dcf(0.01) >= 0


def test_sketch_and_mixture_have_documented_methods(model, tmp_path):
    from whovox_trainer.mixture import CompressiveGaussianMixture, fit
    from whovox_trainer.refitting import base_from_sketch
    from whovox_trainer.sketch import Design, save, sketch_files

    sketch = sketch_files(["clip.wav"], Design(size=64))
    save(sketch + sketch_files(["corpus/s1/b/1.wav"], like=sketch), tmp_path / "sum.wvs")
    assert len(fit(sketch, 1).weights) == 1
    inspect.signature(base_from_sketch).bind(sketch)
    points = np.random.default_rng(0).normal(size=(400, 2))
    estimator = CompressiveGaussianMixture(1, random_state=0).fit(points)
    estimator.partial_fit(points)
    assert estimator.means_.shape == (1, 2)
    assert len(estimator.predict(points)) == len(estimator.score_samples(points)) == 400
    assert len(CompressiveGaussianMixture(1).fit_sketch(tmp_path / "sum.wvs").sample(3)[0]) == 3


def test_device_profile_has_documented_fields(model):
    from whovox_firmware_sim import Limits, check, find_board
    from whovox_firmware_sim.device import profile_device

    profile = profile_device(model, "cortex-m0plus")
    assert_attributes(profile, DEVICE_PROFILE_FIELDS)
    assert check(profile, find_board("pico").limits).fits
    assert check(profile, Limits(flash_bytes=1024, mhz=16)).problems


@pytest.mark.parametrize("command_path", COMMAND_OPTIONS)
def test_command_has_released_options(command_path):
    command = typer.main.get_command(app)
    for name in command_path.split():
        command = command.commands[name]
    for option in [*COMMAND_OPTIONS[command_path].split(), "--json"]:
        aliases = set(option.split(","))
        assert any(aliases <= set(parameter.opts) for parameter in command.params), option


@pytest.mark.parametrize("option", ["--version", "--help", "-h"])
def test_application_has_released_options(option):
    assert "whovox" in invoke_command(option)


@pytest.mark.parametrize(("command_path", "option"), OPTION_CHOICES)
def test_option_has_released_choices(command_path, option):
    match = re.search(rf"\n  {option} (\S+)", invoke_command(f"{command_path} --help"))
    assert set(OPTION_CHOICES[command_path, option].split()) <= set(match[1].split("|"))


@pytest.mark.parametrize("command_line", JSON_KEYS)
def test_command_prints_released_json_keys(command_line, model):
    assert_json_keys(invoke_command(f"{command_line} --json"), JSON_KEYS[command_line])


def test_identify_prints_released_error_keys(model):
    stdout = invoke_command("identify missing.wav --json", expected_exit_code=1)
    assert_json_keys(stdout, "file speaker error")


def test_listen_prints_released_json_keys(model):
    samples = np.pad(soundfile.read("clip.wav", dtype="int16")[0], (0, 2 * SAMPLE_RATE))
    program = "from whovox_cli.main import app; app()"
    command = [sys.executable, "-c", program, "listen", "-", "--json"]
    stdout = subprocess.check_output(command, input=samples.astype("<i2").tobytes())
    assert_json_keys(stdout, EVENT_KEYS)
    states = {json.loads(line)["state"] for line in stdout.splitlines()}
    assert {"speaker", "silence"} <= states <= {"speaker", "silence", "unknown"}


def test_devices_prints_released_json_keys(monkeypatch):
    device = {"index": 0, "name": "USB Audio", "hostapi": 0}
    device |= {"max_input_channels": 1, "default_samplerate": 48000}
    sounddevice_stub = Mock(
        query_devices=lambda: [device],
        query_hostapis=lambda index: {"name": "Core Audio"},
        default=Mock(device=(0, 0)),
    )
    monkeypatch.setitem(sys.modules, "sounddevice", sounddevice_stub)
    assert_json_keys(invoke_command("devices --json"), "index name host channels rate default")


@pytest.mark.parametrize("export_format", EXPORTED_FILES)
def test_export_writes_documented_files(export_format, model, tmp_path):
    whovox_export.export(model, tmp_path / "library", format=export_format)
    for relative_path in EXPORTED_FILES[export_format].split():
        assert (tmp_path / "library" / relative_path).is_file()


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_c_library_has_released_declarations(model, tmp_path):
    constants = C_MACROS | {
        name: value for names in C_ENUMS for value, name in enumerate(names.split())
    }
    lines = ['#include "whovox.h"', "enum whovox_status status; struct whovox_record record;"]
    lines += [
        f"#ifndef WHOVOX_{name}\n#error WHOVOX_{name} is not a macro\n#endif" for name in C_MACROS
    ]
    lines += [
        f'_Static_assert(WHOVOX_{name} == {value}, "expected WHOVOX_{name} == {value}");'
        for name, value in constants.items()
    ]
    # With -Werror, each initialiser fails unless the pointer types are compatible.
    lines += [
        f"{return_type} (*pointer_{name})({parameter_types}) = whovox_{name};"
        for name, (return_type, parameter_types) in C_FUNCTIONS.items()
    ]
    lines += [
        f"{struct} instance_{name}; {member_type} *member_{name} = &instance_{name}.{name};"
        for (struct, member_type), names in C_MEMBERS.items()
        for name in names.split()
    ]
    lines += [
        "const uint32_t *blob = whovox_model; const size_t *blob_size = &whovox_model_size;",
        "int main(void) { static whovox vox; return whovox_init(&vox, blob, *blob_size); }\n",
    ]
    library = tmp_path / "library"
    whovox_export.export(model, library, format="c")
    (tmp_path / "main.c").write_text("\n".join(lines))
    flags = ["-std=c11", "-Werror", "-DWHOVOX_ARM_DSP=0", f"-I{library / 'include'}"]
    sources = [tmp_path / "main.c", *library.glob("src/*.c")]
    subprocess.run(["cc", *flags, *sources, "-o", tmp_path / "main"], check=True)
    assert subprocess.run([tmp_path / "main"]).returncode == 0
