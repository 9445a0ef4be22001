"""No command's output replaces a file of another kind, and no repeated option loses a value."""

import numpy as np
import pytest

EVALUATE = ("evaluate", "missing", "--trials", "missing.txt")


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        ((*EVALUATE, "--scores", "model.wvx"), "model.wvx"),
        ((*EVALUATE, "-o", "index.html"), "index.html"),
        (("sketch", "fit", "missing.wvs", "-k", 2, "-o", "package.json"), "package.json"),
        (("profile", "--base", "compact", "--plot", "photo.png"), "photo.png"),
        (("export", "--base", "compact", "--format", "blob", "-o", "model.wvx"), "model.wvx"),
        (("export", "--base", "compact", "-o", "."), ".whovox-export"),
        (("reproduce", "feature-selection", "missing", "-o", "."), "groups.csv"),
        (("reproduce", "feature-selection", "missing", "-o", "."), "figure1.png"),
        (("reproduce", "compressive-gmm", "--corpus", "missing", "-o", "."), "figure6.csv"),
    ],
)
def test_command_rejects_unrelated_file_before_work(
    run_cli, enrolled_model_source, tmp_path, arguments, name
):
    (path := tmp_path / name).write_bytes(enrolled_model_source.read_bytes())
    result = run_cli(*arguments)
    assert (result.status, result.stdout) == (1, "")
    assert f"{name} exists and is not" in result.stderr
    assert path.read_bytes() == enrolled_model_source.read_bytes()
    assert list(tmp_path.iterdir()) == [path]


def test_sketch_fit_replaces_earlier_mixture(run_cli, tmp_path):
    np.save("points.npy", np.random.default_rng(0).normal(size=(500, 2)))
    assert run_cli("sketch", "add", "points.wvs", "points.npy", "--threads", 1).status == 0
    for component_count in (1, 2):
        arguments = ("sketch", "fit", "points.wvs", "-k", component_count, "-o", "mixture.json")
        (record,) = run_cli(*arguments, "--json").records
        assert str(record["weights"]) in (tmp_path / "mixture.json").read_text()


@pytest.mark.parametrize(
    "arguments",
    [
        ("sketch", "add", "new.wvs", "--like", "a.wvs", "--like=b.wvs"),
        ("sketch", "merge", "a.wvs", "-o", "b.wvs", "--output", "c.wvs"),
        ("sketch", "fit", "a.wvs", "-k", 2, "-k3"),
        ("reproduce", "compressive-gmm", "-o", "out", "--corpus", "a", "--corpus", "b"),
        ("reproduce", "feature-selection", "a", "-o", "out", "--seed", 1, "--seed", 2),
    ],
)
def test_command_rejects_repeated_single_value_option(run_cli, arguments):
    result = run_cli(*arguments)
    assert result.status == 2
    assert "takes one value and was given 2 times" in result.stderr


def test_command_accepts_repeated_flag(run_cli):
    result = run_cli("sketch", "fit", "a.wvs", "-k", 2, "--json", "--json")
    assert "no sketch" in result.stderr
