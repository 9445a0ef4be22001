"""Measures a base on a corpus or on a trial list, with the scores of `whovox.scoring`.

    result = evaluate("recordings", "compact", Protocol(false_accept=0.01))
    result.conditions["other_session"].identification_error
    Report("report.html").write(result)

`corpus_evaluation` splits each speaker's audio (`protocol`), reduces it to templates and statistics
(`speaker_trials`), groups the speakers into cohorts (`speakers`), and scores each cohort for
closed-set (`score_matrix`, `identification`) and open-set (`open_set`) identification.
"""

from whovox_trainer.evaluation.comparison import Comparison, compare_on_corpus, compare_on_trials
from whovox_trainer.evaluation.corpus_evaluation import Evaluation, evaluate
from whovox_trainer.evaluation.gmm_ubm import GmmUbmEvaluation, evaluate_gmm_ubm
from whovox_trainer.evaluation.protocol import Protocol
from whovox_trainer.evaluation.report.ga_summary import GaHistory
from whovox_trainer.evaluation.report.writer import Report
from whovox_trainer.evaluation.trial_scoring import TrialScores, score_trials

__all__ = [
    "Comparison",
    "Evaluation",
    "GaHistory",
    "GmmUbmEvaluation",
    "Protocol",
    "Report",
    "TrialScores",
    "compare_on_corpus",
    "compare_on_trials",
    "evaluate",
    "evaluate_gmm_ubm",
    "score_trials",
]
