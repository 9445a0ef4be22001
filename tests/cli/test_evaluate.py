"""`whovox evaluate`, and Kaldi directories in `enroll --from`."""

import shutil
import sys
from itertools import product

import pytest
import soundfile

from whovox import Model
from whovox.base import find_base_file
from whovox.storage.output_file import OutputFile, check_outputs
from whovox.storage.output_kinds import REPORT
from whovox_trainer import evaluation

NAMES = ("Linda", "John", "Cori")


@pytest.fixture
def corpus(tmp_path, demo_directory, clip_paths):
    for name in NAMES:
        for session, path in (("mon", demo_directory / f"{name}.opus"), ("tue", clip_paths[name])):
            (directory := tmp_path / "corpus" / name / session).mkdir(parents=True)
            shutil.copy(path, directory)
    return tmp_path / "corpus"


@pytest.fixture
def trials_path(tmp_path):
    lines = [
        f"{int(enrolled == tested)} {enrolled}/mon/{enrolled}.opus {tested}/tue/{tested}.wav\n"
        for enrolled, tested in product(NAMES[:2], repeat=2)
    ]
    (tmp_path / "trials.txt").write_text("".join(lines))
    return tmp_path / "trials.txt"


@pytest.fixture
def without_report_extra(monkeypatch):
    for name in ("evaluation.report.page", "evaluation.report.figures", "plotting"):
        monkeypatch.delitem(sys.modules, f"whovox_trainer.{name}", raising=False)
    for name in ("jinja2", "matplotlib", "sklearn"):
        monkeypatch.setitem(sys.modules, name, None)


@pytest.mark.usefixtures("without_report_extra")
def test_evaluate_prints_tables_and_notes_without_extra(run_cli, corpus):
    result = run_cli("evaluate", corpus)
    assert result.status == 0
    assert "Identification error among 3" in result.stdout
    assert "other session" in result.stdout
    assert "The EER is" in result.stdout
    assert "note: No threshold was chosen" in result.stderr


@pytest.mark.usefixtures("without_report_extra")
def test_evaluate_reports_missing_extra_before_reading_corpus(run_cli, tmp_path):
    result = run_cli("evaluate", tmp_path / "missing", "-o", tmp_path / "report.html")
    assert result.status == 1
    assert "[report]" in result.stderr


def test_evaluate_reports_unreadable_file_and_continues(run_cli, corpus):
    (corpus / "John/tue/\x1b[2J.wav").write_text("not audio")
    result = run_cli("evaluate", corpus, "--json", "--false-accept", "2.5%")
    (summary,) = result.records
    assert result.status == 1
    assert "\\x1b[2J.wav" in result.stderr
    assert (summary["speakers"], len(summary["unreadable"])) == (3, 1)
    assert summary["split_by_session"] is True
    assert summary["false_accept_percent"] == 2.5
    assert summary["conditions"]["other_session"]["identification_error"]["percent"] == 0


@pytest.mark.usefixtures("enrolled_model_path")
def test_evaluate_trials_matches_identify(run_cli, corpus, trials_path, clip_paths, tmp_path):
    decisions = run_cli("identify", "--json", clip_paths["Linda"], clip_paths["John"]).records
    expected = [decision["scores"][name] for name in NAMES[:2] for decision in decisions]
    arguments = ("evaluate", corpus, "--trials", trials_path)
    *trials, summary = run_cli(*arguments, "--json").records
    assert [trial["score"] for trial in trials] == expected
    assert (summary["eer"]["percent"], summary["min_dcf"]) == (0, {"0.01": 0, "0.05": 0})

    scores_path, report_path = tmp_path / "scores", tmp_path / "report.html"
    result = run_cli(*arguments, "--scores", scores_path, "-o", report_path)
    expected_line = f"Linda/mon/Linda.opus John/tue/John.wav {expected[1]:.2f}"
    assert scores_path.read_text().splitlines()[1] == expected_line
    assert "minDCF" in result.stdout
    assert "DET curve" in report_path.read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--false-accept 0", "'0' is not a percentage from 0.0001 to 50"),
        ("--false-accept few", "'few' is not a percentage"),
        ("--clip-seconds nan", "clip seconds is nan"),
        ("--enrolled 0", "enrolled is 0"),
        ("--scores s", "--scores and --enroll-from require --trials"),
        ("--base robust --base compact --background a.wvs", "features of one base"),
        (" ".join(f"--base={index}.wvx" for index in range(7)), "7 bases, expected at most 6"),
        ("--trials t --enrolled 3", "--trials defines what is scored"),
        ("--trials t --scores ./t", "--scores t is also the file of another option"),
        ("--trials t --scores r.html -o r.html", "--scores r.html is also the file"),
        ("--trials t --scores a.wvs --background a.wvs", "--scores a.wvs is also the file"),
        ("--background a.wvs --enrolled 3", "--background cannot be combined"),
        ("--trials t --background a.wvs --background b.wvs", "--background is given 2 times"),
        ("-k 8", "-k requires --background"),
    ],
)
def test_evaluate_rejects_invalid_options(run_cli, options, message):
    result = run_cli("evaluate", "corpus", *options.split())
    assert result.status == 2
    assert message in result.stderr


