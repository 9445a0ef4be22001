"""`whovox train`, on twelve real speakers and with short searches."""

import shutil

import numpy as np
import pytest
import soundfile
import soxr

from whovox import Base, Model
from whovox.audio import SAMPLE_RATE, read_audio
from whovox_trainer.feature_selection.search import GaRun
from whovox_trainer.training import TrainingResult

SHORT_GA_OPTIONS = ("--runs", 1, "--generations", 2, "--population", 6)


def get_short_run_options(options):
    """Return the options that shorten the method that `options` select."""
    if {"lda", "pca", "ica"} & {*options}:
        return ()
    return ("--steps", 30) if "transformed" in options and "ga" not in options else SHORT_GA_OPTIONS


@pytest.fixture(autouse=True)
def reduce_noise_count(monkeypatch):
    """The default count would take most of a short run's time."""
    monkeypatch.setattr("whovox_trainer.training_data.SYNTHETIC_NOISE_COUNT", 30)


@pytest.fixture(scope="module")
def speech(shared_directory):
    """The first 30 s of the longest session of 18 speakers, by name."""
    speech = {}
    for directory in sorted((shared_directory / "speech/train/librispeech").iterdir())[:18]:
        paths = max((sorted(session.iterdir()) for session in directory.iterdir()), key=len)
        speech[directory.name] = np.concatenate([*map(read_audio, paths)])[: 30 * SAMPLE_RATE]
    return speech


@pytest.fixture(scope="module")
def corpus(speech, tmp_path_factory):
    """A corpus directory of the first 12 speakers."""
    root = tmp_path_factory.mktemp("corpus")
    for name in [*speech][:12]:
        (root / name).mkdir()
        soundfile.write(root / name / "a.wav", speech[name], SAMPLE_RATE)
    return root


@pytest.fixture
def base_path(tmp_path):
    return tmp_path / "base.wvx"


@pytest.fixture
def run_train(run_cli, corpus, base_path, monkeypatch):
    """Train on `corpus` into `base_path`. By default the tests share one feature cache."""

    def run_train(*options, cache=corpus.parent / "features"):
        monkeypatch.setenv("WHOVOX_CACHE", str(cache))
        return run_cli("train", corpus, "-o", base_path, *get_short_run_options(options), *options)

    return run_train


@pytest.fixture
def stub_corpora(demo_directory, tmp_path, monkeypatch):
    """Two corpora of one speaker each, with `train` stubbed to return a shipped base."""
    for corpus_name, speaker in (("a", "Linda"), ("b", "John")):
        (directory := tmp_path / corpus_name / speaker).mkdir(parents=True)
        shutil.copy(demo_directory / f"{speaker}.opus", directory)
    result = TrainingResult(Base.load("compact"), None, [], 0)
    monkeypatch.setattr("whovox_trainer.training.train", lambda *_, **__: result)
    return tmp_path / "a", tmp_path / "b"


def measure_accuracy(base_path, speech):
    """Return the identification accuracy among the six speakers who are not in the corpus."""
    model, names = Model(base_path), [*speech][12:]
    for name in names:
        model.enroll(name, speech[name][: 18 * SAMPLE_RATE], rate=SAMPLE_RATE, force=True)
    trials = (
        (name, model.identify(clip, rate=SAMPLE_RATE).scores)
        for name in names
        for clip in np.split(speech[name][18 * SAMPLE_RATE :], 3)
    )
    return np.mean([max(scores, key=scores.get) == name for name, scores in trials])


def assert_error(result, expected_status, expected_message):
    assert result.status == expected_status, result.stderr
    assert expected_message in " ".join(result.stderr.split())


@pytest.mark.parametrize("method", [None, "gradient", "lda", "pca", "ica", "ga"])
@pytest.mark.slow
def test_train_method_identifies_unseen_speakers(method, run_train, speech, base_path):
    options = ("--kind", "transformed", "--method", method) if method else ()
    result = run_train("-k", 12, "--json", *options)
    assert result.status == 0, result.stderr
    metadata = result.records[0]["base"]
    assert (metadata["k"], metadata["method"]) == (12, method or "selected")
    assert measure_accuracy(base_path, speech) > 0.85


@pytest.mark.parametrize("kind", ["selected", "transformed"])
@pytest.mark.slow
def test_train_output_depends_on_seed_but_not_threads_or_cache(
    kind, run_train, base_path, tmp_path
):
    def train_bytes(*options, **settings):
        assert run_train("--kind", kind, *options, **settings).status == 0
        return base_path.read_bytes()

    expected = train_bytes("--threads", 1)
    assert train_bytes("--threads", 3, cache=tmp_path / "empty") == expected
    assert train_bytes("--seed", 1) != expected


