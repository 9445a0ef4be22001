"""The HTML report: its content, its lack of external resources, and its escaping of names."""

import base64
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest

from whovox import Base, WhovoxError
from whovox_trainer.data.corpus import read_corpus
from whovox_trainer.evaluation import GaHistory, GmmUbmEvaluation, Report, evaluate

MARKUP_NAMES = [
    "<script>alert(1)</script>",
    '"><img src=x>',
    "$\\frac{",
    "{{ 7 * 7 }}",
    "李 & שרה",
    "total",
]
FIGURE_TITLES = [
    "DET curve",
    "Score distributions",
    "Error by clip duration",
    "Error by enrolment duration",
]
GA_VALIDATION = {
    "error_with_ga": 0.125,
    "error_without_ga": 0.25,
    "is_seed": False,
    "speaker_count": 1234,
}
# The parts of a report from the first release that identify it.
RELEASED_REPORT = """<!doctype html>
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src">
<h1><bdi>whovox evaluation</bdi></h1>
<p class="quiet">Base 0123abcd: 16 features in 9,000 bytes.</p>
"""


class ParsedPage(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts, self.images = set(), [], {}
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        if tag == "img":
            self.images[dict(attrs)["alt"]] = dict(attrs)["src"]

    def handle_data(self, data):
        self.texts.append(data)


@pytest.fixture
def report_path(tmp_path):
    return tmp_path / "report.html"


@pytest.fixture
def held_out_recordings(corpus):
    return [recording for recording in read_corpus(corpus) if recording.speaker.endswith("16000")]


def render_texts(base, notes, path):
    """Return the texts of a report without figures, on a copy of `base` that has `notes`."""
    Report(path).write(GmmUbmEvaluation(Base(base.parameters, notes), 9, {}, {}, [], []))
    return [text.strip() for text in ParsedPage(path).texts if text.strip()]


def test_report_is_self_contained_and_escapes_names(corpus, protocol, tmp_path, report_path):
    new_names = dict(zip(sorted(corpus.iterdir()), MARKUP_NAMES, strict=False))
    recordings = [
        replace(recording, speaker=new_names.get(corpus / recording.speaker, recording.speaker))
        for recording in read_corpus(corpus)
    ]
    recordings.append(replace(recordings[0], path=tmp_path / "<b>\udcff.wav", speaker="<i>"))
    result = evaluate(recordings, protocol=protocol)
    Report(report_path).write(result, "</title><u>")

    page = ParsedPage(report_path)
    assert {*MARKUP_NAMES, "<i>", "</title><u>"} <= set(page.texts)
    assert not page.tags & {"script", "link", "a", "iframe", "b", "i", "u"}
    assert list(page.images) == FIGURE_TITLES
    for source in page.images.values():
        svg = base64.b64decode(source.removeprefix("data:image/svg+xml;base64,"), validate=True)
        assert ElementTree.fromstring(svg).tag.endswith("svg")
    error = result.conditions["other_session"].identification_error.value
    assert any(text.startswith(f"{100 * error:.1f}% (") for text in page.texts)


def test_report_shows_ubm_names_as_text_only(evaluation, report_path):
    names = ["_hidden.wvs", "背景/" + "long " * 40, "<b>\u202e"]
    conditions = {
        "other_session": dict.fromkeys(names, evaluation.conditions["other_session"].detection)
    }
    Report(report_path).write(GmmUbmEvaluation(evaluation.base, 9, conditions, {}, [], []))
    page = ParsedPage(report_path)
    assert [page.texts.count(name) for name in names] == [2, 2, 2]  # In the table and the legend.
    (source,) = page.images.values()
    assert b"long" not in base64.b64decode(source.partition(",")[2])


@pytest.mark.parametrize("has_history", [True, False])
def test_write_training_plots_ga_history(evaluation, held_out_recordings, report_path, has_history):
    fitness_by_run = list(np.random.default_rng(0).random((2, 3, 4)))
    history = GaHistory(fitness_by_run, {"c01": 200.0, "E": 90.5}) if has_history else None
    result = Report(report_path).write_training(evaluation.base, held_out_recordings, history)
    assert result.speaker_count == 3
    ga_titles = ["GA fitness by generation", "Feature ranking"] if has_history else []
    assert list(ParsedPage(report_path).images) == FIGURE_TITLES + ga_titles


def test_write_training_attributes_single_session_to_held_out_speakers(
    evaluation, held_out_recordings, report_path
):
    recordings = [replace(recording, session="") for recording in held_out_recordings]
    Report(report_path).write_training(evaluation.base, recordings)
    text = " ".join(ParsedPage(report_path).texts)
    assert "No held-out speaker has two sessions" in text
    assert "With only 3 held-out speakers" in text
    assert "no speaker has two" not in text


@pytest.mark.parametrize(
    ("name", "message"), [("no/r.html", "cannot be written"), ("model.wvx", "end it with .html")]
)
def test_report_rejects_invalid_path_on_creation(tmp_path, name, message):
    with pytest.raises(WhovoxError, match=message):
        Report(tmp_path / name)


def test_report_replaces_released_and_current_reports_only(evaluation, report_path):
    report_path.write_text(RELEASED_REPORT)
    for _ in range(2):
        assert "whovox evaluation" in render_texts(evaluation.base, {}, report_path)
    report_path.write_text('<!doctype html>\n<meta name="generator" content="other">')
    with pytest.raises(WhovoxError, match="a whovox report"):
        Report(report_path)


@pytest.mark.parametrize("is_seed", [False, True])
def test_report_shows_ga_validation(evaluation, report_path, is_seed):
    notes = {"ga_validation": GA_VALIDATION | {"is_seed": is_seed}}
    text = "|".join(render_texts(evaluation.base, notes, report_path))
    assert "GA's weights|12.5%|Error without them|25.0%|Held-out speakers|1,234" in text
    assert ("returned its seed individual" in text) == is_seed
    assert "GA" not in "|".join(render_texts(evaluation.base, {}, report_path))


@pytest.mark.parametrize(
    "note",
    [None, "text", [1], {}]
    + [
        GA_VALIDATION | {key: value}
        for key in GA_VALIDATION
        for value in (None, "<b>", float("nan"), -1, [])
    ],
)
def test_report_flags_malformed_ga_validation(evaluation, report_path, note):
    texts = render_texts(evaluation.base, {"ga_validation": note, "bytes": "many"}, report_path)
    assert "The base's ga_validation note is malformed." in texts
