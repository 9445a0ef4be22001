"""Prints the tables of docs/profiling.md, for each base with 20 enrolled speakers."""

import numpy as np
import trials

from whovox import Base, Model
from whovox.audio import SAMPLE_RATE, read_audio
from whovox.kernels.subset import view_array
from whovox_firmware_sim import BOARDS, TARGETS, check
from whovox_firmware_sim.device import profile_device
from whovox_trainer.features.frontend import FrontEnd
from whovox_trainer.features.projection import create_mfcc_projection
from whovox_trainer.vq.codebook import Codebook, add_codebook, fit_centroids

FIELD_BY_LABEL = {
    "instructions per second of speech": "instructions_per_second",
    "instructions per second of silence": "silence_instructions_per_second",
    "instructions per frame": "instructions_per_frame",
    "instructions in the worst frame": "worst_frame_instructions",
    "flash, bytes": "flash_bytes",
    "of which code": "code_bytes",
    "of which tables": "table_bytes",
    "of which the model": "model_bytes",
    "RAM, bytes": "ram_bytes",
    "stack, bytes": "stack_bytes",
}


def read_speaker_audio(corpus):
    """Return the first 25 s of each of the first 20 speakers in `corpus`, by name."""
    audio_by_name = {}
    for directory in sorted(corpus.iterdir())[: trials.CANDIDATE_COUNT]:
        samples = np.concatenate([*map(read_audio, sorted(directory.rglob("*.opus"))[:8])])
        audio_by_name[directory.name] = samples[: 25 * SAMPLE_RATE]
    return audio_by_name


def build_paper_base(samples):
    """Return a base with the paper's front end: 24 bands, CMN and all 38 features at 100 Hz."""
    front_end = FrontEnd(hop=160, bands=24, delta_window=2, mean_normalisation=1.0)
    features = front_end.compute_features(samples)
    parameters = create_mfcc_projection(front_end).standardise(features).create_parameters()
    centroids = fit_centroids(parameters, features, features, np.random.default_rng(0))
    parameters = add_codebook(parameters, Codebook(centroids), features, features)
    # Only the cost is measured, so any valid calibration will do.
    view_array(parameters.calibration.scales_q6)[:] = parameters.margin_q8 = 1
    return Base(parameters)


def print_profiles(base, corpus):
    audio_by_name, model = read_speaker_audio(corpus), Model(base)
    for name, samples in audio_by_name.items():
        model.enroll(name, samples[: 20 * SAMPLE_RATE], rate=SAMPLE_RATE, force=True)
    speech = np.concatenate([samples[20 * SAMPLE_RATE :] for samples in audio_by_name.values()][:4])
    profiles = [profile_device(model, target, speech, rate=SAMPLE_RATE) for target in TARGETS]
    paper_model = Model(build_paper_base(speech))
    paper_profiles = [
        profile_device(paper_model, target, speech[: 3 * SAMPLE_RATE], rate=SAMPLE_RATE)
        for target in TARGETS
    ]
    print(
        "Base {fingerprint}: K = {k}, {bands} bands, {frames_per_second:g} frames per second, "
        "{bytes:,} bytes.\n".format_map(model.base.describe())
    )
    rows = [
        [label, *(getattr(profile, field) for profile in profiles)]
        for label, field in FIELD_BY_LABEL.items()
    ]
    paper_costs = (profile.frontend_instructions_per_frame for profile in paper_profiles)
    rows.append(["the paper's front end", *paper_costs])
    matches = ("yes" if profile.matches_host else "NO" for profile in profiles)
    trials.print_table(["", *TARGETS], [*rows, ["matches the host", *matches]])

    rows, profile_by_target = [], dict(zip(TARGETS, profiles, strict=True))
    for name, board in BOARDS.items():
        timing = check(profile_by_target[board.target], board.limits).timing
        load, latency = f"{timing.estimated_load:.1%}", f"{timing.estimated_latency_ms:.1f} ms"
        rows.append([name, load, latency, timing.overruns])
    trials.print_table(["board", "estimated load", "estimated worst latency", "overruns"], rows)


if __name__ == "__main__":
    arguments = trials.parse_arguments(__doc__)
    for base in arguments.bases:
        print_profiles(base, arguments.speech / "train/librispeech")
