"""The code that the benchmarks share: the trial clips, metrics on them, and Markdown tables.

A list of clips holds (speaker name, samples) pairs.
"""

import argparse
from functools import cache
from pathlib import Path

import numpy as np

from whovox import Model
from whovox.audio import SAMPLE_RATE, read_audio
from whovox_trainer.evaluation.metrics import compute_identification_errors

SPEECH_DIRECTORY = Path(__file__).parents[2] / "shared/speech"
CONDITIONS = ("same-session", "other-session", "other-room")
CANDIDATE_COUNT = 20  # Identification error is among this many speakers.
SET_SIZE, SET_COUNT = 5, 6  # of the enrolled sets for open-set identification


def parse_arguments(description, default_bases=("compact", "robust")):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("bases", nargs="*", default=list(default_bases), help="base names or files")
    parser.add_argument(
        "--speech", type=Path, default=SPEECH_DIRECTORY, help="the directory of trials/ and train/"
    )
    return parser.parse_args()


def print_table(headings, rows):
    for row in (headings, ["---"] * len(headings), *rows):
        print("|", " | ".join(f"{cell:,}" if type(cell) is int else str(cell) for cell in row), "|")
    print(flush=True)


def format_mean_percent(values):
    return f"{100 * np.mean(values):.1f}"


@cache
def read_clips(speech_directory, condition):
    """Return the clips of `condition`. A clip's speaker is the name of its directory."""
    paths = sorted(filter(Path.is_file, (speech_directory / "trials" / condition).rglob("*")))
    return [(path.parent.name, read_audio(path)) for path in paths]


def select_speaker_audio(clips, name):
    """Return the samples of each clip of the speaker `name`."""
    return [samples for speaker, samples in clips if speaker == name]


def build_model(base, enrolment_clips, names=None):
    """Return a model of the speakers `names`, by default all in `enrolment_clips`."""
    model = Model(base)
    for name in names or dict(enrolment_clips):
        audio = select_speaker_audio(enrolment_clips, name)
        model.enroll(name, *audio, rate=SAMPLE_RATE, force=True)
    return model


def list_enrolled_sets(speech_directory):
    """Return SET_COUNT lists of SET_SIZE names, of speakers who have several sessions."""
    names = list(dict(read_clips(speech_directory, "other-session")))[: SET_SIZE * SET_COUNT]
    starts = range(0, len(names) - SET_SIZE + 1, SET_SIZE)
    return [names[start : start + SET_SIZE] for start in starts]


def format_identification_error(model, test_clips, scores):
    """Return the error in percent, from (clips, speakers) `scores` in the order of `model`."""
    names = list(model.speakers)
    target_indices = np.array([names.index(name) for name, _ in test_clips])
    errors = compute_identification_errors(np.array(scores), target_indices, CANDIDATE_COUNT)
    return format_mean_percent(errors)


def measure_identification_error(model, test_clips):
    """Return the identification error in percent. A clip without speech is an error."""
    names = list(model.speakers)
    decisions = (model.identify(samples, rate=SAMPLE_RATE) for _, samples in test_clips)
    scores = [[decision.scores.get(name, -np.inf) for name in names] for decision in decisions]
    return format_identification_error(model, test_clips, scores)


def measure_open_set_rates(models, test_clips, threshold=None):
    """Return the correct, misidentification and false acceptance rates that exist, in percent."""
    correct, misidentified, false_accepts = [], [], []
    for model in models:
        for name, samples in test_clips:
            speaker = model.identify(samples, rate=SAMPLE_RATE, threshold=threshold).speaker
            if name in model.speakers:
                correct.append(speaker == name)
                misidentified.append(speaker not in (name, None))
            else:
                false_accepts.append(speaker is not None)
    return list(map(format_mean_percent, filter(None, (correct, misidentified, false_accepts))))
