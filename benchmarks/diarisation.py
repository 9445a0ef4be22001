"""Measures diarisation and the checks of an enrolment, for docs/diarisation.md.

Conversations are simulated from the trials. The comparison with Resemblyzer is on one core, in CPU
time. The status is 1 if the first base is less than 5 times as fast as Resemblyzer with either
clustering, or has a higher confusion.
"""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import soundfile
import torch
import trials
from resemblyzer_peer import load_resemblyzer
from scipy import optimize, signal
from threadpoolctl import threadpool_limits

from whovox import Base, Model, SpeakerMismatchError, Turn
from whovox.audio import SAMPLE_RATE, read_audio
from whovox.diarisation.clustering import cluster_steps, link_windows
from whovox.diarisation.steps import STEP_SECONDS, Steps
from whovox.diarisation.turns import compute_turn_times, split_turns
from whovox.speech_frames import extract_speech_frames

TICK_SAMPLES = SAMPLE_RATE // 100
MIN_SPEED_UP, PEER_CONVERSATION_COUNT = 5, 2
JOINED, ONE_ROOM, TWO_SPEAKERS = "joined clips", "one room", "two speakers in 30 s"
CLI_HOURS = (0.1, 1, 10)
# A child inherits the peak memory of its parent, so a small process starts the command.
PEAK_MEMORY_PROGRAM = (
    "import resource, subprocess, sys;"
    "subprocess.run(sys.argv[1:], check=True, capture_output=True);"
    "usage = resource.getrusage(resource.RUSAGE_CHILDREN);"
    "print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)"
)


@dataclass(frozen=True)
class Conversation:
    samples: np.ndarray
    speakers: np.ndarray  # the name at each tick, or "" between turns
    enrolled_names: list[str]


def simulate_conversation(clips, names, enrolled_names, seconds, rng):
    """Return turns of 1 to 10 s. A speaker repeats audio only after using all their clips."""
    sources = {
        name: np.concatenate(rng.permutation(trials.select_speaker_audio(clips, name)))
        for name in names
    }
    parts, speakers, name = [], [], None
    while len(speakers) < 100 * seconds:
        name = str(rng.choice([other for other in names if other != name]))
        turn_ticks = round(100 * np.clip(rng.lognormal(1.2, 0.6), 1, 10))
        pause_ticks = rng.integers(50)
        parts.append(sources[name][: turn_ticks * TICK_SAMPLES])
        sources[name] = np.roll(sources[name], -len(parts[-1]))
        parts.append(rng.integers(-8, 9, pause_ticks * TICK_SAMPLES, np.int16))
        speakers += [name] * turn_ticks + [""] * pause_ticks
    return Conversation(np.concatenate(parts), np.array(speakers), enrolled_names)


def apply_room(conversation, speech_directory, rng):
    """Pass all of `conversation` through one room and one equaliser, and add noise at 20 dB."""
    response, noise = (
        read_audio(rng.choice(sorted((speech_directory / name).iterdir()))).astype(float)
        for name in ("rooms-mit", "noise/household")
    )
    response = response[np.abs(response).argmax() :]
    gains = 10 ** (rng.normal(0, 3, 8) / 20)
    equaliser = signal.firwin2(129, [0, *np.geomspace(0.02, 1, 7)], gains)
    samples = signal.oaconvolve(conversation.samples, np.convolve(response, equaliser))
    samples = samples[64:][: len(conversation.samples)]
    samples = samples / samples.std() + 0.1 * np.resize(noise / noise.std(), len(samples))
    samples = (samples * 1000).clip(-32768, 32767).astype(np.int16)
    return Conversation(samples, conversation.speakers, conversation.enrolled_names)


