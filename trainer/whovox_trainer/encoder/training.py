"""Trains an encoder: builds the dataset, runs the training loop, and quantises the network."""

import os

import torch
from threadpoolctl import threadpool_limits

from whovox.kernels.parameters import BaseParameters
from whovox_trainer.cache import compute_cache_key
from whovox_trainer.encoder.architecture import ARCHITECTURES
from whovox_trainer.encoder.band_powers import FrontEndTables
from whovox_trainer.encoder.dataset import build_dataset
from whovox_trainer.encoder.loss import EncoderLoss
from whovox_trainer.encoder.network import EncoderNetwork
from whovox_trainer.encoder.optimisation import EncoderOptimisation, get_equalisation_db
from whovox_trainer.encoder.precision import select_device
from whovox_trainer.encoder.quantisation import quantise_network
from whovox_trainer.encoder.sampler import GROUP_SIZE, BatchSampler
from whovox_trainer.encoder.teachers import Teacher
from whovox_trainer.encoder.training_loop import run_training_loop
from whovox_trainer.training_data import TrainingData


def train_encoder(data: TrainingData, teacher: Teacher) -> BaseParameters:
    """Return the uncalibrated parameters of an encoder that is distilled from `teacher`."""
    recipe, original_thread_count = data.recipe, torch.get_num_threads()
    group_count = max(min(recipe.groups, len(data.speakers) // GROUP_SIZE), 2)
    # The network is trained locally, even if the workers are a larger cluster.
    thread_count = min(data.workers.count, os.process_cpu_count() or 1)
    try:
        torch.set_num_threads(1)  # The teacher runs one job per core.
        tables = FrontEndTables.from_parameters(recipe.front_end.create_parameters())
        dataset, dataset_key = build_dataset(data, teacher, tables)
        with threadpool_limits(thread_count, "openmp"), torch.random.fork_rng():
            torch.set_num_threads(thread_count)
            device = select_device()
            torch.manual_seed(recipe.seed)
            layers, front_end = ARCHITECTURES[recipe.size], recipe.front_end
            network = EncoderNetwork(layers, front_end.static_feature_count, recipe.k)
            optimisation = EncoderOptimisation(network, EncoderLoss(dataset, recipe.k), device)
            sampler = BatchSampler(dataset, tables, group_count, device)
            network.initialise(sampler.draw_batch(get_equalisation_db(0)).features)
            checkpoint_key = f"{compute_cache_key(recipe, dataset_key)}-checkpoint"
            run_training_loop(optimisation, sampler, data, checkpoint_key)
            torch.manual_seed(recipe.seed)
            batch = sampler.draw_batch(get_equalisation_db(1))
            return quantise_network(network.cpu(), front_end, batch.features.cpu())
    finally:
        torch.set_num_threads(original_thread_count)
