"""The training pipeline: data, then features or a network, then a codebook, then calibration."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from whovox.base import Base
from whovox.enrolled_set import EnrolledSet
from whovox.kernels.parameters import BaseParameters
from whovox.storage.locking import lock_file
from whovox.storage.model_file import decode_parameters, encode_parameters
from whovox.storage.output_file import OutputFile, write_output
from whovox_trainer.cache import Cache, get_default_cache_directory
from whovox_trainer.calibration.cohort import select_cohort
from whovox_trainer.calibration.fitting import add_bandwidth_penalty, calibrate_base
from whovox_trainer.calibration.quality import add_quality_penalty
from whovox_trainer.data.corpus import Corpus
from whovox_trainer.data.recording import Recording, read_first_seconds
from whovox_trainer.evaluation import GaHistory
from whovox_trainer.feature_selection.search import FeatureSelection, select_features
from whovox_trainer.features.projection import FEATURE_NAMES, Projection
from whovox_trainer.ga_validation import validate_ga
from whovox_trainer.paper_method.selection import select_by_paper_method
from whovox_trainer.recipe import Recipe
from whovox_trainer.training_data import TrainingData, load_training_data
from whovox_trainer.transform import linear
from whovox_trainer.transform.gradient_descent import learn_transform
from whovox_trainer.vq.codebook import Codebook, add_codebook, fit_centroids
from whovox_trainer.workers import Progress, Workers, ignore_progress, use_workers

BANDWIDTH_CLIP_SECONDS = 8

_LINEAR_METHODS = {"lda": linear.fit_lda, "pca": linear.fit_pca, "ica": linear.fit_ica}


@dataclass(frozen=True, eq=False)
class TrainingResult:
    """A trained base, with its feature selection if it has one."""

    base: Base
    selection: FeatureSelection | None
    held_out_recordings: list[Recording]  # of the speakers who were not trained on
    unreadable_count: int  # recordings that were skipped

    @property
    def ga_history(self) -> GaHistory | None:
        """The feature selection's fitness and weights, for a report."""
        if (selection := self.selection) is None:
            return None
        indices = selection.ranking.select_best(len(FEATURE_NAMES))
        weights = {FEATURE_NAMES[index]: selection.ranking.weights[index] for index in indices}
        return GaHistory([run.fitness for run in selection.runs], weights)


def train(
    corpora: str | os.PathLike[str] | Sequence[Corpus],
    recipe: Recipe | None = None,
    *,
    workers: Workers | None = None,
    cache: Path | None = None,
    progress: Progress = ignore_progress,
) -> TrainingResult:
    """Train a base on one corpus path, or on `corpora` that are paths or lists of recordings.

    Features, fitness values and checkpoints are kept in the directory `cache`, so an interrupted
    run resumes.
    """
    corpora = [corpora] if isinstance(corpora, str | os.PathLike) else corpora
    recipe, selection = recipe or Recipe(), None
    if recipe.kind == "encoder":  # A missing PyTorch or teacher must fail before the long work.
        from whovox_trainer.encoder.teachers import Teacher
        from whovox_trainer.encoder.training import train_encoder

        teacher = Teacher.load(recipe.teacher, recipe.teacher_features)
    # BLAS gets one thread, because its rounding may depend on the number of threads.
    with use_workers(workers) as pool, threadpool_limits(1):
        array_cache = Cache(cache or get_default_cache_directory())
        data = load_training_data(corpora, recipe, pool, array_cache, progress)
        held_out = _list_held_out_recordings(data, has_several_corpora=len(corpora) > 1)
        if recipe.kind == "selected":
            select = select_by_paper_method if recipe.method == "paper" else select_features
            selection = select(data)
            ranking = selection.ranking
            indices = ranking.select_best(recipe.k)
            weights = {FEATURE_NAMES[index]: round(ranking.weights[index]) for index in indices}
            projection = selection.create_projection(recipe.k)
            base = _build_ga_base(data, held_out, projection, {"features": weights})
        elif recipe.kind == "encoder":
            notes = {
                "teacher": Path(recipe.teacher).name,
                "size": recipe.size,
                "steps": recipe.steps,
            }
            base = finalise_base(data, train_encoder(data, teacher), notes)
        elif recipe.method == "ga":
            base = _build_ga_base(data, held_out, linear.evolve_transform(data), {})
        elif recipe.method == "gradient":
            base = build_vq_base(data, *learn_transform(data))
        else:
            base = build_vq_base(data, _LINEAR_METHODS[recipe.method](data))
    return TrainingResult(base, selection, held_out, data.unreadable_count)


