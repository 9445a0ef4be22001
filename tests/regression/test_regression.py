"""Exact results through the public interfaces, compared with `recorded/`.

These tests detect any change of behaviour; they do not show that a result is right. After an
intended change, record the results again with `WHOVOX_RECORD=1 pytest tests/regression`, and review
the diff.
"""

import hashlib
import json
import os
from dataclasses import astuple
from pathlib import Path

import numpy as np
import pytest
import soundfile

from whovox import Model
from whovox_export import export

SAMPLE_RATE = 16000
SPEAKER_NAMES = ("Linda", "John", "Cori")


def compare_with_recording(name, results):
    """Assert that each list in `results` equals the recorded one."""
    path = Path(__file__).with_name("recorded") / f"{name}.json"
    if os.environ.get("WHOVOX_RECORD"):
        sections = (
            f'"{key}": [\n' + ",\n".join(map(json.dumps, rows)) + "\n]"
            for key, rows in results.items()
        )
        path.write_text("{\n" + ",\n".join(sections) + "\n}\n")
    assert json.loads(json.dumps(results)) == json.loads(path.read_text())


def compute_file_digest(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def make_channel_variants(samples):
    """Return `samples` through integer filters, which give the same bits on every machine."""
    samples = samples.astype(np.int64)
    times = np.arange(-32, 33)
    low_pass_q14 = np.rint(2**14 * 0.42 * np.sinc(0.42 * times) * np.blackman(65)).astype(int)
    noise = np.random.RandomState(0).randint(-300, 301, len(samples))
    variants = {
        "clean": samples,
        "narrowband": np.convolve(samples, low_pass_q14, "same") >> 14,
        "high-pass": np.diff(samples, 3, prepend=[0, 0, 0]) >> 2,
        "noisy": (samples >> 1) + noise,
        "clipped": samples * 16,
    }
    return {key: value.clip(-32768, 32767).astype(np.int16) for key, value in variants.items()}


@pytest.mark.parametrize("base_name", ["compact", "selected", "robust", "large"])
def test_shipped_base_gives_the_recorded_results(base_name, demo_directory, conversation, tmp_path):
    model = Model(base_name)
    variants = make_channel_variants(conversation)
    reports = [model.enroll(name, demo_directory / f"{name}.opus") for name in SPEAKER_NAMES]
    reports.append(model.enroll("Linda", conversation[:64000], rate=SAMPLE_RATE))
    filtered_halves = np.array_split(variants["high-pass"][: 16 * SAMPLE_RATE], 2)
    reports.append(model.enroll("Filtered", *filtered_halves, rate=SAMPLE_RATE, force=True))
    model.save(tmp_path / "model.wvx")
    export(model, tmp_path / "model.bin", format="blob")
    results = {
        "enrolments": list(map(astuple, reports)),
        "files": [compute_file_digest(tmp_path / name) for name in ("model.wvx", "model.bin")],
    }
    for channel_name, samples in variants.items():
        clips = [samples[5 * index * SAMPLE_RATE :][: 4000 << index] for index in range(6)]
        stream = model.stream()
        events = stream.push(np.pad(samples, (0, 2 * SAMPLE_RATE)))
        stream.begin_utterance()
        stream.push(clips[4])
        decisions = [model.identify(clip, rate=SAMPLE_RATE) for clip in clips]
        results[f"{channel_name} events"] = list(map(astuple, events))
        results[f"{channel_name} turns"] = list(
            map(astuple, model.timeline(samples, rate=SAMPLE_RATE))
        )
        results[f"{channel_name} decisions"] = [
            *map(astuple, [*decisions, stream.finish_utterance()]),
            astuple(model.verify("John", clips[3], rate=SAMPLE_RATE)),
        ]
    compare_with_recording(base_name, results)


def test_train_gives_the_recorded_base(shared_directory, tmp_path, run_cli):
    for speaker_directory in sorted((shared_directory / "speech/train/librispeech").iterdir())[:10]:
        paths = sorted(speaker_directory.rglob("*.opus"))[:8]
        samples = np.concatenate([soundfile.read(path, dtype="int16")[0] for path in paths])
        (directory := tmp_path / "corpus" / speaker_directory.name).mkdir(parents=True)
        soundfile.write(directory / "speech.wav", samples[: 20 * SAMPLE_RATE], SAMPLE_RATE)
    options = "-k", 12, "--runs", 1, "--generations", 3, "--population", 6, "--seed", 1
    result = run_cli("train", tmp_path / "corpus", "-o", tmp_path / "base.wvx", *options, "--json")
    compare_with_recording("trained", {"base": list(json.loads(result.stdout)["base"].items())})