def test_train_enrolls_corpus_and_then_requires_force(run_train, speech, base_path):
    assert run_train("--enroll").status == 0
    assert [*Model.load(base_path).speakers] == [*speech][:12]
    assert_error(run_train(), 1, "--force")
    assert len(Model.load(base_path).speakers) == 12
    assert run_train("--force").status == 0
    assert not Model.load(base_path).speakers


def test_train_enrolls_all_corpora_despite_unreadable_file(stub_corpora, run_cli, base_path):
    (stub_corpora[0] / "Linda/0.wav").write_text("not audio")
    assert_error(run_cli("train", *stub_corpora, "-o", base_path, "--enroll"), 1, "0.wav")
    assert [*Model.load(base_path).speakers] == ["Linda", "John"]


def test_train_rejects_enrolling_same_name_from_two_corpora(stub_corpora, run_cli, base_path):
    (stub_corpora[1] / "John").rename(stub_corpora[1] / "Linda")
    result = run_cli("train", *stub_corpora, "-o", base_path, "--enroll")
    assert_error(result, 1, "each have a speaker 'Linda'")
    assert not base_path.exists()


def test_train_keeps_speaker_enrolled_concurrently(stub_corpora, run_cli, base_path, monkeypatch):
    def enroll_during_training(*_, **__):
        with Model.edit(base_path, base="compact", create=True) as model:
            model.enroll("John", stub_corpora[1] / "John/John.opus")
        return TrainingResult(model.base, None, [], 0)

    monkeypatch.setattr("whovox_trainer.training.train", enroll_during_training)
    assert_error(run_cli("train", *stub_corpora, "-o", base_path), 1, "is not a base")
    assert [*Model.load(base_path).speakers] == ["John"]


def test_train_omits_bandwidth_penalty_for_narrowband_corpus(
    run_train, run_cli, speech, base_path, tmp_path
):
    for name, samples in [*speech.items()][:12]:
        (directory := tmp_path / "calls" / name).mkdir(parents=True)
        soundfile.write(directory / "a.wav", soxr.resample(samples, SAMPLE_RATE, 8000), 8000)
    narrowband_path = tmp_path / "calls.wvx"
    assert (
        run_cli("train", tmp_path / "calls", "-o", narrowband_path, *SHORT_GA_OPTIONS).status == 0
    )
    assert run_train().status == 0
    assert Base.load(base_path).parameters.bandwidth_penalty_q8 > 0
    assert Base.load(narrowband_path).parameters.bandwidth_penalty_q8 == 0


def test_train_report_has_ga_history_and_validation(run_train, base_path, tmp_path):
    assert run_train("--report", tmp_path / "page.html").status == 0
    page = (tmp_path / "page.html").read_text()
    assert "GA fitness by generation" in page
    assert "Feature ranking" in page
    validation = Base.load(base_path).notes["ga_validation"]
    assert f"{validation['error_without_ga']:.1%}" in page.partition("Error without them")[2]


@pytest.mark.parametrize("options", [(), ("--method", "ga")])
def test_train_reports_ga_result_against_seed_individual(options, run_train, monkeypatch):
    def train_with_genes(get_genes):
        def run_fake_ga(*_, seed_individual, **__):
            return GaRun(get_genes(seed_individual), np.zeros((1, 1)))

        monkeypatch.setattr("whovox_trainer.feature_selection.search.run_cached_ga", run_fake_ga)
        result = run_train("-k", 12, "--json", *options)
        return result.records[0]["base"]["ga_validation"], result.stderr

    seed, seed_messages = train_with_genes(lambda genes: genes)
    assert (seed["is_seed"], seed["speaker_count"]) == (True, 4)
    assert seed["error_with_ga"] == seed["error_without_ga"]
    assert "The GA returned its seed individual" in seed_messages

    # Selection keeps only the double deltas. The matrix gets an arbitrary perturbation.
    other, messages = train_with_genes(
        lambda genes: np.resize(np.repeat(np.uint8([0, 255, 0]), [24, 12, 2]), len(genes))
    )
    assert not other["is_seed"]
    assert "seed individual" not in messages
    assert (
        f"on 4 held-out speakers: {other['error_with_ga']:.1%} with the GA's weights, "
        f"{other['error_without_ga']:.1%} without them"
    ) in messages
    if not options:
        assert other["error_with_ga"] > other["error_without_ga"] == seed["error_with_ga"]


