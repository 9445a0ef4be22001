"""Prints the tables of docs/accuracy.md. Nothing may be tuned on them."""

from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
import soxr
import trials
from scipy import signal
from trials import CONDITIONS, build_model, measure_open_set_rates, read_clips

from whovox import Enrolment, Model
from whovox.audio import SAMPLE_RATE
from whovox_trainer.data.corpus import read_corpus
from whovox_trainer.data.recording import read_first_seconds
from whovox_trainer.float_reference import compute_float_scores
from whovox_trainer.speaker_split import collect_speakers

LARGE_SET_SIZES = (50, 500)


def transform_clips(clips, transform):
    return [(name, transform(samples)) for name, samples in clips]


def skew_clock(clips, ratio):
    return transform_clips(
        clips, lambda samples: soxr.resample(samples, SAMPLE_RATE, SAMPLE_RATE * ratio)
    )


def resample_round_trip(clips, rate):
    return transform_clips(
        clips,
        lambda samples: soxr.resample(soxr.resample(samples, SAMPLE_RATE, rate), rate, SAMPLE_RATE),
    )


def apply_butterworth(clips, order, cutoff_hz, filter_type):
    sections = signal.butter(order, cutoff_hz, filter_type, fs=SAMPLE_RATE, output="sos")
    return transform_clips(clips, lambda samples: signal.sosfilt(sections, samples / 32768))


def apply_mu_law(samples):
    """Return float `samples` after 8-bit mu-law coding at 8 kHz."""
    narrowband = soxr.resample(samples, SAMPLE_RATE, 8000).clip(-1, 1)
    codes = np.rint(127 * np.log1p(255 * abs(narrowband)) / np.log(256))
    return soxr.resample(np.sign(narrowband) * (256 ** (codes / 127) - 1) / 255, 8000, SAMPLE_RATE)


def simulate_telephone(clips):
    return transform_clips(apply_butterworth(clips, 8, (300, 3400), "bandpass"), apply_mu_law)


BAND_LIMITS = {
    "telephone": simulate_telephone,
    "stored at 8 kHz": partial(resample_round_trip, rate=8000),
    "stored at 11,025 Hz": partial(resample_round_trip, rate=11025),
    "cut at 7 kHz": partial(resample_round_trip, rate=14000),
    "high-pass at 300 Hz": lambda clips: apply_butterworth(clips, 4, 300, "highpass"),
}

AMPLITUDE_TRANSFORMS = {
    "30 dB quieter": lambda samples: samples / 32768 / 10**1.5,
    "clipped at half its peak": lambda samples: samples.clip(
        samples.min() // 2, samples.max() // 2
    ),
    "8 bits, at the original level": lambda samples: (samples >> 8).astype(np.int8),
}