@pytest.mark.parametrize("options", [(), ("--trials", "missing")])
def test_evaluate_reports_missing_input_before_fitting_ubm(run_cli, corpus, options):
    result = run_cli("evaluate", "missing", "--background", corpus, *options)
    assert result.status == 1
    assert result.stderr.startswith("error: missing cannot be read")


def test_enroll_from_kaldi_directory_uses_only_own_segments(
    run_cli, tmp_path, conversation, reference_turns
):
    soundfile.write(tmp_path / "talk.wav", conversation, 16000)
    (tmp_path / "wav.scp").write_text("talk talk.wav\n")
    utterances = [(f"u{index}", *turn) for index, turn in enumerate(reference_turns)]
    segments = "".join(f"{key} talk {start} {end}\n" for key, start, end, _ in utterances)
    (tmp_path / "segments").write_text(segments)
    (tmp_path / "utt2spk").write_text("".join(f"{key} {name}\n" for key, *_, name in utterances))
    assert run_cli("enroll", "--from", tmp_path).status == 0

    expected = Model()
    for name in NAMES:
        turns = [
            conversation[round(start * 16000) : round(end * 16000)]
            for start, end, speaker in reference_turns
            if speaker == name
        ]
        expected.enroll(name, *turns, rate=16000)
    actual = Model.load()
    assert actual.enrolled_set.templates.tobytes() == expected.enrolled_set.templates.tobytes()


def test_evaluate_compares_bases_on_corpus(run_cli, corpus, tmp_path):
    shutil.copy(find_base_file("compact"), other_base := tmp_path / "<b> base.wvx")
    arguments = ("evaluate", corpus, "--base", "robust", "--base", other_base)
    result = run_cli(*arguments, "-o", report_path := tmp_path / "report.html")
    assert result.status == 0
    assert result.stdout.splitlines()[1].split(maxsplit=2) == ["Base", "robust", str(other_base)]
    assert "&lt;b&gt; base.wvx" in report_path.read_text()
    assert "<b>" not in report_path.read_text()
    check_outputs(OutputFile(report_path, REPORT))

    (summary,) = run_cli(*arguments, "--json").records
    (expected,) = run_cli("evaluate", corpus, "--base", "compact", "--json").records
    assert summary["bases"][str(other_base)] == expected


def test_evaluate_compares_bases_on_trials(run_cli, corpus, trials_path, tmp_path):
    arguments = ("evaluate", corpus, "--trials", trials_path)
    *robust, robust_summary = run_cli(*arguments, "--base", "robust", "--json").records
    *compact, compact_summary = run_cli(*arguments, "--base", "compact", "--json").records
    arguments += ("--base", "robust", "--base", "compact")
    *trials, summary = run_cli(*arguments, "--json").records
    assert summary["bases"] == {"robust": robust_summary, "compact": compact_summary}
    assert [trial["scores"] for trial in trials] == [
        {"robust": first["score"], "compact": second["score"]}
        for first, second in zip(robust, compact, strict=True)
    ]

    for _ in range(2):  # The second run replaces the outputs of the first.
        outputs = ("--scores", scores_path := tmp_path / "scores", "-o", tmp_path / "report.html")
        assert run_cli(*arguments, *outputs).status == 0
    assert scores_path.read_text().splitlines()[:2] == [
        "# enrolment test robust compact",
        f"Linda/mon/Linda.opus Linda/tue/Linda.wav {robust[0]['score']:.2f} "
        f"{compact[0]['score']:.2f}",
    ]


def test_evaluate_keeps_file_created_during_scoring(
    run_cli, corpus, trials_path, tmp_path, monkeypatch
):
    score_trials, scores_path = evaluation.score_trials, tmp_path / "scores"

    def create_file_and_score(*arguments, **options):
        scores_path.write_text("notes")
        return score_trials(*arguments, **options)

    monkeypatch.setattr(evaluation, "score_trials", create_file_and_score)
    result = run_cli("evaluate", corpus, "--trials", trials_path, "--scores", scores_path)
    assert result.status == 1
    assert "a whovox scores file" in result.stderr
    assert scores_path.read_text() == "notes"
