"""`whovox sketch`, and sketches as the input of `inspect`, `train` and `evaluate`."""

import json
import re

import numpy as np
import pytest
import soundfile

from whovox import Base, Model
from whovox.audio import SAMPLE_RATE, read_audio
from whovox_trainer.data.corpus import find_audio_files
from whovox_trainer.refitting import read_centroids
from whovox_trainer.sketch import load
from whovox_trainer.sketch.speech_features import extract_features
from whovox_trainer.vq.search import find_nearest_codewords


@pytest.fixture(autouse=True)
def _enter_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_merge_equals_sketch_of_all_recordings(run_cli, demo_directory):
    john_path, cori_path = demo_directory / "John.opus", demo_directory / "Cori.opus"
    assert run_cli("sketch", "add", "a.wvs", john_path, "-m", 200).status == 0
    for name in ("b.wvs", "all.wvs"):
        assert run_cli("sketch", "add", name, "--like", "a.wvs", "--json").records[0]["points"] == 0
    assert run_cli("sketch", "add", "b.wvs", cori_path).status == 0
    assert run_cli("sketch", "add", "all.wvs", cori_path, john_path).status == 0
    assert run_cli("sketch", "merge", "a.wvs", "b.wvs", "-o", "merged.wvs").status == 0
    assert load("merged.wvs").values == pytest.approx(load("all.wvs").values, abs=1e-6)
    [metadata] = run_cli("inspect", "merged.wvs", "--json").records
    model = Model("compact")
    expected_seconds = model.enroll("both", john_path, cori_path, force=True).seconds
    assert (metadata["frequencies"], metadata["speech_seconds"]) == (200, expected_seconds)
    assert metadata["base"] == model.base.describe()


def test_fit_recovers_mixture_from_array(run_cli, tmp_path):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(9000, 2)) + np.repeat([[0, 0], [0, 0], [8, -5]], 3000, axis=0)
    np.save("a.npy", points)
    assert run_cli("sketch", "add", "a.wvs", "a.npy").status == 0
    assert run_cli("sketch", "fit", "a.wvs", "-k", 2, "-o", "a.json").status == 0
    mixture = json.loads((tmp_path / "a.json").read_text())
    assert mixture["weights"] == pytest.approx([2 / 3, 1 / 3], abs=0.01)
    assert np.array(mixture["means"]) == pytest.approx(np.array([[0, 0], [8, -5]]), abs=0.06)
    assert "sketch of speech" in run_cli("train", "--from-sketch", "a.wvs", "-o", "a.wvx").stderr


def test_add_warns_that_seed_is_unused_for_existing_sketch(run_cli):
    np.save("a.npy", np.eye(16))
    assert run_cli("sketch", "add", "a.wvs", "a.npy", "-m", 20).status == 0
    result = run_cli("sketch", "add", "a.wvs", "a.npy", "-m", 20, "--seed", 1)
    assert "warning: --seed has no effect" in result.stderr
    assert load("a.wvs").point_count == 32


