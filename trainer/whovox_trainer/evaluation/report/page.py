"""Renders results as one HTML page that loads no resource and runs no script."""

import base64
from collections.abc import Iterator, Mapping
from dataclasses import replace
from importlib import resources

import jinja2

from whovox.base import Base
from whovox_trainer.evaluation.comparison import Comparison
from whovox_trainer.evaluation.corpus_evaluation import Evaluation
from whovox_trainer.evaluation.gmm_ubm import GmmUbmEvaluation
from whovox_trainer.evaluation.identification import ConditionResult
from whovox_trainer.evaluation.protocol import format_condition
from whovox_trainer.evaluation.report import figures
from whovox_trainer.evaluation.report.figures import Figure
from whovox_trainer.evaluation.report.ga_summary import GaHistory, tabulate_ga_validation
from whovox_trainer.evaluation.report.tables import INTERVAL_NOTE, Result, build_tables
from whovox_trainer.evaluation.trial_scoring import TrialScores


def render_page(result: Result, title: str, ga_history: GaHistory | None = None) -> str:
    """Return the HTML of `result`. The template escapes every name."""
    results = result.results if isinstance(result, Comparison) else {"": result}
    first_result = next(iter(results.values()))
    bases = {name: base_result.base for name, base_result in results.items()}
    # Without the notes, which come from a file and could override these entries.
    descriptions = {name: Base(base.parameters).describe() for name, base in bases.items()}
    page_figures = list(_plot_result(result))
    if ga_history:
        page_figures += [
            figures.plot_ga_fitness(ga_history.fitness_by_run),
            figures.plot_feature_ranking(ga_history.ranked_weights, descriptions[""]["k"]),
        ]
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    template = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    return environment.from_string(template).render(
        title=title,
        bases=descriptions,
        tables=[*build_tables(result), *tabulate_ga_validation(bases)],
        interval_note=INTERVAL_NOTE,
        notes=result.notes,
        figures=page_figures,
        confusion=_describe_confusion(result) if isinstance(result, Evaluation) else None,
        exclusions={} if isinstance(first_result, TrialScores) else first_result.exclusions,
        unreadable=result.unreadable,
    )


def _describe_confusion(result: Evaluation) -> dict[str, object]:
    """Return the template's variables for the confusion matrix of the first condition."""
    name, condition = next(iter(result.conditions.items()))
    rows = condition.confusion
    names_without_clips = {top_name for row in rows.values() for top_name in row} - rows.keys()
    return {
        "condition": format_condition(name),
        "rows": rows,
        "columns": [*rows, *sorted(names_without_clips)],
        "speaker_count": condition.speaker_count,
    }


def _plot_result(result: Result) -> Iterator[Figure]:
    if isinstance(result, Comparison):
        yield from _plot_comparison(result.results)
    elif isinstance(result, GmmUbmEvaluation):
        for condition, detections in result.conditions.items():
            yield _qualify_title(figures.plot_det_curves(detections), format_condition(condition))
    elif isinstance(result, Evaluation):
        conditions = {format_condition(name): value for name, value in result.conditions.items()}
        det_figure, *error_figures = _plot_curves(conditions)
        yield from (det_figure, _plot_histograms(result), *error_figures)
    elif result.detection:
        yield figures.plot_det_curves({"all trials": result.detection})
        yield _plot_histograms(result)


def _plot_comparison(results: Mapping[str, Evaluation | TrialScores]) -> Iterator[Figure]:
    """Yield figures with a curve for each base, and then each base's score histograms."""
    evaluations = {
        name: result for name, result in results.items() if isinstance(result, Evaluation)
    }
    detections = {
        name: result.detection
        for name, result in results.items()
        if isinstance(result, TrialScores) and result.detection
    }
    if detections:
        yield figures.plot_det_curves(detections)
    if evaluations:
        columns = []
        for condition in next(iter(evaluations.values())).conditions:
            curves = {name: result.conditions[condition] for name, result in evaluations.items()}
            qualifier = format_condition(condition)
            columns.append([_qualify_title(figure, qualifier) for figure in _plot_curves(curves)])
        for row in zip(*columns, strict=True):  # The conditions are side by side.
            yield from row
    for name in [*evaluations, *detections]:
        yield _qualify_title(_plot_histograms(results[name]), name)


def _plot_curves(results: Mapping[str, ConditionResult]) -> list[Figure]:
    """Return the DET figure and the two error figures, with a curve for each of `results`."""
    candidate_count = next(iter(results.values())).candidate_count
    by_clip = {name: result.error_by_clip_seconds for name, result in results.items()}
    by_enrolment = {name: result.error_by_enrolment_seconds for name, result in results.items()}
    curve_figures = (
        figures.plot_det_curves({name: result.detection for name, result in results.items()}),
        figures.plot_error_by_clip_duration(by_clip, candidate_count),
        figures.plot_error_by_enrolment_duration(by_enrolment, candidate_count),
    )
    return [figures.add_legend(figure, results) for figure in curve_figures]


def _plot_histograms(result: Evaluation | TrialScores) -> Figure:
    if isinstance(result, TrialScores):
        detections = {"all trials": result.detection} if result.detection else {}
        unit = "bits per frame" if result.is_gmm_ubm else "bits"
        return figures.plot_score_histograms(detections, {}, unit)
    thresholds = {"default threshold": result.default.threshold}
    if result.chosen:
        thresholds["chosen threshold"] = result.chosen.threshold
    detections = {
        format_condition(name): condition.detection for name, condition in result.conditions.items()
    }
    return figures.plot_score_histograms(detections, thresholds)


def _qualify_title(figure: Figure, qualifier: str) -> Figure:
    return replace(figure, title=f"{figure.title}, {qualifier}")
