"""Reads a list of verification trials in VoxCeleb's or Kaldi's format."""

from array import array
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from whovox_trainer.data.kaldi import read_list_lines
from whovox_trainer.errors import CorpusError

_KALDI_KEYS = {"target": True, "nontarget": False}
_VOXCELEB_KEYS = {"1": True, "0": False}


@dataclass(frozen=True, eq=False)
class TrialList:
    """Trials in the order of the list. The indices refer to `names`."""

    names: list[str]
    enrolment_indices: np.ndarray
    test_indices: np.ndarray
    is_target: np.ndarray | None  # None for a list without keys


def read_trial_list(path: Path) -> TrialList:
    """Read lines of `1|0 ENROLMENT TEST`, `ENROLMENT TEST target|nontarget` or `ENROLMENT TEST`."""
    indices_by_name: dict[str, int] = {}
    index_pairs, keys = array("i"), array("b")
    for location, text in read_list_lines(path):
        if "\0" in text:
            raise CorpusError(f"{location}: this has a zero byte; save the list as text in UTF-8")
        match text.split():
            case [enrolment, test, key] if key.lower() in _KALDI_KEYS:
                keys.append(_KALDI_KEYS[key.lower()])
            case [key, enrolment, test] if key in _VOXCELEB_KEYS:
                keys.append(_VOXCELEB_KEYS[key])
            case [enrolment, test]:
                pass
            case _:
                raise CorpusError(
                    f"{location}: {text[:60]!r} is not a trial; expected `1|0 ENROLMENT TEST` or "
                    "`ENROLMENT TEST target|nontarget`, separated by spaces"
                )
        index_pairs.extend(
            indices_by_name.setdefault(name, len(indices_by_name)) for name in (enrolment, test)
        )
        if len(keys) not in (0, len(index_pairs) // 2):
            raise CorpusError(
                f"{location}: only some lines up to here have a target or nontarget key; "
                "give all or none"
            )
    if not index_pairs:
        raise CorpusError(f"{path} has no trials; write one per line, as in `1 ENROLMENT TEST`")
    enrolment_indices, test_indices = np.array(index_pairs, np.int32).reshape(-1, 2).T
    is_target = np.array(keys, bool) if keys else None
    return TrialList(list(indices_by_name), enrolment_indices, test_indices, is_target)
