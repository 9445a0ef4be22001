"""Runs an emulated device and the host on the same audio, and reports their first difference."""

from collections.abc import Buffer

import numpy as np

from whovox import Enrolment, Model
from whovox.audio import SAMPLE_RATE, Samples
from whovox.kernels.frame import Frame
from whovox.kernels.state import STATUS_SILENCE, State
from whovox.scoring import SpeechStatistics, compute_template
from whovox_firmware_sim.emulator.counter import FrameCosts, InstructionCounter
from whovox_firmware_sim.emulator.cpu import INPUT_BYTES, Emulator
from whovox_firmware_sim.emulator.image import Image
from whovox_firmware_sim.errors import ProfileError
from whovox_firmware_sim.workloads import split_chunks

_CHUNK_LENGTH = INPUT_BYTES // 4  # samples; the buffer's second half receives a returned struct


def _find_persistent_ranges(state_size: int) -> dict[str, slice]:
    """Return the byte range, by member, of all that outlives a frame in a state of `state_size`.

    The buffers of `Frame` are scratch memory. A library shortens or omits the last member.
    """
    ranges = {}
    for name, (member_dtype, offset, *_) in (State.get_dtype().fields or {}).items():
        size = member_dtype.itemsize
        if member_dtype == Frame.get_dtype():
            size = member_dtype["codeword"].itemsize
        if offset < state_size:
            ranges[name] = slice(offset, min(offset + size, state_size))
    return ranges


class Lockstep:
    """Compares `image` with `model` on the host. Each comparison starts from the initial state."""

    def __init__(self, model: Model, image: Image) -> None:
        self.first_difference: str | None = None
        self._model, self._layout = model, image.layout
        # The counter's hook slows emulation, so only streaming runs on the emulator that has it.
        self._counted_device, self._plain_device = Emulator(image), Emulator(image)
        self._vox_address = image.variables["vox"].address
        self._record_address = image.variables["record"].address
        blob = image.variables["whovox_model"]
        for device in (self._plain_device, self._counted_device):
            status = device.call_function("whovox_init", self._vox_address, blob.address, blob.size)
            if status:
                raise ProfileError(f"{image.target.name} rejected the model with status {status}")
        self._counter = InstructionCounter(self._counted_device)

    @property
    def stack_bytes(self) -> int:
        """The maximum stack usage of all calls so far."""
        return max(self._counted_device.stack_bytes, self._plain_device.stack_bytes)

    def compare_stream(self, samples: Samples) -> FrameCosts:
        """Push `samples` by hop, compare the state and scores after each, and return the costs."""
        device, vox, base = self._counted_device, self._vox_address, self._model.base
        scorer, statistics = self._model.enrolled_set.create_scorer(), SpeechStatistics(base)
        track_samples = scorer.bind_stream(statistics)
        state_address, state_size = vox + self._layout["state_offset"], self._layout["state_size"]
        ranges, sample_count = _find_persistent_ranges(state_size), 0
        device.call_function("whovox_reset", vox)
        for chunk in split_chunks(samples, base.parameters.frontend.hop_length):
            has_changed = self._counter.push_frame(vox, device.write_input(chunk), len(chunk))
            remainder, expected_change = chunk, False
            while change_offset := track_samples(remainder.tobytes(), len(remainder)):
                remainder, expected_change = remainder[change_offset:], True
            sample_count += len(chunk)
            time = f"at {sample_count / SAMPLE_RATE:.2f} s"
            self._compare(f"a change {time}", bytes([has_changed & 0xFF]), bytes([expected_change]))
            actual, expected = (
                device.read_memory(state_address, state_size),
                bytes(statistics.state),
            )
            for name, byte_range in ranges.items():
                self._compare(f"state.{name} {time}", actual[byte_range], expected[byte_range])
            if statistics.state.decision.status != STATUS_SILENCE:
                self._compare_scores(f"the scores {time}", device, scorer.scores_q8)
        return self._counter.pop_costs()

    def compare_utterance(self, samples: Samples) -> None:
        """Compare the decision's status and the scores on `samples` as one utterance."""
        device, vox = self._plain_device, self._vox_address
        device.call_function("whovox_reset", vox)
        device.call_function("whovox_begin_utterance", vox)
        for chunk in split_chunks(samples, _CHUNK_LENGTH):
            device.call_function("whovox_push", vox, device.write_input(chunk), len(chunk))
        answer_address = device.write_input(b"\0")
        device.call_function("whovox_finish_utterance", answer_address, vox)
        statistics = SpeechStatistics.from_blocks(self._model.base, [samples])
        result = self._model.enrolled_set.create_scorer().score_utterance(statistics)
        expected_status = statistics.state.decision.status.to_bytes(4, "little")
        self._compare_memory("the utterance's status", device, answer_address, expected_status)
        self._compare_scores("the utterance's scores", device, result.scores_q8)

    def compare_enrolment(self, samples: Samples) -> None:
        """Compare the enrolment statistics of `samples`, and the template if they are enough."""
        device, vox, record = self._plain_device, self._vox_address, self._record_address
        device.call_function("whovox_enrol_begin", vox, record, device.write_input(b"new\0"))
        for chunk in split_chunks(samples, _CHUNK_LENGTH):
            chunk_address = device.write_input(chunk)
            progress_address = chunk_address + 2 * _CHUNK_LENGTH
            arguments = progress_address, vox, record, chunk_address, len(chunk)
            device.call_function("whovox_enrol_push", *arguments)
        enrolment = Enrolment(self._model.base)
        enrolment.push(samples)
        stats_address = record + self._layout["stats_offset"]
        self._compare_memory("the enrolment statistics", device, stats_address, enrolment.stats)
        if device.call_function("whovox_enrol_finish", vox, record) & 0xFF == 0:
            template = compute_template(self._model.base, enrolment.stats)
            template_address = record + self._layout["template_offset"]
            self._compare_memory("the speaker template", device, template_address, template)

    def _compare_scores(self, description: str, device: Emulator, expected_q8: np.ndarray) -> None:
        address = self._vox_address + self._layout["scores_offset"]
        self._compare_memory(description, device, address, expected_q8.tobytes())

    def _compare_memory(
        self, description: str, device: Emulator, address: int, expected: Buffer
    ) -> None:
        expected_bytes = bytes(expected)
        self._compare(description, device.read_memory(address, len(expected_bytes)), expected_bytes)

    def _compare(self, description: str, actual: bytes, expected: bytes) -> None:
        if self.first_difference is None and actual != expected:
            self.first_difference = description
