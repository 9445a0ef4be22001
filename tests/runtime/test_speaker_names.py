"""Normalisation and validation of speaker names."""

import pytest

import whovox
from whovox.speaker_names import normalise_name


def test_model_treats_nfc_and_nfd_names_as_equal(model, demo_directory):
    model.enroll("Zoe\u0308", demo_directory / "Cori.opus")
    assert list(model.speakers)[-1] == "Zo\u00eb"
    model.forget("Zo\u00eb")
    assert len(model.speakers) == 3


@pytest.mark.parametrize(
    "name", ["Ada\xa0Lee", "\u202aAda Lee\u202c", "\ufeffAda L\u200dee \u200b"]
)
def test_normalise_name_removes_invisible_differences(name):
    assert normalise_name(name) == "Ada Lee"


@pytest.mark.parametrize("name", ["\u0639\u0644\u06cc\u200c\u0631\u0636\u0627", "👩\u200d🔬"])
def test_normalise_name_keeps_significant_joiners(name):
    assert normalise_name(name) == name


@pytest.mark.parametrize("name", ["", "  ", "a\0b", "\udcff", "x" * 256, "\u200b", "\u3164 \ufe0f"])
def test_enroll_rejects_invalid_name(model, demo_directory, name):
    with pytest.raises(whovox.SpeakerError):
        model.enroll(name, demo_directory / "Cori.opus")
