"""The GA's fitness function."""

import numpy as np


def test_fitness_counts_identified_clips(group):
    assert group.compute_fitness(np.uint8([255] + [10] * 7)) > 40  # Of 80; chance gives 10.
    assert group.compute_fitness(np.uint8([0] + [255] * 7)) < 20


def test_fitness_margin_breaks_ties_but_never_outweighs_clip(group):
    correct = np.eye(8)[group.clip_speakers]
    one_error = 1000 * correct
    one_error[0] *= -1e-6
    fitness = list(
        map(group.compute_fitness_from_scores, (one_error, 0.1 * correct, 0.2 * correct))
    )
    assert fitness == sorted(set(fitness))