@cache
def create_conversations(speech_directory):
    """Return the conversations of each condition."""
    clips, rng = trials.read_clips(speech_directory, "other-session"), np.random.default_rng(0)
    conversations = {JOINED: [], ONE_ROOM: [], TWO_SPEAKERS: []}
    for names in trials.list_enrolled_sets(speech_directory):
        guests = rng.choice([name for name in dict(clips) if name not in names], 5, replace=False)
        joined = simulate_conversation(clips, [*names, *guests[:3]], names, 240, rng)
        conversations[JOINED].append(joined)
        conversations[ONE_ROOM].append(apply_room(joined, speech_directory, rng))
        for pair in zip(names, guests, strict=True):
            dialogue = simulate_conversation(clips, pair, names, 30, rng)
            conversations[TWO_SPEAKERS].append(apply_room(dialogue, speech_directory, rng))
    return conversations


def rasterise_turns(turns, attribute, tick_count):
    """Return the `attribute` of the turn at each tick as a string, or "" for none."""
    values = np.full(tick_count, "", "U32")
    for turn in turns:
        values[round(100 * turn.start) : round(100 * turn.end)] = getattr(turn, attribute) or ""
    return values


def compute_confusion(conversation, turns):
    """Return the fraction of speech in the wrong cluster, under the best one-to-one mapping."""
    clusters = rasterise_turns(turns, "cluster", len(conversation.speakers))
    is_scored = (clusters != "") & (conversation.speakers != "")
    indices = [np.unique_inverse(row[is_scored])[1] for row in (conversation.speakers, clusters)]
    np.add.at(counts := np.zeros([row.max() + 1 for row in indices]), tuple(indices), 1)
    return 1 - counts[optimize.linear_sum_assignment(counts, maximize=True)].sum() / counts.sum()


def count_speakers(conversation):
    return len(set(conversation.speakers) - {""})


def measure_conversations(base, speech_directory, conversations):
    """Return the cells of one row of the accuracy table."""
    confusions, fixed_confusions, count_errors, right, wrong, impostor = ([] for _ in range(6))
    for conversation in conversations:
        names, speakers = conversation.enrolled_names, conversation.speakers
        count, options = count_speakers(conversation), {"rate": SAMPLE_RATE}
        turns = Model(base).diarize(conversation.samples, **options)
        confusions.append(compute_confusion(conversation, turns))
        count_errors.append(max(turn.cluster for turn in turns) - count)
        turns = Model(base).diarize(conversation.samples, speakers=count, **options)
        fixed_confusions.append(compute_confusion(conversation, turns))
        model = build_household(base, speech_directory, tuple(names))
        turns = model.diarize(conversation.samples, **options)
        results = rasterise_turns(turns, "speaker", len(speakers))
        is_enrolled = np.isin(speakers, names)
        right.append((results == speakers)[is_enrolled])
        wrong.append(((results != speakers) & (results != ""))[is_enrolled])
        impostor.append((results != "")[~is_enrolled & (speakers != "")])
    rates = (confusions, fixed_confusions, *map(np.concatenate, (right, wrong, impostor)))
    return [f"{np.mean(count_errors):+.1f}", *map(trials.format_mean_percent, rates)]


@cache
def build_household(base, speech_directory, names):
    return trials.build_model(base, trials.read_clips(speech_directory, "enroll"), names)


def is_refused(base, *enrolments):
    """Return whether any of `enrolments`, each a list of recordings for one name, is refused."""
    model = Model(base)
    try:
        for recordings in enrolments:
            model.enroll("name", *recordings, rate=SAMPLE_RATE)
    except SpeakerMismatchError:
        return True
    return False