@pytest.mark.requires_module("onnxruntime")
@pytest.mark.parametrize(
    ("options", "expected_message"),
    [((), "pass --teacher-features"), (("--teacher-features", "3d-speaker"), "cannot be read")],
)
def test_train_checks_teacher_features_before_reading_corpus(
    options, expected_message, run_cli, base_path, tmp_path
):
    pytest.importorskip("torch", reason="needs the learn extra")
    from onnx import TensorProto, helper, save

    inputs = [helper.make_tensor_value_info("x", TensorProto.FLOAT, (1, "n", 80))]
    outputs = [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)]
    graph = helper.make_graph([helper.make_node("Identity", ["x"], ["y"])], "t", inputs, outputs)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])
    save(model, teacher_path := tmp_path / "teacher.onnx")
    options = ("--kind", "encoder", "--teacher", teacher_path, *options)
    assert_error(
        run_cli("train", tmp_path / "missing", "-o", base_path, *options), 1, expected_message
    )


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        (("-o", "new.html", "--report", "new.html"), "are the same file"),
        (("-o", "new.png", "--plot", "new.png", "--flash", "16K"), "are the same file"),
        (("-o", "audio.html"), "audio.html exists and is not a base"),
        (("-o", "new.wvx", "--report", "audio.html", "--force"), "is not a whovox report"),
        (("-o", "audio.wvx", "--flash", "16K"), "audio.cost.png exists and is not a whovox plot"),
    ],
)
def test_train_rejects_unsafe_output_before_training(
    options, expected_message, run_cli, demo_directory, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    audio = (demo_directory / "John.opus").read_bytes()
    paths = {tmp_path / "audio.html", tmp_path / "audio.cost.png"}
    for path in paths:
        path.write_bytes(audio)
    assert_error(run_cli("train", "missing-corpus", *options), 1, expected_message)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == dict.fromkeys(paths, audio)


@pytest.mark.slow
def test_train_for_device_selects_most_accurate_base_that_fits(run_train, run_cli, base_path):
    limits = ("--target", "cortex-m4", "--flash", "16K")
    result = run_train(*limits, "--speakers", 1, "--hop", 640, "--label-every", 1, "--json")
    assert result.status == 0, result.stderr
    candidates = result.records[:-1]
    fitting = [candidate for candidate in candidates if candidate["flash_bytes"] <= 16 * 1024]
    assert 0 < len(fitting) < len(candidates)
    [selected] = [candidate for candidate in candidates if candidate["picked"]]
    assert selected["error_percent"] == min(candidate["error_percent"] for candidate in fitting)
    assert run_cli("profile", "--model", base_path, *limits).status == 0
    assert base_path.with_suffix(".cost.png").read_bytes().startswith(b"\x89PNG")


def test_train_reports_and_skips_unreadable_file(run_train, run_cli, corpus, base_path, tmp_path):
    assert run_train().status == 0
    shutil.copytree(corpus, corrupt_corpus := tmp_path / "corrupt")
    (next(corrupt_corpus.iterdir()) / "0.wav").write_text("not audio")
    result = run_cli("train", corrupt_corpus, "-o", tmp_path / "other.wvx", *SHORT_GA_OPTIONS)
    assert (result.status, result.stderr.count("0.wav")) == (1, 1)
    assert (tmp_path / "other.wvx").read_bytes() == base_path.read_bytes()


def test_train_rejects_too_few_speakers_with_remedy(run_cli, corpus, base_path, tmp_path):
    shutil.copytree(next(corpus.iterdir()), tmp_path / "small" / "speaker")
    result = run_cli("train", tmp_path / "small", "-o", base_path)
    assert_error(result, 1, "enroll them with a shipped base")
    assert not base_path.exists()


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        (("-k", 39), "k is 39, and must be from 1 to 38"),
        (("-k", 0), "k is 0, and must be from 1 to 38"),
        (("--hop", 10), "hop is 10, and must be from 160 to 800"),
        (("--paper", "--kind", "transformed"), "--paper selects features"),
        (("--kind", "selected", "--method", "lda"), "--method goes with --kind transformed"),
        (("--steps", 10), "--steps would do nothing"),
        (("--method", "lda", "--runs", 2), "--runs would do nothing"),
        (("--kind", "encoder", "--population", 8), "--population would do nothing"),
        (("--kind", "encoder", "--label-every", 2), "label every is 2"),
        (("--kind", "encoder", "--groups", 1), "groups is 1"),
        (("--size", "large"), "--size would do nothing"),
        (("--alterations", 0), "--alterations would do nothing"),
        (("--teacher-features", "wespeaker"), "--teacher-features would do nothing"),
        (("--speakers", 5), "--speakers go with --board"),
    ],
)
def test_train_rejects_invalid_options(options, expected_message, run_cli, base_path, tmp_path):
    assert_error(run_cli("train", tmp_path, "-o", base_path, *options), 2, expected_message)
