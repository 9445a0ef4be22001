"""The split of a speaker's audio into an enrolment and test audio."""

import numpy as np
import soundfile

from whovox_trainer.data.recording import Recording
from whovox_trainer.evaluation.protocol import Protocol, split_speaker_audio


def test_split_speaker_audio_drops_short_remainders(tmp_path):
    # Enrolling 20 s leaves 1 s of the third file of a, and reading 80 s takes 1 s of b's last.
    recordings = []
    for session, durations in {"a": [7] * 5, "b": [2, 77, 9]}.items():
        for index, seconds in enumerate(durations):
            path = tmp_path / f"{session}{index}.wav"
            soundfile.write(path, np.zeros(16000 * seconds), 16000)
            recordings.append(Recording(path, "Ada", session))
    split = split_speaker_audio(recordings, Protocol())
    test_durations = {
        condition: [len(segment) / 16000 for segment in segments]
        for condition, segments in split.test_by_condition.items()
    }
    assert test_durations == {"same_session": [7, 7], "other_session": [2, 77]}
