"""`whovox diarize`."""

import pytest

from whovox_cli.ui import progress

SRT = "1\n00:00:01,000 --> 00:00:04,000\nMorning.\n\n2\n00:00:06,000 --> 00:00:10,000\nHello.\n"


@pytest.fixture
def audio_path(demo_directory):
    return demo_directory / "conversation.opus"


def test_diarize_needs_and_creates_no_model(run_cli, audio_path, default_model_path):
    result = run_cli("diarize", audio_path, "--json")
    assert (result.status, result.stderr) == (0, "")
    assert {tuple(record) for record in result.records} == {
        ("file", "start", "end", "cluster", "speaker", "score")
    }
    assert {(record["cluster"], record["speaker"]) for record in result.records} == {
        (cluster, None) for cluster in (1, 2, 3)
    }
    assert not default_model_path.parent.exists()
    result = run_cli("diarize", audio_path, "--base", "compact", "--speakers", 2)
    assert {line.split("  ")[1] for line in result.stdout.splitlines()} == {
        "(speaker 1)",
        "(speaker 2)",
    }


def test_diarize_rttm_labels_each_unknown_speaker(run_cli, enrolled_model_path, audio_path):
    run_cli("forget", "Linda")
    run_cli("forget", "Cori")
    rows = list(map(str.split, run_cli("diarize", audio_path, "--rttm").stdout.splitlines()))
    assert {(row[1], len(row)) for row in rows} == {("conversation", 10)}
    assert list(dict.fromkeys(row[7] for row in rows)) == ["<speaker_1>", "John", "<speaker_3>"]


def test_diarize_rejects_other_base_than_the_model_has(run_cli, enrolled_model_path, audio_path):
    result = run_cli("diarize", audio_path, "--base", "selected")
    assert (result.status, "another base" in result.stderr) == (1, True)


def test_diarize_continues_after_unreadable_file(run_cli, clip_paths):
    result = run_cli("diarize", "gone.wav", clip_paths["silence"], clip_paths["John"], "--json")
    assert (result.status, "no speech" in result.stderr) == (1, True)
    assert ["error" in record for record in result.records] == [True, False]


def test_diarize_writes_transcript_without_replacing_other_files(
    run_cli, enrolled_model_path, audio_path, tmp_path
):
    for name in ("in.srt", "other.srt"):
        (tmp_path / name).write_text(SRT)
    args = ("diarize", audio_path, "--transcript", tmp_path / "in.srt")
    expected = SRT.replace("Morning", "Linda: Morning").replace("Hello", "John: Hello")
    assert run_cli(*args).stdout == expected
    for _ in range(2):
        assert run_cli(*args, "-o", tmp_path / "out.srt", "--json").records[0]["speaker"] == "Linda"
        assert (tmp_path / "out.srt").read_text() == expected
    for name in ("in.srt", "other.srt"):
        assert run_cli(*args, "-o", tmp_path / name).status == 1
        assert (tmp_path / name).read_text() == SRT


def test_diarize_warns_about_transcript_of_other_recording(run_cli, clip_paths, tmp_path):
    (path := tmp_path / "in.srt").write_text(SRT)
    assert (
        "no speech is near"
        in run_cli("diarize", clip_paths["silence"], "--transcript", path).stderr
    )


@pytest.mark.requires_module("matplotlib")
def test_diarize_plots_names_as_text(
    run_cli, enrolled_model_path, audio_path, clip_paths, tmp_path
):
    run_cli("rename", "John", "$\\x$ <b>")
    run_cli("forget", "Cori")
    path = tmp_path / "turns.svg"
    assert run_cli("diarize", audio_path, clip_paths["silence"], "--plot", path).status == 0
    for text in ("Linda", "$\\x$ &lt;b&gt;", "(speaker 3)"):
        assert text in path.read_text()


def test_diarize_reports_progress_of_long_job(run_cli, audio_path, monkeypatch):
    monkeypatch.setattr(progress, "_LINE_INTERVAL_SECONDS", 0)
    stderr = run_cli("diarize", audio_path).stderr
    assert f"Reading {audio_path}: 100 of 100" in stderr
    assert f"Clustering {audio_path}: 100 of 100" in stderr


@pytest.mark.parametrize(
    "args",
    [
        "--rttm --json",
        "--speakers 0",
        "-o out.srt",
        "--transcript in.srt --json",
        "--transcript in.srt -o out.vtt",
        "b.wav --transcript in.srt",
        "--plot turns.bmp",
    ],
)
def test_diarize_rejects_conflicting_options(run_cli, args):
    assert run_cli("diarize", "a.wav", *args.split()).status == 2
