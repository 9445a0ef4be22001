"""The split into training speakers and held-out speakers."""

import numpy as np

from whovox_trainer.speaker_split import CorpusSpeaker, hold_out_speakers


def test_hold_out_speakers_partitions_and_prefers_single_sessions():
    speakers = [
        CorpusSpeaker(0, str(index), tuple(range(session_count)), (900,) * session_count)
        for index, session_count in enumerate([1, 2] * 10)
    ]
    training, held_out = hold_out_speakers(speakers, 50, np.random.default_rng(0))
    assert sorted(training + held_out, key=speakers.index) == speakers
    assert [len(speaker.sessions) for speaker in held_out] == [1] * 4
