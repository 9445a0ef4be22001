"""The results as tables of text, which the terminal and the HTML page both show."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from whovox_trainer.evaluation.comparison import Comparison
from whovox_trainer.evaluation.corpus_evaluation import Evaluation
from whovox_trainer.evaluation.gmm_ubm import GmmUbmEvaluation
from whovox_trainer.evaluation.metrics import TARGET_PRIORS, Detection
from whovox_trainer.evaluation.protocol import format_condition
from whovox_trainer.evaluation.trial_scoring import TrialScores

type Result = (
    Evaluation | TrialScores | GmmUbmEvaluation | Comparison[Evaluation] | Comparison[TrialScores]
)

INTERVAL_NOTE = "Ranges in parentheses are 95% confidence intervals, clustered by speaker."

_SESSION_DEFINITION = (
    "A session is one day, room and microphone. Test clips are from the enrolment's session (same "
    "session) or not (other session)."
)
_IDENTIFICATION_DEFINITION = (
    "Identification error is the fraction of clips whose top-scoring speaker is wrong."
)
_DETECTION_DEFINITIONS = (
    "A trial scores a clip against one enrolled speaker: the clip's own (target trial) or another "
    "(impostor trial).",
    "The EER is the error rate at the threshold that rejects the same fraction of target trials as "
    "it accepts of impostor trials.",
    "minDCF is the minimum detection cost at the given prior probability of a target trial: 0 is "
    "perfect, and 1 equals rejecting every trial.",
)
_GMM_UBM_DEFINITION = (
    "GMM-UBM models a speaker by adapting a Gaussian mixture of other speakers, the universal "
    "background model (UBM)."
)
_OPEN_SET_DEFINITIONS = (
    'Open-set identification answers "unknown" unless the top score reaches the threshold.',
    "Scores are in bits: about one in 2^s impostor trials reaches a score of s.",
    "The FAR is the fraction of clips by impostors (speakers who are not enrolled) that are "
    "accepted as any enrolled speaker.",
    "An enrolled speaker's clip is correctly identified, misidentified as another speaker, or "
    "unknown.",
)


@dataclass(frozen=True)
class Table:
    """A table whose first row has the column headings. A row with empty cells starts a group."""

    title: str
    rows: list[list[str]]
    advice: str = ""  # Conclusions from the values, one per line.
    definitions: tuple[str, ...] = ()  # Of the terms in the table.


def build_tables(result: Result) -> list[Table]:
    """Return every metric of `result` that is not a curve."""
    if isinstance(result, Comparison):
        tables_by_base = [build_tables(base_result) for base_result in result.results.values()]
        return [
            _merge_tables(dict(zip(result.results, corresponding, strict=True)))
            for corresponding in zip(*tables_by_base, strict=True)
        ]
    if isinstance(result, Evaluation):
        return [_build_accuracy_table(result), _build_open_set_table(result)]
    if isinstance(result, GmmUbmEvaluation):
        return _build_ubm_tables(result)
    return [_build_trial_table(result)]


def _merge_tables(table_by_base: Mapping[str, Table]) -> Table:
    """Return one table with a column for each base. Each original column becomes a row group."""
    groups: dict[str, dict[str, dict[str, str]]] = {}  # By heading, row label and base.
    advice_lines: dict[str, list[str]] = {}
    for name, table in table_by_base.items():
        (_, *headings), *body = table.rows
        for label, *cells in body:
            for heading, cell in zip(headings, cells, strict=True):
                groups.setdefault(heading, {}).setdefault(label, {})[name] = cell
        for line in table.advice.splitlines():
            advice_lines.setdefault(line, []).append(name)
    base_count, rows = len(table_by_base), [["Base", *table_by_base]]
    for heading, group in groups.items():
        rows.append([heading[0].upper() + heading[1:], *[""] * base_count])
        for label, cell_by_base in group.items():
            rows.append([f"  {label}", *(cell_by_base.get(name, "none") for name in table_by_base)])
    advice = [
        line if len(names) == base_count else f"{', '.join(names)}: {line}"
        for line, names in sorted(advice_lines.items(), key=lambda item: len(item[1]) == base_count)
    ]
    return replace(next(iter(table_by_base.values())), rows=rows, advice="\n".join(advice))


def _build_trial_table(result: TrialScores) -> Table:
    rows = [["", "all trials"], ["Trials", f"{len(result.scores):,}"]]
    definitions: tuple[str, ...] = ()
    if result.detection:
        rows += [*_format_count_rows([result.detection]), *_format_error_rows([result.detection])]
        definitions = _DETECTION_DEFINITIONS
    if result.is_gmm_ubm:
        return Table("GMM-UBM verification", rows, definitions=(_GMM_UBM_DEFINITION, *definitions))
    return Table("Verification", rows, definitions=definitions)


def _build_ubm_tables(result: GmmUbmEvaluation) -> list[Table]:
    tables: list[Table] = []
    definitions = (_GMM_UBM_DEFINITION, _SESSION_DEFINITION, *_DETECTION_DEFINITIONS)
    for condition, detection_by_ubm in result.conditions.items():
        detections = detection_by_ubm.values()
        rows = [
            ["Background", *detection_by_ubm],
            *_format_count_rows(detections),
            *_format_error_rows(detections),
        ]
        title = f"GMM-UBM verification, {format_condition(condition)}"
        tables.append(Table(title, rows, definitions=() if tables else definitions))
    return tables


def _build_accuracy_table(result: Evaluation) -> Table:
    conditions, protocol = list(result.conditions.values()), result.protocol
    rows = [
        ["", *map(format_condition, result.conditions)],
        ["Speakers", *(f"{condition.speaker_count:,}" for condition in conditions)],
        ["Test clips", *(f"{condition.clip_count:,}" for condition in conditions)],
        [
            f"Identification error among {conditions[0].candidate_count} speakers",
            *(str(condition.identification_error) for condition in conditions),
        ],
        *_format_error_rows([condition.detection for condition in conditions]),
    ]
    title = (
        f"Accuracy, with enrolments of up to {protocol.enrolment_seconds:g} s "
        f"and test clips of up to {protocol.clip_seconds:g} s"
    )
    definitions = (_SESSION_DEFINITION, _IDENTIFICATION_DEFINITION, *_DETECTION_DEFINITIONS)
    return Table(title, rows, definitions=definitions)


def _format_count_rows(detections: Collection[Detection]) -> list[list[str]]:
    return [
        ["Target trials", *(f"{detection.target_counts.sum():,}" for detection in detections)],
        ["Impostor trials", *(f"{detection.impostor_counts.sum():,}" for detection in detections)],
    ]


def _format_error_rows(detections: Collection[Detection]) -> list[list[str]]:
    rows = [["Equal error rate (EER)", *(str(detection.eer) for detection in detections)]]
    for prior in TARGET_PRIORS:
        costs = (f"{detection.min_dcf(prior):.3f}" for detection in detections)
        rows.append([f"minDCF, target prior {prior}", *costs])
    return rows


def _build_open_set_table(result: Evaluation) -> Table:
    target_far = f"{100 * result.protocol.false_accept:g}%"
    column_by_heading = {"default": result.default}
    if result.chosen:
        column_by_heading[f"chosen for {target_far} FAR"] = result.chosen
    columns = column_by_heading.values()
    rows = [
        ["", *column_by_heading],
        ["Threshold (bits)", *(f"{column.threshold:.2f}" for column in columns)],
        ["Speakers tested", *(f"{column.speaker_count:,}" for column in columns)],
        ["False acceptance rate (FAR)", *(str(column.strangers_named) for column in columns)],
    ]
    for condition in result.conditions:
        for label, rates_by_column in (
            ("Correctly identified", [column.correct_rates for column in columns]),
            ("Misidentified", [column.misidentification_rates for column in columns]),
        ):
            cells = (str(rates.get(condition, "no clips")) for rates in rates_by_column)
            rows.append([f"{label}, {format_condition(condition)}", *cells])
    title = f"Open-set identification, with an enrolled set of {result.default.set_size}"
    return Table(title, rows, _format_threshold_advice(result, target_far), _OPEN_SET_DEFINITIONS)


def _format_threshold_advice(result: Evaluation, target_far: str) -> str:
    if not (chosen := result.chosen):
        return ""
    lines = [
        f"--threshold {chosen.threshold:.2f} was chosen for a FAR of {target_far} on "
        f"{result.speaker_count - chosen.speaker_count:,} speakers. Its FAR on the other "
        f"{chosen.speaker_count:,} speakers is {chosen.strangers_named.value:.2%}."
    ]
    if result.safer_threshold is not None:
        lines.append(
            f"--threshold {result.safer_threshold:.2f} is safer: it meets {target_far} on both "
            "groups of speakers. No unused speakers remain to validate it."
        )
    lines.append(
        f"These thresholds are valid for an enrolled set of {chosen.set_size}. A larger set needs "
        "a higher threshold."
    )
    return "\n".join(lines)
