"""Figure 6: speaker verification with universal background models (UBMs) from sketches and EM."""

from collections.abc import Sequence

from whovox_trainer.data.recording import Recording
from whovox_trainer.errors import CorpusError
from whovox_trainer.evaluation import GmmUbmEvaluation, evaluate_gmm_ubm
from whovox_trainer.mixture import fit
from whovox_trainer.mixture.ubm import extract_corpus_features, train_ubm_by_em
from whovox_trainer.reproduce.compressive_gmm.protocol import Protocol
from whovox_trainer.sketch import Design
from whovox_trainer.sketch.speech_features import resolve_codebook_base
from whovox_trainer.speaker_split import MIN_SPEAKER_COUNT, collect_speakers
from whovox_trainer.workers import Progress, Workers


def split_speakers(
    recordings: Sequence[Recording], protocol: Protocol
) -> tuple[list[Recording], list[Recording]]:
    """Return the UBM's training recordings and the test recordings, of disjoint speakers.

    Speakers with several sessions are preferred for the test set.
    """
    speakers = collect_speakers([recordings])
    if len(speakers) < MIN_SPEAKER_COUNT:
        raise CorpusError(
            f"Figure 6 needs {MIN_SPEAKER_COUNT} speakers, and found {len(speakers)}; "
            "give a larger corpus"
        )
    speakers = [speakers[index] for index in protocol.create_rng(6).permutation(len(speakers))]
    speakers.sort(key=lambda speaker: len(speaker.sessions) > 1)
    names = [speaker.name for speaker in speakers]
    set_size = min(len(names) // 2, protocol.max_speaker_count)
    training_names, test_names = set(names[:set_size]), set(names[-set_size:])
    return (
        [recording for recording in recordings if recording.speaker in training_names],
        [recording for recording in recordings if recording.speaker in test_names],
    )


def compare_ubms(
    training_recordings: Sequence[Recording],
    test_recordings: Sequence[Recording],
    protocol: Protocol,
    workers: Workers,
    progress: Progress,
) -> GmmUbmEvaluation:
    """Score the same trials with a UBM from EM and one per sketch size, on `compact`'s features."""
    base, component_count = resolve_codebook_base(), protocol.ubm_component_count
    frames = extract_corpus_features(training_recordings, base, workers, progress)
    step_count = len(protocol.ubm_frequency_counts) + 1
    progress("Figure 6", 0, step_count)
    ubms = {"EM": train_ubm_by_em(frames, component_count, protocol.seed)}
    design = Design(size=max(protocol.ubm_frequency_counts), seed=protocol.seed)
    sketch = design.create_sketch(frames, base).add_points(frames)
    for frequency_count in protocol.ubm_frequency_counts:
        progress("Figure 6", len(ubms), step_count)
        ubms[f"m = {frequency_count:,}"] = fit(
            sketch.truncate(frequency_count), component_count, seed=protocol.seed
        )
    progress("Figure 6", step_count, step_count)
    return evaluate_gmm_ubm(test_recordings, ubms, base, workers=workers, progress=progress)
