"""Draws augmented training batches on the training device.

A batch has groups of speakers, and two views of each speaker: an enrolment and a test. A group
shares a corpus, a speed and, in each view, a channel. So a speaker's hardest impostors have the
same accent and microphone. Each view of a group also has one clip without speech.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from whovox.audio import SAMPLE_RATE
from whovox_trainer.encoder.band_powers import CODES_PER_OCTAVE, UNIT_POWER_CODE, FrontEndTables
from whovox_trainer.encoder.batch_channels import BatchChannels, ChannelTables
from whovox_trainer.encoder.batch_frontend import BatchFrontEnd

GROUP_SIZE = 16
FRAME_COUNT = 96  # of a clip, after voice activity detection
READ_FRAME_COUNT = 128  # before it
ORIGINAL, REVERBERANT, DISTORTED = range(COPY_COUNT := 3)
# The copies of a group's enrolment and test, whether both get the same further channel, and the
# probability of that combination.
CONDITIONS = (
    (ORIGINAL, ORIGINAL, True, 0.14),
    (ORIGINAL, ORIGINAL, False, 0.14),
    (ORIGINAL, REVERBERANT, False, 0.24),
    (ORIGINAL, DISTORTED, False, 0.20),
    (REVERBERANT, REVERBERANT, True, 0.06),
    (REVERBERANT, DISTORTED, False, 0.04),
    (DISTORTED, DISTORTED, True, 0.18),
)
UNALTERED_PROBABILITY = 0.15  # of a group, on top of the first speed's equal share
MAX_SPEAKER_SECONDS = 120  # A speaker with more speech is drawn no more often.
MULTI_SESSION_WEIGHT = 2.0  # Only such speakers show how a voice changes between days.
DURATION_EXPONENT = 0.6
CORPUS_EXPONENT = 0.85  # Below 1, a small corpus is drawn more often than its size would give.


@dataclass(frozen=True, eq=False)
class EncoderDataset:
    """Band powers and teacher targets. Sessions are in order of speaker, and speakers of corpus.

    Speed perturbation makes a new speaker. The first speed is the real one.
    """

    codes: np.ndarray  # uint8 (frames, columns): every copy of every session, then the noises
    session_spans: np.ndarray  # (sessions, speeds, COPY_COUNT, 2): each start and length in `codes`
    noise_spans: np.ndarray  # (noises, 2)
    session_speakers: np.ndarray  # (sessions,)
    corpora: np.ndarray  # (speakers,)
    pools: np.ndarray  # (speeds, speakers), ascending: equal for those whose copies share channels
    teacher_embeddings: np.ndarray  # (sessions, speeds, size); zeros where the teacher has none


class Batch(NamedTuple):
    """The clips of one step: every enrolment, then every test, then those without speech."""

    features: Tensor  # (clips, FRAME_COUNT, features)
    speakers: Tensor  # (groups * GROUP_SIZE,)
    target_indices: Tensor  # (2, groups * GROUP_SIZE), in the flattened teacher embeddings


class BatchSampler:
    """Every call has the same shapes and never waits for the device."""

    def __init__(
        self,
        dataset: EncoderDataset,
        tables: FrontEndTables,
        group_count: int,
        device: torch.device,
    ) -> None:
        def load(array: np.ndarray) -> Tensor:
            return torch.from_numpy(array).to(device)

        self._device, self._group_count = device, group_count
        self._frontend = BatchFrontEnd(tables, FRAME_COUNT).to(device)
        self._channel_tables = ChannelTables.create(tables, READ_FRAME_COUNT, device)
        self._codes = load(dataset.codes)  # On a CPU it stays a memory map.
        self._session_spans = load(dataset.session_spans)
        self._noise_spans = load(dataset.noise_spans)
        session_counts = np.bincount(dataset.session_speakers)
        self._session_counts = load(session_counts)
        self._first_sessions = load(np.cumsum(session_counts) - session_counts)
        edges = np.append(0, np.cumsum(_compute_speaker_probabilities(dataset, tables)))
        self._upper_edges = load(edges[1:-1].copy())
        # Row 0 has the range of probability of each speaker's corpus, and the others of the pool.
        pool_edges = [
            edges[[np.searchsorted(pools, pools), np.searchsorted(pools, pools, "right")]].T
            for pools in (dataset.corpora, *dataset.pools)
        ]
        self._pool_edges = load(np.array(pool_edges))
        self._conditions = load(np.array([condition[:3] for condition in CONDITIONS]))
        self._condition_edges = load(np.cumsum([condition[3] for condition in CONDITIONS])[:-1])

    def draw_batch(self, equalisation_db: float) -> Batch:
        """Return a batch from PyTorch's default generator."""
        group_count, speed_count = self._group_count, self._session_spans.shape[1]
        fractions = self._draw_stratified(1, group_count)[0]
        conditions = self._conditions[torch.searchsorted(self._condition_edges, fractions)]
        copies, is_matched = conditions.T[:2, :, None], conditions[:, 2, None, None] > 0
        speeds = torch.randint(speed_count, (group_count, 1), device=self._device)
        speeds *= self._draw_uniform(group_count, 1) > UNALTERED_PROBABILITY
        speakers = self._draw_speakers((1 + speeds) * (copies[1] != ORIGINAL))
        counts = self._session_counts[speakers]
        first = (self._draw_uniform(*speakers.shape) * counts).long()
        second = first + 1 + (self._draw_uniform(*speakers.shape) * (counts - 1)).long()
        sessions = self._first_sessions[speakers] + torch.stack([first, second]) % counts

        channels = BatchChannels(self._channel_tables, is_matched, copies[..., None] == DISTORTED)
        # Two views of one session are half of it apart, so that they share few words.
        half_turns = torch.arange(2, device=self._device).view(2, 1, 1) / 2
        starts = self._draw_uniform(*speakers.shape) + half_turns
        speech = self._read_powers(self._session_spans[sessions, speeds, copies], starts)
        noise_spans = self._noise_spans[channels.draw_index(len(self._noise_spans))]
        noise = self._read_powers(noise_spans, self._draw_uniform(2, group_count, GROUP_SIZE))
        powers = torch.cat([channels.add_interference(speech, noise), noise[:, :, :1]], 2)
        powers = channels.apply_microphone(powers, equalisation_db)
        features = self._frontend.compute_features(powers.flatten(0, 2))
        parts = features.view(*powers.shape[:3], FRAME_COUNT, -1).tensor_split([GROUP_SIZE], 2)
        return Batch(
            torch.cat([part.flatten(0, 2) for part in parts]),
            speakers.flatten(),
            (sessions * speed_count + speeds).flatten(1),
        )

    def _draw_uniform(self, *shape: int) -> Tensor:
        return torch.rand(shape, device=self._device)

    def _draw_stratified(self, row_count: int, count: int) -> Tensor:
        """Return rows of `count` values, one from each of as many equal parts of 0 to 1."""
        strata = torch.arange(count, device=self._device)
        return (strata + self._draw_uniform(row_count, count).double()) / count

    def _draw_speakers(self, pool_rows: Tensor) -> Tensor:
        """Return (groups, GROUP_SIZE) speakers, each group from one corpus or pool."""
        anchors = torch.searchsorted(
            self._upper_edges, self._draw_uniform(*pool_rows.shape).double()
        )
        low, high = self._pool_edges[pool_rows, anchors].unbind(-1)
        fractions = self._draw_stratified(len(pool_rows), GROUP_SIZE)
        return torch.searchsorted(self._upper_edges, torch.lerp(low, high, fractions))

    def _read_powers(self, spans: Tensor, fractions: Tensor) -> Tensor:
        """Return READ_FRAME_COUNT frames of each span from a fraction of its length, cyclically."""
        starts, lengths = spans[..., :1], spans[..., 1:]
        offsets = torch.arange(READ_FRAME_COUNT, device=self._device)
        rows = starts + ((fractions[..., None] * lengths).long() + offsets) % lengths
        codes = self._codes.index_select(0, rows.flatten()).view(*rows.shape, -1)
        return codes.float().sub_(UNIT_POWER_CODE).mul_(np.log(2) / CODES_PER_OCTAVE).exp_()


def _compute_speaker_probabilities(dataset: EncoderDataset, tables: FrontEndTables) -> np.ndarray:
    frame_counts = np.bincount(dataset.session_speakers, dataset.session_spans[:, 0, ORIGINAL, 1])
    seconds = frame_counts * tables.hop_length / SAMPLE_RATE
    weights = np.minimum(seconds, MAX_SPEAKER_SECONDS) ** DURATION_EXPONENT
    weights[np.bincount(dataset.session_speakers) > 1] *= MULTI_SESSION_WEIGHT
    weights *= np.bincount(dataset.corpora, weights)[dataset.corpora] ** (CORPUS_EXPONENT - 1)
    probabilities: np.ndarray = weights / weights.sum()
    return probabilities