@pytest.mark.parametrize(
    ("args", "expected_status", "expected_message"),
    [
        (("add", "a.wvs", "a.npy"), 1, "is of speech"),
        (("add", "a.wvs", "good.wav", "bad.wav"), 1, "nothing was added"),
        (("add", "a.wvs", "silent.wav"), 1, "no speech"),
        (("add", "a.wvs", "good.wav", "--base", "selected"), 1, "a different base"),
        (("add", "a.wvs", "good.wav", "-m", 30), 1, "a different size"),
        (("add", "a.wvs", "--like", "b.wvs"), 1, "incompatible with b.wvs"),
        (("add", "new.wvs", "good.wav", "--base", "robust"), 1, "an encoder"),
        (("add", "new.wvs", "pickled.npy"), 1, "pickles are never loaded"),
        (("add", "new.wvs", "numbers.csv"), 1, "only from a .npy file"),
        (("add", "a.wvs", "good.wav", "--base", ""), 1, "error:"),
        (("add", "a.wvs", "good.wav", "--seconds", 1), 2, "apply to the microphone"),
        (("merge", "a.wvs", "b.wvs", "-o", "a.wvs"), 1, "20 and 30 frequencies"),
        (("fit", "a.wvs", "-k", 1, "-o", "b.wvs"), 2, "end --output with .json"),
    ],
)
def test_sketch_rejects_invalid_input_without_writing(
    run_cli, demo_directory, tmp_path, args, expected_status, expected_message
):
    samples = read_audio(demo_directory / "John.opus")[: 5 * SAMPLE_RATE]
    soundfile.write("good.wav", samples, SAMPLE_RATE)
    soundfile.write("silent.wav", np.zeros(SAMPLE_RATE), SAMPLE_RATE)
    (tmp_path / "bad.wav").write_text("not audio")
    np.save("a.npy", np.eye(16))
    np.save("pickled.npy", np.array([[None]]))
    (tmp_path / "numbers.csv").write_text("\ufeffwidth;height\r\n1,5;2E-03\r\n", "utf-8")
    for name, size in (("a.wvs", 20), ("b.wvs", 30)):
        assert run_cli("sketch", "add", name, "good.wav", "-m", size).status == 0
    original_contents = {path: path.read_bytes() for path in tmp_path.glob("*.wvs")}
    result = run_cli("sketch", *args)
    assert result.status == expected_status, result.stderr
    assert expected_message in result.stderr
    assert {path: path.read_bytes() for path in tmp_path.glob("*.wvs")} == original_contents


@pytest.mark.slow
def test_train_from_sketch_lowers_distortion_and_gives_usable_base(
    run_cli, shared_directory, demo_directory, clip_paths
):
    paths = find_audio_files(shared_directory / "speech/train/speechocean762")
    assert run_cli("sketch", "add", "a.wvs", *paths[:80:2], "-m", 2048).status == 0
    result = run_cli("train", "--from-sketch", "a.wvs", "-o", "a.wvx", "-k", 8)
    assert result.status == 2
    assert re.search(r"\s-k\b", result.stderr)
    assert "sketch" in result.stderr
    assert run_cli("train", "--from-sketch", "a.wvs", "-o", "a.wvx").status == 0

    def compute_distortion(base):
        frames = np.concatenate(
            [extract_features(base, [read_audio(path)]) for path in paths[1:40:2]]
        )
        centroids = read_centroids(base)
        errors = frames - centroids[find_nearest_codewords(frames, centroids)]
        return np.square(errors, dtype=float).mean()

    assert compute_distortion(Base.load("a.wvx")) < 0.95 * compute_distortion(Base.load("compact"))
    for name in ("Linda", "John", "Cori"):
        result = run_cli("enroll", name, demo_directory / f"{name}.opus", "--base", "a.wvx")
        assert result.status == 0
    assert run_cli("identify", clip_paths["Cori"], "--json").records[0]["speaker"] == "Cori"
    assert run_cli("profile", "--target", "cortex-m4", "--json").records[0]["matches_host"]


@pytest.mark.slow
def test_evaluate_compares_ubms_from_sketch_and_em(run_cli, shared_directory, tmp_path):
    directories = sorted((shared_directory / "speech/train/librispeech").iterdir())
    for corpus, speaker_directories in (("ubm", directories[:6]), ("trials", directories[6:12])):
        (tmp_path / corpus).mkdir()
        for directory in speaker_directories:
            (tmp_path / corpus / directory.name).symlink_to(directory)
    assert run_cli("sketch", "add", "a.wvs", "ubm", "-m", 1000).status == 0
    ubm_options = ("--background", "a.wvs", "--background", "ubm", "-k", 8)
    result = run_cli("evaluate", "trials", *ubm_options, "--json", "-o", "report.html")
    metrics = result.records[0]["conditions"]["same_session"]
    assert max(metrics[name]["eer"]["percent"] for name in ("a.wvs", "ubm")) < 12
    assert "a.wvs" in (tmp_path / "report.html").read_text()
