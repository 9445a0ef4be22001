"""The composition of training batches."""

import numpy as np
import pytest

pytest.importorskip("torch", reason="needs the learn extra")

import torch

from whovox_trainer.encoder import sampler
from whovox_trainer.encoder.band_powers import FrontEndTables
from whovox_trainer.encoder.dataset import assign_pools
from whovox_trainer.recipe import Recipe

CORPUS_INDICES = np.repeat([0, 1], [20, 50])


def test_assign_pools_keeps_corpora_apart():
    pools = assign_pools(np.repeat([0, 2], [70, 3]), 2)
    assert (np.diff(pools) >= 0).all()
    sizes = [np.unique(row, return_counts=True)[1].tolist() for row in pools]
    assert sizes == [[32, 32, 6, 3], [16, 32, 22, 3]]


def test_batch_groups_share_corpus_and_speed_across_two_sessions(conversation):
    tables = FrontEndTables.from_parameters(Recipe.of("encoder").front_end.create_parameters())
    codes = tables.compute_codes(conversation)
    session_speakers = np.repeat(np.arange(len(CORPUS_INDICES)), 2)
    dataset = sampler.EncoderDataset(
        codes=codes,
        session_spans=np.tile([0, len(codes)], (len(session_speakers), 2, sampler.COPY_COUNT, 1)),
        noise_spans=np.array([[0, 10]]),
        session_speakers=session_speakers,
        corpora=CORPUS_INDICES,
        pools=assign_pools(CORPUS_INDICES, 2),
        teacher_embeddings=np.zeros((len(session_speakers), 2, 1)),
    )
    torch.manual_seed(0)
    batch = sampler.BatchSampler(dataset, tables, 12, torch.device("cpu")).draw_batch(8)

    assert batch.features.isfinite().all()
    sessions, speeds = np.divmod(batch.target_indices.numpy(), 2)
    assert (session_speakers[sessions] == batch.speakers.numpy()).all()
    assert (sessions[0] != sessions[1]).all()
    assert set(speeds.flat) == {0, 1}
    for values in (CORPUS_INDICES[batch.speakers], *speeds):
        assert not np.ptp(values.reshape(-1, sampler.GROUP_SIZE), axis=1).any()
