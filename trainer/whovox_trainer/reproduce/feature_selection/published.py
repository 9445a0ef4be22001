"""The published results, on the Albayzín corpus. Errors are percentages."""

import numpy as np

from whovox_trainer.feature_selection.ranking import Ranking
from whovox_trainer.features.projection import FEATURE_NAMES
from whovox_trainer.reproduce.feature_selection.protocol import SUBSET_SIZES

# By utterance set, enrolment utterances per speaker, and system.
TABLE_2 = {
    ("test", 2, "unweighted"): 12.00,
    ("test", 2, "weighted"): 9.05,
    ("validation", 2, "unweighted"): 12.25,
    ("validation", 2, "weighted"): 4.75,
    ("test", 3, "unweighted"): 7.15,
    ("test", 3, "weighted"): 6.10,
    ("validation", 3, "unweighted"): 6.30,
    ("validation", 3, "weighted"): 1.85,
}

# The average weight of Table 3, then the average ranks of Table 4, in the order of SERIES.
SERIES = ("2U+3U", "2U", "3U")
_FEATURE_ROWS = {
    "c01": (103, 24.50, 27.25, 21.71),
    "c02": (170, 16.10, 16.13, 16.00),
    "c03": (142, 20.60, 20.13, 21.14),
    "c04": (155, 20.20, 21.38, 19.00),
    "c05": (123, 23.10, 24.88, 21.29),
    "c06": (177, 15.70, 15.88, 15.43),
    "c07": (186, 13.60, 14.25, 12.86),
    "c08": (215, 8.79, 10.00, 7.57),
    "c09": (234, 3.97, 3.38, 4.57),
    "c10": (231, 11.40, 11.50, 11.29),
    "c11": (173, 17.30, 15.75, 18.86),
    "c12": (146, 20.10, 21.00, 19.29),
    "d01": (106, 21.30, 21.38, 21.29),
    "d02": (151, 17.60, 19.25, 16.00),
    "d03": (63, 27.50, 25.63, 29.43),
    "d04": (69, 26.20, 24.38, 28.00),
    "d05": (94, 25.30, 28.88, 21.71),
    "d06": (100, 23.30, 17.88, 28.71),
    "d07": (200, 15.50, 19.63, 11.29),
    "d08": (133, 20.80, 20.38, 21.14),
    "d09": (197, 16.10, 15.00, 17.29),
    "d10": (111, 22.40, 21.75, 23.00),
    "d11": (169, 18.80, 23.50, 14.14),
    "d12": (118, 24.20, 28.88, 19.43),
    "dd01": (158, 19.90, 18.38, 21.43),
    "dd02": (82, 25.00, 23.75, 26.29),
    "dd03": (178, 17.10, 16.25, 17.86),
    "dd04": (199, 15.00, 16.38, 13.71),
    "dd05": (103, 25.30, 21.25, 29.29),
    "dd06": (152, 20.70, 19.88, 21.43),
    "dd07": (177, 15.80, 16.75, 14.86),
    "dd08": (106, 22.90, 21.00, 24.86),
    "dd09": (97, 23.50, 26.38, 20.57),
    "dd10": (117, 23.40, 23.00, 23.86),
    "dd11": (185, 17.30, 17.25, 17.43),
    "dd12": (164, 18.40, 17.88, 19.00),
    "E": (89, 25.60, 24.00, 27.14),
    "dE": (137, 16.90, 10.88, 22.86),
}
WEIGHTS, *_RANKS = np.array([_FEATURE_ROWS[name] for name in FEATURE_NAMES]).T

_TABLE_5_ROWS = {
    ("unweighted", 2): (
        10.54, 14.42, 15.58, 17.21, 20.88, 21.29, 22.33, 29.88, 31.71, 41.33, 41.75
    ),
    ("unweighted", 3): (6.96, 8.75, 10.46, 11.42, 13.96, 13.92, 14.04, 21.29, 22.33, 32.58, 31.13),
    ("unweighted", 4): (5.00, 6.63, 8.04, 8.92, 11.54, 11.88, 11.67, 18.38, 18.29, 26.88, 25.67),
    ("unweighted", 5): (4.33, 4.38, 6.50, 6.17, 8.08, 8.17, 8.67, 15.04, 14.79, 22.42, 21.88),
    ("weighted", 2): (8.88, 10.83, 13.71, 15.21, 19.04, 20.38, 19.42, 28.08, 28.38, 41.79, 42.25),
    ("weighted", 3): (5.71, 6.96, 8.00, 8.71, 12.67, 11.67, 12.13, 19.92, 20.00, 31.92, 29.96),
    ("weighted", 4): (3.63, 4.71, 5.83, 7.00, 9.21, 8.79, 9.88, 16.13, 15.75, 24.96, 24.92),
    ("weighted", 5): (2.83, 3.33, 3.92, 4.79, 6.83, 7.04, 6.96, 12.88, 13.00, 22.71, 22.08),
}  # fmt: skip
# By system, K and enrolment utterances per speaker.
TABLE_5 = {
    (system, k, enrolment_count): error
    for (system, enrolment_count), row in _TABLE_5_ROWS.items()
    for k, error in zip(SUBSET_SIZES, row, strict=True)
}


def get_ranking(series: str) -> Ranking:
    """Return the ranks of `series` in Table 4, with the weights of Table 3."""
    return Ranking(_RANKS[SERIES.index(series)], WEIGHTS)