def measure_refusals(base, speech_directory):
    """Return the percentage of refused enrolments, by row label."""
    names = list(dict(trials.read_clips(speech_directory, "other-session")))
    first, same, near, far = (
        [
            trials.select_speaker_audio(trials.read_clips(speech_directory, condition), name)[:5]
            for name in names
        ]
        for condition in ("enroll", *trials.CONDITIONS)
    )
    pairs = {
        "two people": list(zip(first, [*first[1:], first[0]], strict=True)),
        "one person, one session": list(zip(first, same, strict=True)),
        "one person, two sessions": list(zip(first, near, strict=True)),
        "one person, two sessions and rooms": list(zip(first, far, strict=True)),
    }
    rows = {}
    for label, clip_pairs in pairs.items():
        files = [list(map(np.concatenate, pair)) for pair in clip_pairs]
        outcomes = (
            [is_refused(base, pair) for pair in files],
            [is_refused(base, [*clips, *other_clips]) for clips, other_clips in clip_pairs],
            [is_refused(base, [np.concatenate(pair)]) for pair in files],
            [is_refused(base, [file], [added_file]) for file, added_file in files],
        )
        rows[label] = " / ".join(f"{100 * np.mean(values):.0f}" for values in outcomes)
    dialogues = create_conversations(speech_directory)[TWO_SPEAKERS]
    outcomes = [is_refused(base, [dialogue.samples]) for dialogue in dialogues]
    return rows | {f"{TWO_SPEAKERS}, as one file": f"{100 * np.mean(outcomes):.0f}"}


