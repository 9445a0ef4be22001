"""`whovox export`."""

import stat

import pytest

from whovox import Model


def list_paths(directory):
    return {path.relative_to(directory) for path in directory.rglob("*")}


def test_export_writes_private_blob(run_cli, enrolled_model_path, tmp_path):
    blob_path = tmp_path / "a/model.bin"
    result = run_cli("export", "--format", "blob", "-o", blob_path, "--json")
    assert blob_path.read_bytes() == Model.load().enrolled_set.to_bytes(as_blob=True)
    assert stat.S_IMODE(blob_path.stat().st_mode) == 0o600
    assert result.records[0]["model_bytes"] == blob_path.stat().st_size
    assert run_cli("export", "--format", "blob", "-o", blob_path).status == 0
    assert list(blob_path.parent.iterdir()) == [blob_path]


def test_export_blob_replaces_only_blob(run_cli, enrolled_model_path, tmp_path):
    (notes_path := tmp_path / "notes.txt").write_text("user notes")
    for path in (enrolled_model_path, notes_path):
        original_bytes = path.read_bytes()
        result = run_cli("export", "--format", "blob", "-o", path)
        assert (result.status, path.read_bytes()) == (1, original_bytes)
        assert str(path) in result.stderr
    assert run_cli("export", "--format", "blob", "-o", tmp_path).status == 1


@pytest.mark.parametrize("export_format", ["c", "arduino"])
def test_export_updates_model_and_keeps_other_files(
    run_cli, enrolled_model_path, tmp_path, export_format
):
    directory = tmp_path / "whovox"
    assert run_cli("export", "--format", export_format, "-o", directory).status == 0
    (directory / "user.c").write_text("user code")
    original_text = (source_path := directory / "src/whovox_model.c").read_text()
    run_cli("forget", "Cori")
    assert run_cli("export", "--format", export_format, "-o", directory).status == 0
    assert len(source_path.read_text()) < len(original_text)
    assert stat.S_IMODE(source_path.stat().st_mode) == 0o600
    assert (directory / "user.c").read_text() == "user code"


def test_export_writes_nothing_if_one_file_is_modified(run_cli, enrolled_model_path, tmp_path):
    run_cli("export", "-o", directory := tmp_path / "whovox")
    (directory / "examples/listen.c").write_text("user code")
    original_contents = {path: path.read_bytes() for path in directory.rglob("*.*")}
    run_cli("forget", "Cori")
    result = run_cli("export", "-o", directory)
    assert (result.status, "listen.c" in result.stderr) == (1, True)
    assert {path: path.read_bytes() for path in directory.rglob("*.*")} == original_contents


def test_export_removes_files_of_previous_format(run_cli, tmp_path):
    for export_format, name in (("arduino", "reused"), ("c", "reused"), ("c", "new")):
        args = ("--base", "compact", "--format", export_format, "-o", tmp_path / name)
        assert run_cli("export", *args).status == 0
    assert list_paths(tmp_path / "reused") == list_paths(tmp_path / "new")


def test_export_does_not_overwrite_user_project(run_cli, enrolled_model_path, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text("project(firmware)")
    assert run_cli("export", "-o", tmp_path).status == 1
    assert run_cli("export", "-o", tmp_path / "CMakeLists.txt").status == 1
    assert (tmp_path / "CMakeLists.txt").read_text() == "project(firmware)"
    assert not (tmp_path / "src").exists()


def test_export_sets_capacity_for_base_without_speakers(run_cli, tmp_path):
    assert run_cli("export", "--base", "compact", "--max-speakers", 9, "-o", tmp_path).status == 0
    assert "#define WHOVOX_MAX_SPEAKERS 9 " in (tmp_path / "include/whovox.h").read_text()


def test_export_rejects_capacity_below_speaker_count(run_cli, enrolled_model_path, tmp_path):
    result = run_cli("export", "--max-speakers", 2, "-o", tmp_path / "whovox")
    assert (result.status, "3 speakers" in result.stderr) == (1, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "--output"),
        ("-o a --format rust", "rust"),
        ("-o a --base compact -m b", "cannot be combined"),
        ("-o a --format blob --max-speakers 2", "only to a library"),
    ],
)
def test_export_reports_usage_error(run_cli, arguments, message):
    result = run_cli("export", *arguments.split())
    assert result.status == 2
    assert message in result.stderr
