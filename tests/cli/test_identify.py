"""`whovox identify` and `verify`."""

import os
import shutil
import subprocess

import numpy as np
import pytest
import soundfile
from scipy import signal

from whovox.audio import read_audio

NAMES = ["Linda", "John", "Cori"]

pytestmark = pytest.mark.usefixtures("enrolled_model_path")


def test_identify_reports_speaker_and_scores_in_file_order(run_cli, clip_paths):
    result = run_cli("identify", "--json", *(clip_paths[name] for name in NAMES))
    assert (result.status, result.stderr) == (0, "")
    for name, record in zip(NAMES, result.records, strict=True):
        scores = record.pop("scores")
        assert record == {"file": str(clip_paths[name]), "speaker": name}
        assert set(scores) == set(NAMES)
        assert max(scores, key=scores.get) == name


def test_identify_succeeds_on_impostor_and_silence(run_cli, clip_paths):
    run_cli("forget", "John")
    result = run_cli("identify", "--json", clip_paths["John"], clip_paths["silence"])
    impostor, silence = result.records
    assert result.status == 0
    assert (impostor["speaker"], len(impostor["scores"])) == (None, 2)
    assert (silence["speaker"], silence["scores"]) == (None, {})
    assert (impostor["reason"], silence["reason"]) == ("below_threshold", "insufficient_speech")
    impostor, silence = run_cli(
        "identify", clip_paths["John"], clip_paths["silence"]
    ).stdout.splitlines()
    assert ": (unknown)  score below the threshold; nearest: " in impostor
    assert silence.endswith(": (no speech)")


def test_identify_rejects_model_without_speakers(run_cli, clip_paths):
    for name in NAMES:
        run_cli("forget", name)
    result = run_cli("identify", "--json", clip_paths["John"])
    assert (result.status, result.stdout) == (1, "")
    assert "nobody is enrolled" in result.stderr


def test_threshold_option_overrides_default(run_cli, clip_paths):
    assert (
        run_cli("identify", "--json", "--threshold", 99, clip_paths["John"]).records[0]["speaker"]
        is None
    )
    assert not run_cli("verify", "John", clip_paths["John"], "--threshold", 99).stdout.startswith(
        "accepted"
    )


def test_identify_reports_unreadable_file_in_order(run_cli, clip_paths, tmp_path):
    result = run_cli(
        "identify", "--json", clip_paths["John"], tmp_path / "gone.wav", clip_paths["Cori"]
    )
    assert result.status == 1
    assert [record["speaker"] for record in result.records] == ["John", None, "Cori"]
    assert "No such file" in result.records[1]["error"]
    assert "gone.wav" in result.stderr


def test_identify_accepts_non_utf8_file_name(run_cli, clip_paths, tmp_path):
    path = shutil.copy(clip_paths["John"], tmp_path / os.fsdecode(b"caf\xe9 1.wav"))
    assert run_cli("identify", "--json", path).records[0]["file"] == str(path)
    assert ": John" in run_cli("identify", path).stdout
    assert run_cli("identify", "--rttm", path).stdout.split()[1] == "caf%E9%201"


def test_channel_option_selects_channel(run_cli, clip_paths, tmp_path):
    channels = [soundfile.read(clip_paths[name], 64000)[0] for name in ("John", "Cori")]
    soundfile.write(call_path := tmp_path / "call.wav", np.stack(channels, axis=1), 16000)
    records = [
        run_cli("identify", "--json", "--channel", channel, call_path).records[0]
        for channel in (1, 2)
    ]
    assert [record["speaker"] for record in records] == ["John", "Cori"]


def test_commands_warn_about_unknown_narrowband_speech(run_cli, spawn_cli, clip_paths, tmp_path):
    narrowband_samples = signal.resample_poly(
        soundfile.read(clip_paths["John"])[0], 1, 2, window=("kaiser", 12)
    )
    soundfile.write(call_path := tmp_path / "call.wav", narrowband_samples, 8000)
    assert "4 kHz" in run_cli("identify", "--threshold", 99, call_path).stderr
    assert "4 kHz" in run_cli("identify", "--timeline", "--threshold", 99, call_path).stderr
    assert "4 kHz" in run_cli("verify", "Cori", call_path).stderr
    assert "in a separate model" in run_cli("verify", "Cori", call_path).stderr
    assert run_cli("identify", "--threshold", 99, clip_paths["John"]).stderr == ""
    _, stderr = spawn_cli("listen", "-", "--threshold", 99).communicate(
        read_audio(call_path).tobytes() * 2
    )
    assert stderr.count(b"4 kHz") == 1


def test_identify_reports_unknown_for_every_format(run_cli, shared_directory):
    paths = [path for path in (shared_directory / "formats").iterdir() if path.suffix != ".md"]
    result = run_cli("identify", "--json", *paths)
    assert result.status == 0
    assert [record["speaker"] for record in result.records] == [None] * len(paths)


def test_timeline_overlaps_reference_turns(run_cli, demo_directory, reference_turns):
    turns = run_cli(
        "identify", "--timeline", "--json", demo_directory / "conversation.opus"
    ).records
    for start, end, name in reference_turns:
        overlap = dict.fromkeys([*NAMES, None], 0)
        for turn in turns:
            overlap[turn["speaker"]] += max(min(end, turn["end"]) - max(start, turn["start"]), 0)
        assert overlap[name] > (end - start) / 2


