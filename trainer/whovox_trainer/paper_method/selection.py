"""The paper's method on the runtime's integer features, for a base that a device can run."""

from dataclasses import dataclass

import numpy as np

from whovox_trainer.errors import CorpusError
from whovox_trainer.feature_selection.ranking import rank_features
from whovox_trainer.feature_selection.search import CLIP_SECONDS, FeatureSelection
from whovox_trainer.features.frontend import FrontEnd
from whovox_trainer.features.projection import (
    FEATURE_NAMES,
    Projection,
    compute_projected_vectors,
    create_mfcc_projection,
)
from whovox_trainer.paper_method.protocol import MAX_SPEAKER_COUNT, VALIDATION, SearchProtocol
from whovox_trainer.paper_method.search import (
    UtteranceFeatures,
    WeightSearch,
    stack_best_individuals,
)
from whovox_trainer.training_data import TrainingData


@dataclass(frozen=True, eq=False)
class PaperSelection(FeatureSelection):
    """A selection whose weights apply to the unstandardised features, `features` times `scales`."""

    scales: np.ndarray

    def create_projection(self, k: int) -> Projection:
        """Return the best `k` features, weighted, in the descending order that prunes a search."""
        gains = np.maximum(self.ranking.weights, 1) * self.scales
        indices = self.ranking.select_best(k)
        indices = indices[np.argsort(-gains[indices], kind="stable")]
        return self.features.select_outputs(indices, gains[indices] / gains[indices[0]])


def select_by_paper_method(data: TrainingData) -> FeatureSelection:
    """Rank the features with the paper's groups, unstandardised features and fitness.

    `recipe.runs` is the number of groups. Each is searched with 2 and with 3 enrolment utterances.
    """
    recipe, front_end, extractor = data.recipe, data.recipe.front_end, data.extractor
    protocol = SearchProtocol(
        seed=recipe.seed, search_group_count=recipe.runs, ga_config=recipe.ga_config
    )
    mfcc_projection = create_mfcc_projection(front_end)
    projection = mfcc_projection.standardise(data.speech_features)
    deviations = mfcc_projection.apply(data.speech_features).std(axis=0)
    scales = deviations * _compute_unit_factors(front_end)

    # The VAD has removed the pauses, so an utterance has only the duration of its speech.
    utterance_count = VALIDATION.stop
    frame_count = utterance_count * round(CLIP_SECONDS * front_end.frames_per_second)
    speakers = [speaker for speaker in data.speakers if speaker.frame_counts[0] >= frame_count]
    if len(speakers) < protocol.group_size:
        raise CorpusError(
            f"the paper's method needs {protocol.group_size} speakers with "
            f"{utterance_count * CLIP_SECONDS:.0f} s of speech in one session, besides the "
            f"held-out ones, and found {len(speakers)}; give a larger corpus, or omit --paper"
        )
    permutation = protocol.create_rng("speakers").permutation(len(speakers))
    speakers = [speakers[index] for index in permutation[:MAX_SPEAKER_COUNT]]
    parameters = projection.create_parameters()
    vectors = [
        compute_projected_vectors(parameters, extractor[speaker.sessions[0]][:frame_count])
        for speaker in speakers
    ]
    utterances = np.reshape(vectors, (len(speakers), utterance_count, -1, len(FEATURE_NAMES)))
    features = UtteranceFeatures(tuple(speaker.name for speaker in speakers), utterances, scales)

    search = WeightSearch(features, protocol, data.workers, extractor.cache, data.progress)
    runs = search.search_weights("Running the GA")
    all_runs = tuple(run for series in runs.values() for run in series)
    return PaperSelection(projection, all_runs, rank_features(stack_best_individuals(runs)), scales)


def _compute_unit_factors(front_end: FrontEnd) -> np.ndarray:
    """Return the factors from the runtime's features to the paper's, up to a common constant.

    The runtime's cepstra are of log power, which is twice the log magnitude, and its deltas span
    `delta_window` frames.
    """
    delta_orders = np.array([name.count("d") for name in FEATURE_NAMES])
    is_cepstral = np.array([not name.endswith("E") for name in FEATURE_NAMES])
    order_factors = np.array([1, 1 / front_end.delta_window, 4 / front_end.delta_window**2])
    factors: np.ndarray = order_factors[delta_orders] * np.where(is_cepstral, 0.5, 1)
    return factors
