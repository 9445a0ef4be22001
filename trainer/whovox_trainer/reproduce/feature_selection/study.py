"""Measures the identification errors of systems, which are weighted subsets of the features."""

from dataclasses import dataclass, fields
from functools import cached_property
from itertools import count

import numpy as np

from whovox_trainer.cache import compute_cache_key
from whovox_trainer.paper_method.protocol import TEST
from whovox_trainer.paper_method.recogniser import identify_clips
from whovox_trainer.paper_method.search import WeightSearch
from whovox_trainer.reproduce.feature_selection.protocol import TEST_ENROLMENT_COUNTS, Protocol

type Systems = dict[tuple[str, int], np.ndarray]  # 38 weights, by name and K.
type Errors = dict[tuple[str, int, int], np.ndarray]  # By system, K and enrolment utterances.


@dataclass(frozen=True, eq=False)
class Study(WeightSearch):
    """A weight search that also tests systems, on the groups of the paper's second partition."""

    protocol: Protocol

    @cached_property
    def test_groups(self) -> np.ndarray:
        """The speaker indices of each group of the second partition."""
        return self.protocol.draw_test_groups(len(self.features.speaker_names))

    def compute_errors(
        self,
        speaker_indices: np.ndarray,
        enrolment_count: int,
        clip_slice: slice,
        weights: np.ndarray,
    ) -> np.ndarray:
        """Return the percent errors, as (systems, speakers), of (systems, features) `weights`."""
        group = self.build_group(speaker_indices, enrolment_count, clip_slice)
        weights = weights.astype(float)
        group_data = (getattr(group, field.name) for field in fields(group))
        key = compute_cache_key(__name__, weights, *group_data)
        if key not in self.cache:
            self.cache[key] = np.array(list(self.workers.map(identify_clips, group, weights)))
        is_correct = self.cache[key].reshape(len(weights), len(speaker_indices), -1)
        errors: np.ndarray = 100 * (~is_correct).mean(axis=2)
        return errors

    def evaluate_systems(self, stage: str, systems: Systems) -> Errors:
        """Return the (groups, group size) errors on the test groups, for every enrolment count.

        A system is 38 weights, or a row of them for each group.
        """
        groups, steps = self.test_groups, count(1)
        shape = len(groups), len(self.features.scales)
        weights = np.array([np.broadcast_to(system, shape) for system in systems.values()])
        system_errors: Errors = {}
        for enrolment_count in TEST_ENROLMENT_COUNTS:
            errors = np.empty((len(systems), *groups.shape))
            for index, speaker_indices in enumerate(groups):
                errors[:, index] = self.compute_errors(
                    speaker_indices, enrolment_count, TEST, weights[:, index]
                )
                self.progress(stage, next(steps), len(TEST_ENROLMENT_COUNTS) * len(groups))
            for index, (name, k) in enumerate(systems):
                system_errors[name, k, enrolment_count] = errors[index]
        return system_errors


def mask_weights(weights: np.ndarray, feature_indices: np.ndarray) -> np.ndarray:
    """Return `weights` at `feature_indices`, and 0 elsewhere."""
    return np.where(np.isin(np.arange(len(weights)), feature_indices), weights, 0.0)
