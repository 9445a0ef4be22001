"""The integer encoder, against the network that it was quantised from."""

import numpy as np
import pytest

pytest.importorskip("torch", reason="needs the learn extra")

import torch

from whovox import Base
from whovox.storage.model_file import decode_parameters, encode_parameters
from whovox_trainer.encoder.architecture import ARCHITECTURES
from whovox_trainer.encoder.network import EncoderNetwork
from whovox_trainer.encoder.quantisation import POOLED_STEP_COUNT, quantise_network
from whovox_trainer.features.batch_kernels import run_backend
from whovox_trainer.recipe import Recipe


@pytest.mark.parametrize(
    ("settings", "max_bytes"),
    [({}, 104 * 1024), ({"size": "large"}, 560 * 1024), ({"bands": 13, "k": 2}, 104 * 1024)],
)
@torch.no_grad()
def test_quantise_network_preserves_outputs(conversation, settings, max_bytes):
    recipe = Recipe.of("encoder", **settings)
    features = recipe.front_end.compute_features(conversation)[:400]
    inputs = torch.from_numpy(features / np.float32(256))[None]
    torch.manual_seed(0)
    network = EncoderNetwork(ARCHITECTURES[recipe.size], features.shape[1], recipe.k)
    network.initialise(inputs)
    network.pooled_normalisation.momentum = 1
    network.project(network(inputs.view(10, 40, -1)).mean(1))
    parameters = quantise_network(network, recipe.front_end, inputs)
    parameters.calibration, parameters.margin_q8 = Base.load().parameters.calibration, 1
    stored_bytes = encode_parameters(parameters)
    assert len(stored_bytes) <= max_bytes

    actual = run_backend(decode_parameters(stored_bytes), features).vectors[3::4]
    pooled = network(inputs)[0].unflatten(0, (-1, POOLED_STEP_COUNT)).mean(1)
    expected = network.project(pooled)[:, :-1].numpy()
    assert np.corrcoef(actual.ravel(), expected.ravel())[0, 1] > 0.999
