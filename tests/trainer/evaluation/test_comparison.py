"""Several bases on the same trials."""

import pytest

from whovox_trainer.evaluation import compare_on_corpus, evaluate, speaker_trials
from whovox_trainer.evaluation.report.tables import build_tables
from whovox_trainer.workers import Workers

BASES = {"first": "robust", "second": "compact"}


def test_compare_on_corpus_equals_separate_evaluations(corpus, protocol, evaluation):
    comparison = compare_on_corpus(corpus, BASES, protocol)
    separate = {"first": evaluation, "second": evaluate(corpus, "compact", protocol)}
    assert comparison.describe()["bases"] == {
        name: result.describe() for name, result in separate.items()
    }
    accuracy_table, open_set_table = build_tables(comparison)
    assert accuracy_table.rows[0] == open_set_table.rows[0] == ["Base", "first", "second"]
    assert [row[1:] for row in accuracy_table.rows if "Equal error rate" in row[0]] == [
        [str(result.conditions[name].detection.eer) for result in separate.values()]
        for name in evaluation.conditions
    ]


@pytest.mark.parametrize("rejecting_index", [0, 1])
def test_compare_on_corpus_omits_speaker_that_one_base_rejects(
    corpus, protocol, monkeypatch, rejecting_index
):
    build_trials, trials_by_base = speaker_trials._build_speaker_trials, []

    def build_and_reject_trials(name, *arguments):
        trials = build_trials(name, *arguments)
        if name == "John16000":
            if len(trials_by_base) == rejecting_index:
                trials.exclusion_reason = "too little speech"
            trials_by_base.append(trials)
        return trials

    monkeypatch.setattr(speaker_trials, "_build_speaker_trials", build_and_reject_trials)
    with Workers(1) as workers:
        comparison = compare_on_corpus(corpus, BASES, protocol, workers=workers)
    for result in comparison.results.values():
        assert (result.speaker_count, list(result.exclusions)) == (8, ["John16000"])
    assert comparison.notes.count("Speakers excluded for too little speech: 1.") == 1
