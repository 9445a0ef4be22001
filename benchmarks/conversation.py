"""Runs simulated conversations through `whovox listen -`, for docs/accuracy.md.

For each of six enrolled sets, the input is ten minutes of 7.1 s turns, concatenated without a pause
from other-session clips of its five speakers and five impostors. A turn's whole duration counts,
including its pauses. False acceptances are counted on ten more minutes of impostors only.
The status is 1 if, with `compact`, less than 30% of the enrolled speakers' time is correctly
identified, or more than 5% of the impostors' time is accepted.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import trials

from whovox.audio import SAMPLE_RATE

CONVERSATION_SECONDS, TICKS_PER_SECOND = 600, 100
MIN_CORRECT_PERCENT, MAX_IMPOSTOR_PERCENT = 30, 5
HEADINGS = [
    "Base model",
    "Correct, %",
    "Wrong, %",
    "Impostor time, %",
    "Turns accepted, %",
    "Turns lost, %",
    "Delay",
    "False acceptances per hour",
]


def generate_turns(clips, names, rng):
    """Return random (name, samples) turns of two clips each. Consecutive speakers differ."""
    turns = []
    while sum(len(samples) for _, samples in turns) < CONVERSATION_SECONDS * SAMPLE_RATE:
        speaker = str(rng.choice([name for name in names if not turns or name != turns[-1][0]]))
        audio = trials.select_speaker_audio(clips, speaker)
        indices = rng.permutation(len(audio))[:2]
        turns.append((speaker, np.concatenate([audio[index] for index in indices])))
    return turns


def run_listen(model, turns):
    """Return for each turn an array of the accepted speaker at each tick, or None."""
    audio = np.concatenate([samples for _, samples in turns])
    with tempfile.TemporaryDirectory() as directory:
        model.save(path := Path(directory, "model.wvx"))
        command = [sys.executable, "-m", "whovox_cli", "listen", "-", "--model", path]
        process = subprocess.run(command, input=audio.tobytes(), capture_output=True, check=True)
    accepted_names = np.full(len(audio) * TICKS_PER_SECOND // SAMPLE_RATE, None)
    for event in map(json.loads, process.stdout.splitlines()):
        accepted_names[round(event["time"] * TICKS_PER_SECOND) :] = event["speaker"]
    turn_ends = np.cumsum([len(samples) for _, samples in turns])
    return np.split(accepted_names, turn_ends[:-1] * TICKS_PER_SECOND // SAMPLE_RATE)


def measure_base(base, speech_directory):
    """Return the row of `base`, with the columns HEADINGS."""
    clips = trials.read_clips(speech_directory, "other-session")
    enrolled_sets = trials.list_enrolled_sets(speech_directory)
    correct_ticks, wrong_ticks, impostor_ticks = [], [], []
    delays, lost_turns, hourly_false_accepts = [], [], []
    for index, names in enumerate(enrolled_sets):
        model = trials.build_model(base, trials.read_clips(speech_directory, "enroll"), names)
        turns = generate_turns(
            clips, names + enrolled_sets[index - 1], np.random.default_rng(index)
        )
        for (speaker, _), accepted_names in zip(turns, run_listen(model, turns), strict=True):
            is_accepted = accepted_names.astype(bool)
            if speaker in names:
                correct_ticks += list(is_correct := accepted_names == speaker)
                wrong_ticks += list(is_accepted & ~is_correct)
                delays.append(
                    is_correct.argmax() / TICKS_PER_SECOND if is_correct.any() else np.inf
                )
                lost_turns.append((is_correct[:-1] & ~is_correct[1:]).any())
            else:
                impostor_ticks += list(is_accepted)
        impostors = [name for name in dict(clips) if name not in names]
        turns = generate_turns(clips, impostors, np.random.default_rng(index))
        accepted_names = np.concatenate(run_listen(model, turns))
        changes = accepted_names[1:][accepted_names[1:] != accepted_names[:-1]]
        hourly_false_accepts.append(np.count_nonzero(changes) * 3600 / CONVERSATION_SECONDS)
    accepted_turns = np.isfinite(delays)
    outcomes = correct_ticks, wrong_ticks, impostor_ticks, accepted_turns, lost_turns
    return [
        base,
        *map(trials.format_mean_percent, outcomes),
        f"{np.median(np.array(delays)[accepted_turns]):.1f} s",
        round(np.mean(hourly_false_accepts)),
    ]


if __name__ == "__main__":
    arguments = trials.parse_arguments(__doc__)
    rows = [measure_base(base, arguments.speech) for base in arguments.bases]
    trials.print_table(HEADINGS, rows)
    sys.exit(
        any(
            float(correct) < MIN_CORRECT_PERCENT or float(impostor) > MAX_IMPOSTOR_PERCENT
            for base, correct, _, impostor, *_ in rows
            if base == "compact"
        )
    )
