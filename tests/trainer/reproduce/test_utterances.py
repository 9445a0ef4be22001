import numpy as np
import soundfile

from whovox_trainer.cache import Cache
from whovox_trainer.data.recording import Recording
from whovox_trainer.reproduce.feature_selection import utterances
from whovox_trainer.reproduce.feature_selection.protocol import Protocol
from whovox_trainer.workers import Workers


def test_read_utterances_stops_at_speaker_limit_and_uses_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(utterances, "MAX_SPEAKER_COUNT", 3)
    monkeypatch.setattr(utterances, "UTTERANCE_SECONDS", 0.03)
    rng, recordings = np.random.default_rng(0), []
    for index in range(20):  # Recordings with an odd index are too short.
        recordings.append(Recording(tmp_path / f"{index}.wav", str(index)))
        soundfile.write(recordings[-1].path, rng.normal(0, 0.1, 16000 // (1 + index % 2)), 16000)
    steps = []

    def read_features():
        with Workers(1) as workers:
            return utterances.read_utterances(
                recordings,
                Protocol(group_size=2),
                workers,
                Cache(tmp_path / "cache"),
                lambda _, *step: steps.append(step),
            )

    features = read_features()
    assert [int(name) % 2 for name in features] == [0, 0, 0]
    cache_entries = [np.load(path) for path in tmp_path.glob("cache/*/*.npy")]
    assert sum(len(entry) > 0 for entry in cache_entries) == 3
    assert steps[-1] == (len(cache_entries), len(cache_entries))
    monkeypatch.setattr(utterances, "compute_mfcc", None)
    np.testing.assert_equal(read_features(), features)
