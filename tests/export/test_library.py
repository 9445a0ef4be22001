"""The exported libraries, built as their users would build them."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import whovox_export
from whovox import Model
from whovox_cli.ui.events import format_event_json

TEST_DIRECTORY = Path(__file__).parent
WARNING_FLAGS = ("-Wall", "-Wextra", "-pedantic", "-Wconversion", "-Werror")
STRICT_C99_FLAGS = ("-std=c99", *WARNING_FLAGS)
NO_ENCODERS = 12
CORTEX_M4_FLAGS = ("-mcpu=cortex-m4", "-mthumb")


def compute_host_events(model, samples):
    return [format_event_json(event) for event in model.stream().push(samples)]


@pytest.fixture(scope="module")
def build_directory(run_program, export_directory, tmp_path_factory):
    run_program("cc", "--version")  # Skips if CMake would find no compiler.
    directory = tmp_path_factory.mktemp("build")
    run_program("cmake", "-S", export_directory, "-B", directory)
    run_program("cmake", "--build", directory)
    return directory


@pytest.fixture(scope="module")
def extreme_samples(speech):
    """Full-scale square waves and noise, in bursts that the VAD accepts, then clipped speech."""
    rng, indices = np.random.default_rng(0), np.arange(4000)
    bursts = [
        np.where(indices // half_period % 2, 32767, -32768) for half_period in (1, 2, 3, 8, 57, 199)
    ]
    bursts += [rng.integers(-32768, 32768, 4000), rng.choice([-32768, 32767], 4000)]
    segments = [segment for burst in bursts for segment in (rng.integers(-9, 9, 1600), burst)]
    clipped = np.clip(speech["conversation"][:100_000] * 50.0, -32768, 32767)
    return np.concatenate([*segments, clipped]).astype(np.int16)


@pytest.mark.parametrize(
    "compiler", [("gcc", "-O2"), ("clang", "-Os"), ("arm-none-eabi-gcc", *CORTEX_M4_FLAGS)]
)
def test_library_and_examples_compile_without_warnings(
    run_program, export_directory, source_arguments, tmp_path, compiler
):
    examples = export_directory.glob("examples/*.c")
    run_program(*compiler, *STRICT_C99_FLAGS, "-c", *source_arguments, *examples, cwd=tmp_path)


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_header_is_valid_cpp(run_program, export_directory, build_directory, tmp_path, compiler):
    (main := tmp_path / "main.cpp").write_text(
        '#include "whovox.h"\nstatic whovox vox;\n'
        "int main() { return whovox_init(&vox, whovox_model, whovox_model_size); }\n"
    )
    include, archive = export_directory / "include", build_directory / "libwhovox.a"
    flags = "-std=c++11", *WARNING_FLAGS, "-I", include
    run_program(compiler, *flags, main, archive, "-o", tmp_path / "main")
    run_program(tmp_path / "main")


def test_library_has_no_heap_floats_or_globals(run_program, source_arguments, tmp_path):
    flags = "-mcpu=cortex-m0plus", "-Os", *STRICT_C99_FLAGS
    run_program("arm-none-eabi-gcc", *flags, "-c", *source_arguments, cwd=tmp_path)
    listing = run_program("arm-none-eabi-nm", *tmp_path.glob("*.o"))
    symbols = re.findall(r"(?m)^.{8} (\w) (\S+)$", listing)
    assert {symbol_type for symbol_type, _ in symbols} <= set("TtRrU")
    assert all(name.startswith("whovox_") for symbol_type, name in symbols if symbol_type in "TR")
    undefined_names = {name for symbol_type, name in symbols if symbol_type == "U"}
    allowed_names = {"__aeabi_idiv", "__aeabi_uidiv", "__aeabi_idivmod", "memcpy", "memset"}
    assert undefined_names <= allowed_names


def test_listen_example_matches_cli_for_any_name(run_program, build_directory, model, speech):
    samples = np.append(speech["conversation"], np.zeros(32000, np.int16))
    expected = compute_host_events(model, samples)
    assert run_program(build_directory / "listen", input=samples.tobytes()).splitlines() == expected
    assert {event.speaker for event in model.stream().push(samples)} == {*model.speakers, None}


@pytest.mark.parametrize("names", [(), ("John",)])
def test_listen_example_loads_new_blob_without_rebuild(
    run_program, build_directory, speech, tmp_path, names
):
    model, samples = Model("selected"), speech["conversation"]
    for name in names:
        model.enroll(name, speech[name], rate=16000)
    whovox_export.export(model, blob := tmp_path / "model.bin", format="blob")
    output = run_program(build_directory / "listen", blob, input=samples.tobytes())
    assert output.splitlines() == compute_host_events(model, samples)


def test_init_accepts_encoder_only_if_exported_with_one(create_device, model):
    status = create_device().init(whovox_export.encode_blob(Model("robust")))
    assert status == (0 if model.base.backend == "encoder" else NO_ENCODERS)


@pytest.mark.slow
def test_listen_example_matches_host_for_ten_hours(
    run_program, export_directory, source_arguments, model, padded_conversation, tmp_path
):
    program, stream, expected = tmp_path / "listen", model.stream(), []
    example_path = export_directory / "examples/listen.c"
    run_program("gcc", "-O3", "-march=native", *source_arguments, example_path, "-o", program)
    with (
        (tmp_path / "events.jsonl").open("w") as output_file,
        subprocess.Popen(program, stdin=subprocess.PIPE, stdout=output_file) as process,
    ):
        for _ in range(1000):
            process.stdin.write(padded_conversation.tobytes())
            expected += map(format_event_json, stream.push(padded_conversation))
    assert (tmp_path / "events.jsonl").read_text().splitlines() == expected
    assert expected[-1].startswith('{"time": 359')


def test_command_example_identifies_speaker_in_ring_buffer(
    run_program, build_directory, model, speech
):
    output = run_program(
        build_directory / "command", 3, 10, 15, input=speech["conversation"].tobytes()
    )
    assert output.split("\n")[:-1] == list(model.speakers)


def test_examples_print_reason_of_unknown_answer(run_program, speech, tmp_path):
    whovox_export.export(Model("compact"), directory := tmp_path / "whovox")
    outputs = {}
    for name, arguments in (("listen", ()), ("command", (3,))):
        source_files = *directory.glob("src/*.c"), directory / f"examples/{name}.c"
        run_program("gcc", "-I", directory / "include", *source_files, "-o", tmp_path / name)
        outputs[name] = run_program(
            tmp_path / name, *arguments, input=speech["John"][:48000].tobytes()
        )
    assert outputs["listen"].endswith('"speaker": null, "score": null, "reason": "no_speakers"}\n')
    assert outputs["command"] == "(unknown: no_speakers)\n"


def test_enrol_example_adds_to_existing_record(
    run_program, build_directory, model, speech, tmp_path
):
    host, record = Model(model.base), tmp_path / "record"
    for half in np.array_split(speech["John"], 2):
        run_program(build_directory / "enrol", "John", record, input=half.tobytes())
        host.enroll("John", half, rate=16000)
    assert host.enrolled_set.templates.tobytes() in record.read_bytes()


def test_full_scale_input_passes_sanitisers(
    run_program, export_directory, source_arguments, model, extreme_samples, tmp_path
):
    flags = "-fsanitize=address,undefined", "-fno-sanitize-recover=all"
    for example in ("listen", "enrol"):
        example_path = export_directory / f"examples/{example}.c"
        run_program("clang", *flags, *source_arguments, example_path, "-o", tmp_path / example)
    output = run_program(tmp_path / "listen", input=extreme_samples.tobytes())
    assert output.splitlines() == compute_host_events(model, extreme_samples)
    run_program(
        tmp_path / "enrol", "loud", tmp_path / "record", input=extreme_samples.tobytes() * 3
    )


@pytest.mark.parametrize("optimisation_flag", ["-Os", "-O2"])
def test_gcc_build_matches_host_in_qemu(
    run_program,
    export_directory,
    source_arguments,
    model,
    speech,
    extreme_samples,
    tmp_path,
    optimisation_flag,
):
    samples = np.append(extreme_samples, speech["conversation"])
    samples.tofile(tmp_path / "speech.raw")
    flags = *CORTEX_M4_FLAGS, optimisation_flag, "-I", export_directory / "examples"
    linker_flags = "--specs=rdimon.specs", "-Wl,--section-start=.vectors=0", "-o", "image"
    sources = *source_arguments, TEST_DIRECTORY / "semihosted.c"
    run_program("arm-none-eabi-gcc", *flags, *linker_flags, *sources, cwd=tmp_path)
    qemu_options = ("-M", "mps2-an386", "-display", "none", "-nic", "none", "-semihosting")
    run_program("qemu-system-arm", *qemu_options, "-kernel", "image", cwd=tmp_path)
    expected = compute_host_events(model, samples)
    assert (tmp_path / "events.jsonl").read_text().splitlines() == expected


@pytest.mark.slow
def test_init_and_add_survive_fuzzing(run_program, source_arguments, model, speech, tmp_path):
    (corpus := tmp_path / "corpus").mkdir()
    (corpus / "model").write_bytes(whovox_export.encode_blob(model))
    (corpus / "base").write_bytes(whovox_export.encode_blob(Model("selected")))
    speech["Linda"][:48000].tofile(tmp_path / "speech.raw")
    flags = "-O1", "-g", "-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all"
    fuzzer = tmp_path / "fuzz"
    run_program("clang", *flags, *source_arguments, TEST_DIRECTORY / "fuzz.c", "-o", fuzzer)
    run_program(fuzzer, "-seed=1", "-runs=3000", "-max_total_time=15", corpus, cwd=tmp_path)


@pytest.mark.parametrize(
    ("preamble", "expected"),
    [
        ("set(ESP_PLATFORM 1)", "idf_component_register SRCS;{files};INCLUDE_DIRS;include"),
        ("", "zephyr_library_sources {files}"),
    ],
)
def test_cmake_file_registers_with_esp_idf_and_zephyr(
    run_program, export_directory, tmp_path, preamble, expected
):
    commands = ["idf_component_register"] if preamble else ["zephyr_library_named"]
    commands += ["zephyr_library_sources", "zephyr_include_directories"]
    script = [
        f'function({name})\nmessage(STATUS "{name} ${{ARGV}}")\nendfunction()' for name in commands
    ]
    (tmp_path / "sdk.cmake").write_text(
        "\n".join([preamble, *script, f'include("{export_directory}/CMakeLists.txt")'])
    )
    files = ";".join(f"src/{path.name}" for path in sorted(export_directory.glob("src/*.c")))
    assert expected.format(files=files) in run_program("cmake", "-P", tmp_path / "sdk.cmake")


def test_arduino_sketch_matches_host_on_fake_core(run_program, model, speech, tmp_path):
    whovox_export.export(model, library := tmp_path / "whovox", format="arduino")
    assert re.search(r"(?m)^version=\d+\.\d+\.\d+$", (library / "library.properties").read_text())
    run_program("gcc", "-O1", "-c", *library.glob("src/*.c"), cwd=tmp_path)
    flags = "-std=gnu++11", *WARNING_FLAGS, "-I", library / "src", "-I", TEST_DIRECTORY / "arduino"
    sketch = "-x", "c++", library / "examples/PdmListen/PdmListen.ino", "-x", "none"
    run_program("g++", *flags, *sketch, *tmp_path.glob("*.o"), "-o", tmp_path / "sketch")
    samples = speech["conversation"]
    expected = [
        f"(unknown: {event.reason})" if event.reason else event.speaker or "(silence)"
        for event in model.stream().push(samples)
    ]
    assert run_program(tmp_path / "sketch", input=samples.tobytes()).split("\n")[:-1] == expected
