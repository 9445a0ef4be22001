"""`whovox reproduce feature-selection`, with a minimal protocol."""

import csv
import sys

import pytest

from whovox_trainer.genetic_algorithm import GaConfig
from whovox_trainer.reproduce.feature_selection import protocol
from whovox_trainer.reproduce.feature_selection.tables import TABLE_COLUMNS

image = pytest.importorskip("matplotlib.image")

MINIMAL_PROTOCOL = protocol.Protocol(
    group_size=4,
    search_group_count=2,
    test_group_count=3,
    ga_config=GaConfig(population=4, generations=2),
    subset_sizes=(38, 10, 5),
    future_work_subset_sizes=(5,),
)


@pytest.fixture(autouse=True)
def minimal_quick_protocol(monkeypatch):
    monkeypatch.setattr(protocol, "QUICK_PROTOCOL", MINIMAL_PROTOCOL)


@pytest.fixture
def corpus(shared_directory, tmp_path):
    """Six speakers with enough speech, and one with a single utterance."""
    directory, source = tmp_path / "corpus", shared_directory / "speech" / "train"
    directory.mkdir()
    for speaker in sorted((source / "librispeech").iterdir())[:6]:
        (directory / speaker.name).symlink_to(speaker)
    (directory / "brief").symlink_to(min((source / "librispeech-short").iterdir()))
    return directory


def read_rows(path):
    with path.open() as file:
        return list(csv.DictReader(file))


@pytest.mark.slow
def test_feature_selection_writes_same_files_for_any_thread_count(
    run_cli, corpus, tmp_path, monkeypatch
):
    command = "reproduce", "feature-selection", corpus, "--quick", "-o"
    output_directory, second_directory = tmp_path / "new" / "out", tmp_path / "again"
    result = run_cli(*command, output_directory, "--threads", 1)
    assert result.status == 0, result.stderr
    assert "on 6 speakers" in result.stdout
    plotted_tables = {"table2", "table3", "table4", "table5", "controls", "future"}
    assert {path.stem for path in output_directory.glob("*.csv")} == plotted_tables | {
        "systems",
        "groups",
    }
    assert {path.stem for path in output_directory.glob("*.png")} == plotted_tables | {
        "figure1",
        "figure2",
    }
    assert all(image.imread(path).std() > 0.05 for path in output_directory.glob("*.png"))
    headers = {path.stem: tuple(read_rows(path)[0]) for path in output_directory.glob("*.csv")}
    assert headers == TABLE_COLUMNS  # Otherwise a second run would reject these files.

    table5 = {
        (row["system"], row["k"], row["enrolled"]): row
        for row in read_rows(output_directory / "table5.csv")
    }
    assert len(table5) == 2 * 3 * 4
    assert float(table5["weighted", "10", "5"]["published"]) == 7.04
    assert float(table5["unweighted", "38", "5"]["error"]) < 25  # Chance is 75%.
    for row in [
        *table5.values(),
        *read_rows(output_directory / "controls.csv"),
        *read_rows(output_directory / "future.csv"),
    ]:
        assert float(row["low"]) <= float(row["error"]) <= float(row["high"])
        if baseline := table5.get((row["against"], row["k"], row["enrolled"])):
            change = float(row["error"]) - float(baseline["error"])
            assert float(row["change"]) == pytest.approx(change, abs=0.002)
        if row["k"] == "38" and row["system"] in {"random K", "first K", "Fisher ratio"}:
            assert float(row["change"]) == 0

    ranked_features = [
        row["feature"]
        for row in read_rows(output_directory / "table4.csv")
        if row["series"] == "2U+3U"
    ]
    weights = {row["feature"]: row["weight"] for row in read_rows(output_directory / "table3.csv")}
    [system_row] = [
        row
        for row in read_rows(output_directory / "systems.csv")
        if (row["system"], row["k"]) == ("weighted", "10")
    ]
    selected_weights = {
        name: system_row[name] for name in ranked_features if float(system_row[name])
    }
    assert selected_weights == {name: weights[name] for name in ranked_features[:10]}

    monkeypatch.setenv("WHOVOX_CACHE", str(tmp_path / "another cache"))
    [record] = run_cli(*command, second_directory, "--threads", 3, "--json").records
    assert (record["speakers"], len(record["table2"]), len(record["files"])) == (6, 8, 16)
    assert all(
        path.read_bytes() == (second_directory / path.name).read_bytes()
        for path in output_directory.iterdir()
    )


def test_feature_selection_rejects_too_few_speakers(run_cli, demo_directory, tmp_path):
    (tmp_path / "few.csv").write_text(f"path,speaker\n{demo_directory / 'John.opus'},John\n")
    result = run_cli("reproduce", "feature-selection", tmp_path / "few.csv", "-o", tmp_path / "out")
    assert result.status == 1
    assert "needs 20 speakers with 89 s of audio in one session, and found 0" in result.stderr


def test_feature_selection_rejects_unwritable_directory_before_work(run_cli, tmp_path):
    (tmp_path / "file").touch()
    result = run_cli("reproduce", "feature-selection", tmp_path / "unread", "-o", tmp_path / "file")
    assert result.status == 1
    assert f"cannot be written: {tmp_path / 'file'} is not a" in result.stderr


def test_scheduler_option_reports_missing_extra(run_cli, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    monkeypatch.delitem(sys.modules, "whovox_trainer.dask_backend", raising=False)
    monkeypatch.delattr("whovox_trainer.dask_backend", raising=False)
    result = run_cli("reproduce", "feature-selection", tmp_path, "-o", tmp_path, "--scheduler", "x")
    assert result.status == 1
    assert "[cluster]" in result.stderr
