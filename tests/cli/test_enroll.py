"""`whovox enroll`, `speakers`, `rename` and `forget`."""

import shutil

import pytest

from whovox import Model


def test_enroll_speakers_and_forget_round_trip(run_cli, demo_directory, default_model_path):
    assert "Nobody" in run_cli("speakers").stderr
    assert run_cli("enroll", "Ann", demo_directory / "Linda.opus").stdout.startswith(
        "Enrolled Ann with "
    )
    run_cli("enroll", "Bob", demo_directory / "John.opus")
    entries = run_cli("speakers", "--json").records
    assert [entry["speaker"] for entry in entries] == ["Ann", "Bob"]
    assert all(8 < entry["seconds"] < 20 for entry in entries)

    assert run_cli("forget", "Ann", "--json").records == [{"forgotten": "Ann"}]
    assert list(Model.load(default_model_path).speakers) == ["Bob"]
    repeated_result = run_cli("forget", "Ann")
    assert repeated_result.status == 1
    assert "Ann" in repeated_result.stderr


def test_enroll_accumulates_unless_replacing(run_cli, demo_directory):
    args = ("enroll", "Ann", demo_directory / "Linda.opus", "--json")
    first, second, third = (run_cli(*args, *flags).records[0] for flags in ([], [], ["--replace"]))
    assert second["total_seconds"] == pytest.approx(2 * first["seconds"], abs=0.1)
    assert not second["someone_else"]
    assert third == first


def test_enroll_warns_about_similar_speaker(run_cli, enrolled_model_path, demo_directory):
    result = run_cli("enroll", "Jack", demo_directory / "John.opus", "--json")
    assert (result.status, result.records[0]["close_to"]) == (0, "John")
    assert "Jack sounds close to John" in result.stderr


@pytest.mark.parametrize(
    ("name", "stems"), [("Linda", ["John"]), ("New", ["Linda", "John"]), ("New", ["conversation"])]
)
def test_enroll_refuses_second_speaker_unless_forced(
    run_cli, enrolled_model_path, demo_directory, name, stems
):
    original_bytes = enrolled_model_path.read_bytes()
    args = ("enroll", name, *(demo_directory / f"{stem}.opus" for stem in stems), "--json")
    result = run_cli(*args)
    assert (result.status, result.stdout) == (1, "")
    assert f"{stems[-1]}.opus" in result.stderr
    assert "--force" in result.stderr
    assert enrolled_model_path.read_bytes() == original_bytes
    result = run_cli(*args, "--force")
    assert (result.status, result.records[0]["someone_else"]) == (0, True)
    assert "--replace" in result.stderr


def test_enroll_from_clusters_and_ranges(run_cli, demo_directory, clip_paths):
    path = demo_directory / "conversation.opus"
    assert run_cli("enroll", "Linda", path, "--cluster", 1).status == 0
    assert run_cli("enroll", "Cori", path, "--cluster", 3, "--speakers", 3).status == 0
    assert (
        run_cli("enroll", "John", path, "--range", "5.3-10.5", "--range", "0:16-0:21").status == 0
    )
    for name in ("Linda", "John", "Cori"):
        assert (
            run_cli("identify", demo_directory / f"{name}.opus", "--json").records[0]["speaker"]
            == name
        )
    result = run_cli("enroll", "Ann", path, "--cluster", 9)
    assert (result.status, "no cluster 9" in result.stderr) == (1, True)


@pytest.mark.parametrize(
    "args",
    [
        "a.wav --range 5",
        "a.wav --range 9-5",
        "a.wav b.wav --range 1-5",
        "--cluster 1",
        "a.wav --range 1-5 --cluster 1",
        "a.wav --speakers 2",
    ],
)
def test_enroll_rejects_invalid_selection(run_cli, args):
    assert run_cli("enroll", "Ann", *args.split()).status == 2


def test_enroll_advises_more_speech_only_when_short(run_cli, demo_directory):
    args = ("enroll", "John", demo_directory / "John.opus")
    assert "Enroll more" in run_cli(*args, "--range", "-3").stderr
    assert run_cli(*args, "--range", "3-").stderr == ""


def test_rename_changes_only_the_name(run_cli, enrolled_model_path):
    expected = list(Model.load(enrolled_model_path).speakers.values())
    records = run_cli("rename", "John", "Jack", "--json").records
    assert records == [{"renamed": "John", "speaker": "Jack"}]
    result = run_cli("rename", "Jack", "Cori")
    assert (result.status, "already enrolled" in result.stderr) == (1, True)
    speakers = Model.load(enrolled_model_path).speakers
    assert (list(speakers), list(speakers.values())) == (["Linda", "Jack", "Cori"], expected)


