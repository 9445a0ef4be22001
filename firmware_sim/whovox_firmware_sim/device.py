"""Measures a model's instruction counts and memory on an emulated microcontroller."""

from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from whovox import Model
from whovox.audio import SAMPLE_RATE, Audio
from whovox_firmware_sim.emulator.counter import FrameCosts
from whovox_firmware_sim.emulator.image import build_image
from whovox_firmware_sim.emulator.lockstep import Lockstep
from whovox_firmware_sim.emulator.stages import FRONT_END_STAGES, STAGES
from whovox_firmware_sim.errors import ProfileError
from whovox_firmware_sim.targets import find_target
from whovox_firmware_sim.workloads import generate_background_noise, load_workload


@dataclass(frozen=True, kw_only=True, eq=False)
class DeviceProfile:
    """Exact instruction and byte counts, and estimated cycles. The field names are JSON keys.

    docs/profiling.md defines each figure.
    """

    target: str
    speakers: int
    audio_seconds: float
    costed_on_bundled_speech: bool  # No audio was given, or it has under 1 s of active frames.
    matches_host: bool
    first_difference: str | None
    frames_per_second: float
    instructions_per_second: int  # if the VAD accepts every frame
    silence_instructions_per_second: int
    instructions_per_frame: int
    frontend_instructions_per_frame: int  # from samples to features
    stage_instructions_per_frame: dict[str, int]
    worst_frame_instructions: int
    estimated_cycles_per_second: int  # of speech, without wait states
    flash_bytes: int  # the sum of the next three
    code_bytes: int
    table_bytes: int
    model_bytes: int
    ram_bytes: int  # without the stack
    stack_bytes: int
    record_bytes: int  # additional RAM during an enrolment
    frame_costs: FrameCosts = field(repr=False)  # of the audio that the means are computed on

    def describe(self) -> dict[str, Any]:
        """Return the figures as a JSON object."""
        return {item.name: getattr(self, item.name) for item in fields(self) if item.repr}


def profile_device(
    model: Model, target: str, audio: Audio | None = None, *, rate: int | None = None
) -> DeviceProfile:
    """Build `model` for `target`, and stream, identify and enroll `audio` there and on the host.

    `audio` defaults to the bundled speech. `rate` is its sample rate in Hz, if it is an array.
    """
    processor, samples = find_target(target), load_workload(audio, rate)
    image = build_image(model, processor)
    lockstep = Lockstep(model, image)
    config = model.base.parameters.frontend
    frame_rate = SAMPLE_RATE / config.hop_length

    audio_costs = speech_costs = lockstep.compare_stream(samples)
    lockstep.compare_utterance(samples)
    lockstep.compare_enrolment(samples)
    lacks_speech = _find_steady_frames(audio_costs, config.delta_window).sum() < frame_rate
    if lacks_speech and audio is not None:
        speech_costs = lockstep.compare_stream(load_workload(None))
    is_steady = _find_steady_frames(speech_costs, config.delta_window)
    if not is_steady.any():
        raise ProfileError("the VAD of this base rejects all of the bundled speech; retrain it")
    mean_counts = speech_costs.instructions[is_steady].mean(axis=0).tolist()
    stage_counts = dict(zip(STAGES, mean_counts, strict=True))
    noise_costs = lockstep.compare_stream(generate_background_noise())
    silence_counts = noise_costs.instructions[~noise_costs.is_active].sum(axis=1)
    return DeviceProfile(
        target=processor.name,
        speakers=len(model.speakers),
        audio_seconds=round(len(samples) / SAMPLE_RATE, 2),
        costed_on_bundled_speech=bool(audio is None or lacks_speech),
        matches_host=lockstep.first_difference is None,
        first_difference=lockstep.first_difference,
        frames_per_second=frame_rate,
        instructions_per_second=round(sum(mean_counts) * frame_rate),
        silence_instructions_per_second=round(silence_counts.mean() * frame_rate),
        instructions_per_frame=round(sum(mean_counts)),
        frontend_instructions_per_frame=round(sum(stage_counts[s] for s in FRONT_END_STAGES)),
        stage_instructions_per_frame={
            stage: round(count) for stage, count in stage_counts.items() if count
        },
        worst_frame_instructions=max(
            int(costs.instructions.sum(axis=1).max()) for costs in (audio_costs, speech_costs)
        ),
        estimated_cycles_per_second=round(speech_costs.cycles[is_steady].mean() * frame_rate),
        flash_bytes=image.code_bytes + image.table_bytes + image.model_bytes,
        code_bytes=image.code_bytes,
        table_bytes=image.table_bytes,
        model_bytes=image.model_bytes,
        ram_bytes=image.variables["vox"].size,
        stack_bytes=lockstep.stack_bytes,
        record_bytes=image.variables["record"].size,
        frame_costs=speech_costs,
    )


def _find_steady_frames(costs: FrameCosts, delta_window: int) -> np.ndarray:
    """Return a mask of the active frames, except the first `delta_window` of each run.

    Those only fill the delta history, and do not reach the backend.
    """
    window = np.ones(delta_window + 1, int)
    is_steady: np.ndarray = np.convolve(costs.is_active, window)[: len(costs.cycles)] == len(window)
    return is_steady