def test_rttm_matches_timeline(run_cli, demo_directory):
    args = ("identify", demo_directory / "conversation.opus")
    turns = run_cli(*args, "--timeline", "--json").records
    assert len(turns) >= 6
    assert [line.split() for line in run_cli(*args, "--rttm").stdout.splitlines()] == [
        [
            *("SPEAKER", "conversation", "1", f"{turn['start']:.2f}"),
            *(f"{turn['end'] - turn['start']:.2f}", "<NA>", "<NA>"),
            *(turn["speaker"] or "<NA>", "<NA>", "<NA>"),
        ]
        for turn in turns
    ]


def test_verify_accepts_only_target_and_exits_with_0(run_cli, clip_paths):
    results = [
        run_cli("verify", "John", clip_paths[name], "--json")
        for name in ("John", "Cori", "silence")
    ]
    target, impostor, silence = (result.records[0] for result in results)
    assert [result.status for result in results] == [0, 0, 0]
    assert (target["accepted"], impostor["accepted"]) == (True, False)
    assert target["score"] > impostor["score"]
    assert silence == {"accepted": False, "score": None, "reason": "insufficient_speech"}


def test_verify_rejects_name_that_is_not_enrolled(run_cli, clip_paths):
    result = run_cli("verify", "Ann", clip_paths["John"])
    assert (result.status, result.stdout) == (1, "")
    assert "Ann" in result.stderr


def test_unknown_results_report_tied_scores(run_cli, demo_directory, clip_paths):
    run_cli("enroll", "Twin", demo_directory / "John.opus")
    for command in (["identify"], ["identify", "--timeline"], ["verify", "John"]):
        args = (*command, clip_paths["John"], "--threshold", -100)
        assert {record["reason"] for record in run_cli(*args, "--json").records} == {"ambiguous"}
        assert "too close to a second speaker" in run_cli(*args).stdout


def test_verify_reports_reason_only_on_rejection(run_cli, clip_paths):
    assert list(run_cli("verify", "John", clip_paths["John"], "--json").records[0]) == [
        "accepted",
        "score",
    ]
    for threshold, reason, description in (
        (99, "below_threshold", "score below the threshold"),
        (-100, "other_speaker", "another enrolled speaker scores higher"),
    ):
        args = ("verify", "John", clip_paths["Cori"], "--threshold", threshold)
        assert run_cli(*args, "--json").records[0]["reason"] == reason
        assert run_cli(*args).stdout.endswith(f"): {description}\n")


def test_timeline_omits_reason_for_named_turns(run_cli, clip_paths):
    turns = run_cli("identify", "--timeline", "--json", clip_paths["John"]).records
    assert {tuple(turn) for turn in turns} == {("file", "start", "end", "speaker")}


def test_rttm_distinguishes_files_with_one_stem(run_cli, clip_paths, tmp_path):
    paths = [tmp_path / directory / "meeting.wav" for directory in "ab"]
    for path, name in zip(paths, ("John", "Cori"), strict=True):
        path.parent.mkdir()
        shutil.copy(clip_paths[name], path)
    output = run_cli("identify", "--rttm", *paths, clip_paths["Linda"]).stdout
    assert {(row[1], row[7]) for row in map(str.split, output.splitlines())} == {
        ("a_meeting", "John"),
        ("b_meeting", "Cori"),
        ("Linda", "Linda"),
    }
    assert run_cli("identify", "--rttm", *paths, clip_paths["Linda"], paths[0]).stdout == output


def test_rttm_is_utf8_in_any_locale(run_cli, spawn_cli, demo_directory, clip_paths):
    run_cli("forget", "John")
    run_cli("enroll", "Zoë李", demo_directory / "John.opus")
    process = spawn_cli(
        "identify", "--rttm", clip_paths["John"], env={"PYTHONIOENCODING": "cp1252"}
    )
    assert process.communicate()[0].split()[7] == b"Zo\xc3\xab\xe6\x9d\x8e"


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")
@pytest.mark.parametrize(("track", "name"), [(1, "John"), (2, "Cori")])
def test_track_option_selects_audio_track(run_cli, demo_directory, tmp_path, track, name):
    path = tmp_path / "tracks.mka"
    inputs = ("-i", demo_directory / "John.opus", "-i", demo_directory / "Cori.opus")
    subprocess.run(["ffmpeg", *inputs, "-map", "0", "-map", "1", "-c", "copy", path], check=True)
    options = ("--track", track, "--json")
    for command in (["identify"], ["identify", "--timeline"]):
        assert {record["speaker"] for record in run_cli(*command, path, *options).records} == {name}
    assert run_cli("verify", name, path, *options).records[0]["accepted"]
    assert run_cli("enroll", "Copy", path, *options).records[0]["close_to"] == name
    (csv_path := tmp_path / "list.csv").write_text(f"{path},Copy\n")
    assert (
        run_cli("enroll", "--from", csv_path, "--replace", *options).records[0]["close_to"] == name
    )
    assert run_cli("identify", path, "--track", 3).status == 1
    (kaldi_directory := tmp_path / "kaldi").mkdir()
    (kaldi_directory / "wav.scp").write_text(f"recording {path}\n")
    (kaldi_directory / "segments").write_text("utterance recording 0.5 12\n")
    (kaldi_directory / "utt2spk").write_text("utterance Copy\n")
    assert run_cli("enroll", "--from", kaldi_directory, *options).records[0]["close_to"] == name