def measure_short_enrolments(base, speech_directory):
    """Return the open-set rates by the seconds of enrolled speech."""
    enrolment_clips, rows = trials.read_clips(speech_directory, "enroll"), {}
    test_clips = trials.read_clips(speech_directory, "other-session")[::3]
    for seconds in (1.5, 4):
        clips = []
        for name in dict(enrolment_clips):
            samples = np.concatenate(trials.select_speaker_audio(enrolment_clips, name))
            [frames] = extract_speech_frames(base, [samples])
            end = frames.start_samples[round(seconds / base.frame_seconds) + 1]
            clips.append((name, samples[: end + SAMPLE_RATE // 10]))
        enrolled_sets = trials.list_enrolled_sets(speech_directory)
        models = [trials.build_model(base, clips, names) for names in enrolled_sets]
        rows[f"{seconds} s"] = " / ".join(trials.measure_open_set_rates(models, test_clips))
    return rows


def diarise_with_resemblyzer(conversation, steps, *, resegments):
    """Return turns from Resemblyzer's 1.6 s windows, given the speech and the number of speakers.

    Without `resegments`, the windows are at Resemblyzer's default rate and are only linked.
    """
    from resemblyzer import normalize_volume

    waveform = normalize_volume(conversation.samples / np.float32(32768), -30, increase_only=True)
    _, embeddings, windows = load_resemblyzer().embed_utterance(
        waveform, return_partials=True, rate=1 / STEP_SECONDS if resegments else 1.3
    )
    starts = np.array([window.start for window in windows]) + windows[0].stop // 2
    step_starts = steps.frames.start_samples[steps.boundaries[:-1]]
    indices = np.searchsorted((starts[1:] + starts[:-1]) / 2, step_starts + 1600)
    count = count_speakers(conversation)
    if resegments:
        counts = range(count, count + 1)
        labels = cluster_steps(steps, embeddings[indices], counts, lambda _labels: -np.inf)
    else:
        used_indices, indices = np.unique_inverse(indices)
        labels = link_windows(embeddings[used_indices], count)[indices]
    labels = np.repeat(labels, steps.frame_counts)
    frame_ranges = split_turns(steps.frames, labels)
    times = compute_turn_times(steps.base, steps.frames, frame_ranges, len(waveform))
    clusters = (labels[first] + 1 for first, _ in frame_ranges)
    return [Turn(*time, None, cluster=label) for time, label in zip(times, clusters, strict=True)]


def compare_with_resemblyzer(bases, speech_directory):
    """Print the speed and the confusion of each system, and return whether the first base wins."""
    conversations = [
        conversation
        for condition in (JOINED, ONE_ROOM)
        for conversation in create_conversations(speech_directory)[condition][
            :PEER_CONVERSATION_COUNT
        ]
    ]
    first_base = next(iter(bases.values()))
    systems = {
        "Resemblyzer, linkage only": lambda *inputs: diarise_with_resemblyzer(
            *inputs, resegments=False
        ),
        "Resemblyzer, whovox's clustering": lambda *inputs: diarise_with_resemblyzer(
            *inputs, resegments=True
        ),
    }
    for label, base in bases.items():
        systems[f"whovox `{label}`"] = lambda conversation, _steps, base=base: Model(base).diarize(
            conversation.samples, rate=SAMPLE_RATE, speakers=count_speakers(conversation)
        )
    results = {label: [] for label in systems}
    warm_up = create_conversations(speech_directory)[TWO_SPEAKERS][0]
    for conversation in (warm_up, *conversations):
        [frames] = extract_speech_frames(first_base, [conversation.samples])
        steps = Steps.from_frames(first_base, frames)
        for label, diarise in systems.items():
            start = time.process_time()
            turns = diarise(conversation, steps)
            speed = len(conversation.samples) / SAMPLE_RATE / (time.process_time() - start)
            results[label].append((speed, compute_confusion(conversation, turns)))
    speeds, confusions = np.mean([rows[1:] for rows in results.values()], axis=1).T
    cells = map(round, speeds.tolist()), map(trials.format_mean_percent, confusions)
    headings = ["System", "Multiple of real time", "Confusion, %"]
    trials.print_table(headings, list(zip(systems, *cells, strict=True)))
    return speeds[2] >= MIN_SPEED_UP * speeds[:2].max() and confusions[2] <= confusions[:2].min()


def measure_long_recordings(base_names, speech_directory):
    """Return a row for each duration, with each base's CPU seconds and peak megabytes."""
    conversations, rows = create_conversations(speech_directory)[JOINED], []
    samples = np.concatenate([conversation.samples for conversation in conversations])
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as directory:
        path, model_path = Path(directory, "long.wav"), Path(directory, "none.wvx")
        for hours in CLI_HOURS:
            with soundfile.SoundFile(path, "w", SAMPLE_RATE, 1) as file:
                while (missing_count := round(hours * 3600 * SAMPLE_RATE) - file.frames) > 0:
                    file.write(samples[:missing_count])
            rows.append([f"{hours:g}"])
            for base_name in base_names:
                command = [sys.executable, "-c", PEAK_MEMORY_PROGRAM, sys.executable, "-m"]
                command += ["whovox_cli", "diarize", path, "-m", model_path, "--base", base_name]
                usage = subprocess.check_output(command, env=environment)
                seconds, kilobytes = map(float, usage.split())
                rows[-1].append(f"{seconds:.1f} s, {kilobytes / 1024:.0f} MB")
    return rows


def print_columns(heading, bases, measure, speech_directory):
    """Print a table with the result of `measure` for each base as a column."""
    columns = [measure(base, speech_directory) for base in bases.values()]
    rows = [[label, *(column[label] for column in columns)] for label in columns[0]]
    trials.print_table([heading, *bases], rows)


def main():
    arguments = trials.parse_arguments(__doc__, default_bases=("robust", "compact"))
    bases, speech = {Path(name).stem: Base.load(name) for name in arguments.bases}, arguments.speech
    headings = ["Base model", "Conversation", "Extra clusters", "Confusion, %"]
    headings += ["With `--speakers`, %", "Right, %", "Wrong, %", "Impostor time, %"]
    rows = [
        [label, condition, *measure_conversations(base, speech, conversations)]
        for label, base in bases.items()
        for condition, conversations in create_conversations(speech).items()
    ]
    trials.print_table(headings, rows)
    print_columns("Refused, %", bases, measure_refusals, speech)
    print_columns("Enrolled speech", bases, measure_short_enrolments, speech)
    is_better = compare_with_resemblyzer(bases, speech)
    trials.print_table(["Hours", *bases], measure_long_recordings(arguments.bases, speech))
    return int(not is_better)


if __name__ == "__main__":
    torch.set_num_threads(1)
    with threadpool_limits(1):
        sys.exit(main())
