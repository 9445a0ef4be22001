"""Files of every format version keep their results, and no input crashes a parser.

Each directory has one version's files of the demo speakers, and never changes after its release.
"""

import json
import re
import shutil
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest

from whovox import Base, Model
from whovox.storage.container import get_container_version, unpack_container
from whovox.storage.model_file import MODEL_MAGIC, MODEL_VERSION
from whovox_trainer.sketch import load, sketch_file, sketch_stream

FORMATS_DIRECTORY = Path(__file__).parent
VERSIONS = range(1, max(MODEL_VERSION, sketch_file.VERSION) + 1)


@pytest.fixture(params=VERSIONS)
def version_directory(request):
    return FORMATS_DIRECTORY / f"version{request.param}"


@pytest.mark.parametrize("file_name", ["codebook.wvx", "encoder.wvx"])
def test_stored_model_keeps_speakers_and_scores(
    version_directory, file_name, conversation, demo_directory
):
    model = Model.load(version_directory / file_name)
    expected = json.loads((version_directory / "results.json").read_text())[file_name]
    assert model.speakers == expected["speakers"]
    # Opus decoders may round a sample differently.
    scores = model.identify(conversation[:64000], rate=16000).scores
    assert scores == pytest.approx(expected["scores"], abs=0.2)
    model.enroll("Linda", demo_directory / "Linda.opus")
    assert model.speakers["Linda"] == pytest.approx(2 * expected["speakers"]["Linda"], 0.01)


@pytest.mark.parametrize("file_name", ["codebook.wvx", "encoder.wvx"])
def test_version_1_model_keeps_fingerprint_when_saved(file_name, tmp_path):
    path = FORMATS_DIRECTORY / "version1" / file_name
    sections = unpack_container(path.read_bytes(), MODEL_MAGIC, 1)
    Model.load(path).save(tmp_path / file_name)
    saved_bytes = (tmp_path / file_name).read_bytes()
    assert get_container_version(saved_bytes) == MODEL_VERSION
    assert Model.load(tmp_path / file_name).base.fingerprint == zlib.crc32(sections.pop(b"BASE"))
    assert unpack_container(saved_bytes, MODEL_MAGIC, MODEL_VERSION).items() >= sections.items()


def test_tracker_parameters_are_outside_fingerprint():
    base = Base.load(FORMATS_DIRECTORY / "version2/encoder.wvx")
    parameters = base.parameters.copy()
    parameters.tracker_parameters[0] = 1
    assert Base(parameters).fingerprint == base.fingerprint
    parameters.threshold_q8 += 1
    assert Base(parameters).fingerprint != base.fingerprint


def test_stored_sketch_matches_recomputed_sketch(version_directory, conversation):
    sketch = load(version_directory / "conversation.wvs")
    recomputed_sketch = sketch_stream([conversation], sketch)
    assert recomputed_sketch.point_count == pytest.approx(sketch.point_count, abs=3)
    assert np.abs(recomputed_sketch.values - sketch.values).max() < 0.01


@pytest.mark.requires_module("atheris")
def test_parsers_survive_fuzzing(tmp_path):
    for path in FORMATS_DIRECTORY.glob("version*/*.wv?"):
        shutil.copy(path, tmp_path / f"{path.parent.name}-{path.name}")
    fuzzer_options = (
        "-runs=20000",
        "-seed=1",
        "-malloc_limit_mb=100",
        f"-artifact_prefix={tmp_path}/",
    )
    command = [sys.executable, FORMATS_DIRECTORY / "fuzz.py", tmp_path, *fuzzer_options]
    process = subprocess.run(command, capture_output=True, text=True, errors="replace")
    assert process.returncode == 0, process.stdout + process.stderr[-3000:]
    initial_coverage, *_, final_coverage = map(int, re.findall(r"cov: (\d+)", process.stderr))
    assert final_coverage > initial_coverage
