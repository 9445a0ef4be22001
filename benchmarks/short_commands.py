"""Prints the accuracy tables of docs/proxy.md. Nothing may be tuned on them."""

from itertools import product

import numpy as np
import trials
from accuracy import add_interfering_speaker, crop_centre
from trials import format_mean_percent, read_clips

from whovox import Model
from whovox.audio import SAMPLE_RATE
from whovox_serve.command_selection import Command, select_consistent_commands

DURATIONS = (0.7, 1, 1.5, 3)  # seconds
ENROLMENT_COMMAND_SECONDS = (1.2, 3)


def measure_commands(base, speech_directory):
    """Return accepted, misidentified and closed-set correct percentages, by row label."""
    enrolment = read_clips(speech_directory, "enroll")
    near, far = (read_clips(speech_directory, name) for name in trials.CONDITIONS[1:])
    conditions = {"near": near, "far": far, "far, second speaker": add_interfering_speaker(far)}
    enrolled_sets = trials.list_enrolled_sets(speech_directory)
    models = [trials.build_model(base, enrolment, names) for names in enrolled_sets]
    rows = {}
    for (condition, clips), seconds in product(conditions.items(), DURATIONS):
        open_set, closed_set = [], []
        for model, (name, samples) in product(models, crop_centre(clips, seconds)):
            if name in model.speakers:
                speaker = model.identify(samples, rate=SAMPLE_RATE).speaker
                best_speaker = model.identify(samples, rate=SAMPLE_RATE, closed_set=True).speaker
                open_set.append((speaker == name, speaker not in (name, None)))
                closed_set.append(best_speaker == name)
        outcomes = *np.transpose(open_set), closed_set
        rows[f"{condition}, {seconds} s"] = list(map(format_mean_percent, outcomes))
    return rows


def measure_selection(base, speech_directory):
    """Return the percentages of ten target and two impostor commands that an enrolment keeps."""
    model, rows = Model(base), {}
    conditions = {"one session": "same-session", "several rooms, far": "other-room"}
    for (label, condition), seconds in product(conditions.items(), ENROLMENT_COMMAND_SECONDS):
        clips = crop_centre(read_clips(speech_directory, condition), seconds)
        commands = [(name, Command.analyse(samples, model, name)) for name, samples in clips]
        groups = [trials.select_speaker_audio(commands, name) for name in dict(commands)]
        kept_targets, kept_impostors = [], []
        for index, targets in enumerate(groups):
            for impostors in (groups[index - offset][:2] for offset in (1, 2, 3)):
                selected = select_consistent_commands(impostors + targets)
                kept_targets += [command in selected for command in targets]
                kept_impostors += [command in selected for command in impostors]
        rows[f"{label}, {seconds} s"] = [*map(format_mean_percent, (kept_targets, kept_impostors))]
    return rows


if __name__ == "__main__":
    arguments = trials.parse_arguments(__doc__, ("robust", "compact"))
    for title, measure in (
        ("Accepted / misidentified / closed-set correct, %", measure_commands),
        ("Commands kept, of the speaker / of another, %", measure_selection),
    ):
        columns = [measure(base, arguments.speech) for base in arguments.bases]
        rows = [[label, *(" / ".join(column[label]) for column in columns)] for label in columns[0]]
        trials.print_table([title, *arguments.bases], rows)