def crop_centre(clips, seconds):
    length = round(seconds * SAMPLE_RATE)
    return transform_clips(clips, lambda samples: samples[(len(samples) - length) // 2 :][:length])


def add_interfering_speaker(clips):
    """Mix each clip with one of another speaker, 10 dB quieter."""
    rotated_clips = clips[len(clips) // 2 :] + clips[: len(clips) // 2]
    return [
        (name, (samples + interferer * samples.std() / interferer.std() / 10**0.5) / 65536)
        for (name, samples), (_, interferer) in zip(clips, rotated_clips, strict=True)
    ]


def measure_float_error(model, clips):
    """Return the identification error with the network, templates and scores in floating point."""
    scores = compute_float_scores(model, [samples for _, samples in clips])
    return trials.format_identification_error(model, clips, scores)


def measure_closed_set(base, speech_directory):
    """Return the identification error in each of CONDITIONS, by row label."""
    enrolment = read_clips(speech_directory, "enroll")
    test_sets = [read_clips(speech_directory, condition) for condition in CONDITIONS]
    model = build_model(base, enrolment)
    cases = {"as shipped": (model, test_sets)}
    for ratio in (0.98, 1.02):
        skewed_sets = [skew_clock(clips, ratio) for clips in test_sets]
        cases[f"sample clock {ratio - 1:+.0%}"] = model, skewed_sets
    skewed_model = build_model(base, skew_clock(enrolment, ratio))
    cases["the same, in enrolment too"] = skewed_model, skewed_sets
    telephone_model = build_model(base, simulate_telephone(enrolment))
    cases["telephone, in enrolment too"] = telephone_model, [*map(simulate_telephone, test_sets)]
    rows = {
        label: [trials.measure_identification_error(case_model, clips) for clips in case_sets]
        for label, (case_model, case_sets) in cases.items()
    }
    return rows | {"in floating point": [measure_float_error(model, clips) for clips in test_sets]}


def find_similar_speakers(model, enrolment):
    """Yield for each speaker their own name, followed by the nine most similar speakers."""
    for name in model.speakers:
        samples = np.concatenate(trials.select_speaker_audio(enrolment, name))
        yield list(model.identify(samples, rate=SAMPLE_RATE).scores)[: 2 * trials.SET_SIZE]


def measure_open_set(base, speech_directory):
    """Return the results of `measure_open_set_rates`, by row label."""
    enrolment = read_clips(speech_directory, "enroll")
    same_session, near, far = (read_clips(speech_directory, name) for name in CONDITIONS)
    enrolled_sets = trials.list_enrolled_sets(speech_directory)
    models = [build_model(base, enrolment, names) for names in enrolled_sets]
    cases = {"same session": same_session, "other session": near, "other room": far}
    for seconds, (distance, clips) in product((2, 1, 0.7), {"near": near, "far": far}.items()):
        cases[f"{seconds} s, {distance}"] = crop_centre(clips, seconds)
    cases["a second speaker 10 dB quieter"] = add_interfering_speaker(near)
    for label, transform in AMPLITUDE_TRANSFORMS.items():
        cases[label] = transform_clips(near, transform)
    rows = {label: measure_open_set_rates(models, clips) for label, clips in cases.items()}
    for label, limit_band in BAND_LIMITS.items():
        limited_enrolment, clips = limit_band(enrolment), limit_band(near)
        limited_models = [build_model(base, limited_enrolment, names) for names in enrolled_sets]
        rows[label] = measure_open_set_rates(models, clips)
        rows[f"{label}, in enrolment too"] = measure_open_set_rates(limited_models, clips)
        if limit_band is simulate_telephone:
            rates = measure_open_set_rates(limited_models, crop_centre(clips, 1))
            rows[f"{label}, in enrolment too, 1 s"] = rates

    similar_rates = [
        measure_open_set_rates(
            [build_model(base, enrolment, names[::2])], [clip for clip in near if clip[0] in names]
        )
        for names in find_similar_speakers(build_model(base, enrolment), enrolment)
    ]
    mean_rates = np.array(similar_rates, float).mean(0)
    rows["among the ten most similar voices"] = [f"{rate:.1f}" for rate in mean_rates]
    for large_models in enlarge_models(models, speech_directory):
        label = f"{len(large_models[0].speakers)} enrolled"
        rows[label] = measure_open_set_rates(large_models, near)
    for offset in (-3, -1.5, 1.5, 3):
        threshold = models[0].threshold + offset
        rows[f"threshold {offset:+} bits"] = measure_open_set_rates(models, near, threshold)
    noise_clips = read_clips(speech_directory, "non-speech")
    return rows | {"non-speech clips accepted": measure_open_set_rates(models, noise_clips)}


def enlarge_models(models, speech_directory):
    """Yield `models` padded to each of LARGE_SET_SIZES with training speakers at two speeds."""
    corpus_names = ("librispeech-short", "speechocean762")
    corpora = [read_corpus(speech_directory / "train" / name) for name in corpus_names]
    padding = Model(models[0].base)
    for speed, speaker in product((1, 0.9), collect_speakers(corpora)):
        if len(padding.speakers) < max(LARGE_SET_SIZES):
            enrolment = Enrolment(padding.base, check_speakers=False)
            samples = read_first_seconds(speaker.sessions[0].recordings, 18)
            enrolment.add(samples, rate=round(speed * SAMPLE_RATE))
            if enrolment.seconds >= 6:
                padding.add(f"{speed} {speaker.corpus_index} {speaker.name}", enrolment)
    for size in LARGE_SET_SIZES:
        yield [pad_model(model.enrolled_set, padding.enrolled_set, size) for model in models]


def pad_model(enrolled_set, padding_set, size):
    """Return a model of the first `size` speakers of `enrolled_set` followed by `padding_set`."""
    padded_set = replace(
        enrolled_set,
        names=(enrolled_set.names + padding_set.names)[:size],
        templates=np.concatenate([enrolled_set.templates, padding_set.templates])[:size],
        stats=np.concatenate([enrolled_set.stats, padding_set.stats])[:size],
    )
    return Model.from_enrolled_set(padded_set)


if __name__ == "__main__":
    arguments = trials.parse_arguments(__doc__, ("robust", "compact", "selected"))
    for title, measure in (
        ("Identification error, %", measure_closed_set),
        ("Accepted / misidentified / FAR, %", measure_open_set),
    ):
        columns = [measure(base, arguments.speech) for base in arguments.bases]
        rows = [[label, *(" / ".join(column[label]) for column in columns)] for label in columns[0]]
        trials.print_table([title, *arguments.bases], rows)
