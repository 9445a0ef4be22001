"""Finds the speakers of a transcript's cues and words among the turns of a diarisation."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from whovox.results import Turn

MAX_DISTANCE_SECONDS = 1.0  # from a cue or a word to the nearest turn
SENTENCE_ENDINGS = (".", "?", "!", "\u2026", "\u3002", "\uff1f", "\uff01")
MAX_BOUNDARY_SHIFT_SECONDS = 0.6


class Word(NamedTuple):
    """A part of a cue's text. Its times are in seconds, or None if the transcript has none."""

    text: str
    start: float | None
    end: float | None


class WordRun(NamedTuple):
    """Consecutive words of one cluster, and a turn of that cluster."""

    words: slice
    turn: Turn | None


class TurnIndex:
    """Looks up ordered, disjoint `turns` by time, and counts the cues that are near none."""

    def __init__(self, turns: Sequence[Turn]) -> None:
        self._turns = turns
        self._starts, self._ends = [turn.start for turn in turns], [turn.end for turn in turns]
        self.unmatched_count = 0

    def split_cue(self, start: float, end: float, words: Sequence[Word] = ()) -> list[WordRun]:
        """Return the runs of `words` by speaker. A cue without word times is one run."""
        next_starts = [*(word.start for word in words[1:]), None]
        turns = list(map(self._find_word_turn, words, next_starts, strict=False))
        if (previous_turn := next(filter(None, turns), None)) is None:
            turn = self.find_turn(start, end)
            self.unmatched_count += turn is None
            return [WordRun(slice(0, len(words)), turn)]
        word_turns = [previous_turn := turn or previous_turn for turn in turns]
        _align_with_sentences(words, word_turns)
        runs, first = [], 0
        for _, group in groupby(word_turns, lambda turn: turn.cluster):
            runs.append(WordRun(slice(first, first + len(list(group))), word_turns[first]))
            first = runs[-1].words.stop
        return runs

    def find_turn(self, start: float, end: float) -> Turn | None:
        """Return a turn of the cluster that overlaps the interval most, or else the nearest."""
        first = bisect_left(self._ends, start - MAX_DISTANCE_SECONDS)
        turns = self._turns[first : bisect_right(self._starts, end + MAX_DISTANCE_SECONDS)]
        overlaps = {turn: min(end, turn.end) - max(start, turn.start) for turn in turns}
        totals: Counter[int] = Counter()
        for turn, overlap in overlaps.items():
            totals[turn.cluster] += round(1000 * max(overlap, 0))
        return max(turns, key=lambda turn: (totals[turn.cluster], overlaps[turn]), default=None)

    def _find_word_turn(self, word: Word, next_start: float | None) -> Turn | None:
        """Whisper can extend a word over the following pause, and even into the next word."""
        if word.start is None or word.end is None:
            return None
        end = word.end if next_start is None else min(word.end, next_start)
        return self.find_turn(word.start, max(end, word.start))


def _align_with_sentences(words: Sequence[Word], turns: list[Turn]) -> None:
    """Move a change of speaker by one word, if that puts it at the end of a sentence.

    Word times and turn boundaries are each uncertain by a few tenths of a second.
    """
    ends_sentence = [word.text.rstrip().endswith(SENTENCE_ENDINGS) for word in words]
    is_short = [(word.end or 0) - (word.start or 0) <= MAX_BOUNDARY_SHIFT_SECONDS for word in words]
    for index in range(1, len(words)):
        if turns[index].cluster == turns[index - 1].cluster or ends_sentence[index - 1]:
            continue
        if is_short[index - 1] and (index == 1 or ends_sentence[index - 2]):
            turns[index - 1] = turns[index]
        elif ends_sentence[index] and index + 1 < len(words):
            turns[index] = turns[index - 1]