def test_enroll_rejects_silence_and_keeps_model(run_cli, enrolled_model_path, clip_paths):
    original_bytes = enrolled_model_path.read_bytes()
    result = run_cli("enroll", "John", clip_paths["silence"], "--replace")
    assert (result.status, result.stdout) == (1, "")
    assert "speech" in result.stderr
    assert enrolled_model_path.read_bytes() == original_bytes


@pytest.mark.parametrize("file", ["silence.wav", "missing.wav"])
def test_enroll_creates_no_model_on_failure(run_cli, clip_paths, default_model_path, file):
    assert run_cli("enroll", "Ann", clip_paths["silence"].with_name(file)).status == 1
    assert not default_model_path.exists()


def test_enroll_corpus_continues_after_errors(run_cli, tmp_path, demo_directory, clip_paths):
    corpus_path = tmp_path / "corpus"
    files = {
        "Ann": demo_directory / "Linda.opus",
        "Bob": demo_directory / "John.opus",
        "Mute": clip_paths["silence"],
    }
    for name, file in files.items():
        (corpus_path / name).mkdir(parents=True)
        shutil.copy(file, corpus_path / name)
    (corpus_path / "Ann" / "broken.wav").write_text("not audio")

    result = run_cli("enroll", "--from", corpus_path, "--json", "--model", tmp_path / "m.wvx")
    assert result.status == 1
    assert [report["speaker"] for report in result.records] == ["Ann", "Bob"]
    assert "broken.wav" in result.stderr
    assert "Mute" in result.stderr
    assert list(Model.load(tmp_path / "m.wvx").speakers) == ["Ann", "Bob"]


@pytest.mark.parametrize("use_corpus", [False, True])
def test_enroll_replace_keeps_speaker_with_unreadable_file(
    run_cli, enrolled_model_path, clip_paths, tmp_path, use_corpus
):
    original_bytes = enrolled_model_path.read_bytes()
    files = [clip_paths["Linda"], clip_paths["Cori"], tmp_path / "typo.wav"]
    (csv_path := tmp_path / "list.csv").write_text("".join(f"{file},John\n" for file in files))
    result = run_cli(
        "enroll", "--replace", *(["--from", csv_path] if use_corpus else ["John", *files])
    )
    assert (result.status, result.stdout) == (1, "")
    assert "nothing was changed for John" in result.stderr
    assert enrolled_model_path.read_bytes() == original_bytes


def test_enroll_counts_duplicate_file_once(run_cli, enrolled_model_path, clip_paths, tmp_path):
    (link := tmp_path / "link.wav").symlink_to(clip_paths["John"])
    [single_report] = run_cli("enroll", "John", clip_paths["John"], "--json").records
    [repeated_report] = run_cli(
        "enroll", "John", clip_paths["John"], clip_paths["John"], link, "--json"
    ).records
    assert repeated_report["seconds"] == single_report["seconds"]


def test_enroll_corpus_reports_omitted_files(run_cli, tmp_path, demo_directory):
    corpus_path = tmp_path / "corpus"
    for name in ("Ann/a.opus", "Ann/b.xyz", "Bob/rec", "\udcff/a.opus", "loose.opus"):
        (corpus_path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(demo_directory / "John.opus", corpus_path / name)
    result = run_cli("enroll", "--from", corpus_path, "--json")
    assert (result.status, [report["speaker"] for report in result.records]) == (1, ["Ann"])
    for text in ("b.xyz", "Bob has no audio files", "not valid text", "loose.opus"):
        assert text in result.stderr


def test_enroll_rejects_file_as_name(run_cli, clip_paths, default_model_path):
    for files in ([clip_paths["John"]], [clip_paths["John"], clip_paths["Linda"]]):
        result = run_cli("enroll", *files)
        assert (result.status, "give the NAME first" in result.stderr) == (2, True)
    assert not default_model_path.exists()


def test_forget_reports_normalised_name(run_cli, enrolled_model_path):
    assert run_cli("forget", " John\u200b", "--json").records == [{"forgotten": "John"}]


def test_enroll_rejects_unwritable_model_before_recording(run_cli, clip_paths):
    result = run_cli("enroll", "Ann", "--model", clip_paths["John"] / "model.wvx")
    assert (result.status, "John.wav is not a directory" in result.stderr) == (1, True)


def test_enroll_rejects_invalid_name_or_base_before_recording(run_cli):
    assert "name" in run_cli("enroll", " ").stderr
    assert "missing.wvx" in run_cli("enroll", "Ann", "--base", "missing.wvx").stderr
