"""The refusal of an enrolment that has more than one speaker."""

import copy
import re

import numpy as np
import pytest

from whovox import Enrolment, SpeakerMismatchError
from whovox.audio import read_audio
from whovox.time_ranges import parse_time_range


def test_enroll_names_the_file_of_another_speaker(model, demo_directory, turn_clips):
    original_set = model.enrolled_set
    recordings = [demo_directory / "John.opus", turn_clips["Cori"][0], *turn_clips["John"]]
    with pytest.raises(
        SpeakerMismatchError, match=r"in recording 2 is not the one in .*John\.opus"
    ):
        model.enroll("New", *recordings, rate=16000)
    assert model.enrolled_set is original_set
    assert model.enroll("New", *recordings, rate=16000, force=True).someone_else


@pytest.mark.parametrize("is_live", [False, True])
def test_add_gives_the_times_of_another_speaker(model, speech_samples, turn_clips, is_live):
    samples = np.concatenate([speech_samples, turn_clips["Cori"][0], turn_clips["John"][0]])
    enrolment = Enrolment(model.base)
    if is_live:
        for chunk in np.array_split(samples, 200):
            enrolment.push(chunk)
            enrolment = copy.deepcopy(enrolment) if enrolment.seconds == 0 else enrolment
    else:
        enrolment.add(samples, rate=16000)
    with pytest.raises(SpeakerMismatchError) as error_info:
        model.add("New", enrolment)
    [text] = re.findall(r"[\d:.]+-[\d:.]+\d", str(error_info.value))
    expected = 10, 10 + len(turn_clips["Cori"][0]) / 16000
    assert parse_time_range(text) == pytest.approx(expected, abs=0.8)


def test_add_checks_speech_that_follows_an_earlier_check(model, speech_samples, demo_directory):
    enrolment = Enrolment(model.base)
    enrolment.push(speech_samples)
    assert not model.add("First", enrolment).someone_else
    enrolment.push(read_audio(demo_directory / "Cori.opus"))
    with pytest.raises(SpeakerMismatchError):
        model.add("Second", enrolment)


@pytest.mark.parametrize("is_enrolled", [False, True])
def test_enroll_refuses_another_speaker_under_existing_name(model, demo_directory, is_enrolled):
    if not is_enrolled:
        model.forget("Cori")
    original_set = model.enrolled_set
    with pytest.raises(SpeakerMismatchError, match="'Cori' better" if is_enrolled else "not match"):
        model.enroll("John", demo_directory / "Cori.opus")
    assert model.enrolled_set is original_set
    assert not model.enroll("John", demo_directory / "Cori.opus", replace=True).someone_else


@pytest.mark.parametrize("name", ["Linda", "John", "Cori"])
def test_enroll_accepts_one_speaker_in_another_room(model, demo_directory, turn_clips, name):
    response = np.random.default_rng(0).normal(0, 0.02, 3200) * np.exp(-np.arange(3200) / 600)
    response[:2] = 1, 0.4
    samples = np.convolve(np.concatenate(turn_clips[name]) / 2**17, response)
    assert not model.enroll(name, samples, rate=16000).someone_else
    assert not model.enroll(
        "New", demo_directory / f"{name}.opus", samples, rate=16000
    ).someone_else