def save_base(base: Base, output_file: OutputFile) -> None:
    """Write `base` under the file's lock, with a new check that it has no enrolled speakers."""
    with lock_file(output_file.path):
        write_output(output_file, EnrolledSet(base).to_bytes())


def build_vq_base(
    data: TrainingData,
    projection: Projection,
    codebook: Codebook | None = None,
    notes: dict[str, Any] | None = None,
) -> Base:
    """Return a calibrated base with `projection` and `codebook`, which defaults to k-means."""
    parameters = projection.create_parameters()
    features = data.speech_features, data.noise_features
    data.progress("Fitting the codebook", 0, 1)
    rng = data.recipe.create_rng("codebook")
    codebook = codebook or Codebook(fit_centroids(parameters, *features, rng))
    parameters = add_codebook(parameters, codebook, *features)
    data.progress("Fitting the codebook", 1, 1)
    return finalise_base(data, parameters, notes)


def finalise_base(
    data: TrainingData, parameters: BaseParameters, notes: dict[str, Any] | None
) -> Base:
    """Calibrate `parameters`, and return them as a base with the recipe's and the given `notes`."""
    recipe = data.recipe
    data.progress("Calibrating", 0, 1)
    cohort, prior = select_cohort(data, Base(parameters))
    recordings = [data.extractor[speaker.sessions[0]] for speaker in cohort]
    corpus_indices = [speaker.corpus_index for speaker in cohort]
    parameters = calibrate_base(parameters, recordings, corpus_indices, prior)
    if recipe.kind == "encoder":
        parameters = add_quality_penalty(data, parameters)
    else:
        sessions = (speaker.sessions[0].recordings for speaker in data.held_out_speakers)
        clips = (read_first_seconds(session, BANDWIDTH_CLIP_SECONDS) for session in sessions)
        parameters = add_bandwidth_penalty(parameters, clips)
    data.progress("Calibrating", 1, 1)
    recipe_notes = {
        "kind": recipe.kind,
        "method": recipe.method,
        "seed": recipe.seed,
        "trained_on_speakers": len(data.speakers),
        "calibrated_on_speakers": len(cohort),
    }
    # The round trip applies the loader's validation, so every trained base can be read again.
    return Base(decode_parameters(encode_parameters(parameters)), recipe_notes | (notes or {}))


def _build_ga_base(
    data: TrainingData, held_out: list[Recording], projection: Projection, notes: dict[str, Any]
) -> Base:
    """Return the base of the GA's `projection`, with the `ga_validation` note."""
    base = build_vq_base(data, projection, notes=notes)
    validation = validate_ga(data, held_out, projection, base, partial(build_vq_base, data))
    return Base(base.parameters, base.notes | {"ga_validation": validation})


def _list_held_out_recordings(data: TrainingData, *, has_several_corpora: bool) -> list[Recording]:
    """With several corpora, a speaker's name gets the corpus number, because names may repeat."""
    return [
        replace(recording, speaker=f"{speaker.corpus_index + 1}/{speaker.name}")
        if has_several_corpora
        else recording
        for speaker in data.held_out_speakers
        for session in speaker.sessions
        for recording in session.recordings
    ]
