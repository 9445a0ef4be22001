"""`whovox train`: trains a base model on speech corpora."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

import whovox
from whovox.errors import WhovoxError
from whovox.storage.output_file import OutputFile, check_outputs
from whovox.storage.output_kinds import BASE, PLOT, REPORT
from whovox_cli import extras, options
from whovox_cli.commands import enroll, profile
from whovox_cli.ui import output, progress
from whovox_cli.ui.training import print_base, print_candidates

if TYPE_CHECKING:
    from whovox_firmware_sim import Limits
    from whovox_trainer.model_search import DeviceCost
    from whovox_trainer.recipe import Method, Recipe

DEFAULT_DEVICE_SPEAKER_COUNT = 20
DEFAULT_TARGET = "cortex-m4"

_METHOD, _DATA, _FRONT_END = "Method", "Augmentation data", "Front end"
_GA, _ENCODER, _DEVICE = "Genetic algorithm (GA)", "Encoder", "Device limits"

# Recipe settings, the methods that use them, and the options that select those methods.
_METHOD_SETTINGS = (
    (
        ("runs", "generations", "population"),
        ("selected", "paper", "ga"),
        "the GA: --kind selected, --paper or --method ga",
    ),
    (("steps",), ("gradient", "encoder"), "--method gradient or --kind encoder"),
    (
        ("size", "groups", "teacher", "teacher_features", "alterations"),
        ("encoder",),
        "--kind encoder",
    ),
)
_FRONT_END_SETTINGS = ("hop", "bands", "label_every", "mean_normalisation")
_RECIPE_SETTINGS = (
    "k",
    *_FRONT_END_SETTINGS,
    *(n for names, *_ in _METHOD_SETTINGS for n in names),
)
_SKETCH_PARAMETERS = ("sketch_path", "output_path", "seed", "thread_count", "force", "as_json")


def _make_option(name: str, metavar: str | None, group: str | None, text: str, **extra: Any) -> Any:
    return typer.Option(name, metavar=metavar, help=text, rich_help_panel=group, **extra)


def run_train(
    context: typer.Context,
    output_path: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="Write the base to this file.")
    ],
    corpora: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="CORPUS",
            help="Each corpus is a directory with one subdirectory per speaker, a CSV file of "
            "path, speaker and session, or a Kaldi data directory.",
        ),
    ] = None,
    seed: Annotated[
        int, _make_option("--seed", "N", None, "Seed the random numbers with N.", min=0)
    ] = 0,
    enrolls_speakers: Annotated[
        bool, _make_option("--enroll", None, None, "Also enroll the speakers of the corpora.")
    ] = False,
    report_path: Annotated[
        Path | None,
        _make_option(
            "--report", "FILE.html", None, "Also write a report on the held-out speakers."
        ),
    ] = None,
    force: Annotated[
        bool, _make_option("--force", None, None, "Replace FILE even if it is not just a base.")
    ] = False,
    as_json: options.Json = False,
    kind: Annotated[
        Literal["selected", "transformed", "encoder"] | None,
        _make_option(
            "--kind",
            None,
            _METHOD,
            "Select MFCC features by the GA (the default), learn a linear transform, or train a "
            "neural encoder.",
        ),
    ] = None,
    method: Annotated[
        Literal["gradient", "lda", "pca", "ica", "ga"] | None,
        _make_option(
            "--method",
            None,
            _METHOD,
            "Learn the transform by this method. The default is gradient.",
        ),
    ] = None,
    paper: Annotated[
        bool,
        _make_option(
            "--paper",
            None,
            _METHOD,
            "Use the feature selection paper's front end, groups and fitness.",
        ),
    ] = False,
    sketch_path: Annotated[
        Path | None,
        _make_option(
            "--from-sketch",
            "FILE.wvs",
            _METHOD,
            "Refit a codebook to this sketch, without a corpus.",
        ),
    ] = None,
    k: Annotated[
        int | None, _make_option("-k", "K", _METHOD, "Keep K features, or embedding dimensions.")
    ] = None,
    steps: Annotated[
        int | None, _make_option("--steps", "N", _METHOD, "Take N steps of gradient descent.")
    ] = None,
    noise_directories: Annotated[
        list[Path] | None,
        _make_option(
            "--noise", "DIR", _DATA, "Use the recordings in DIR as noise. It may be repeated."
        ),
    ] = None,
    room_directories: Annotated[
        list[Path] | None,
        _make_option(
            "--rooms", "DIR", _DATA, "Use the room impulse responses in DIR. It may be repeated."
        ),
    ] = None,
    runs: Annotated[
        int | None,
        _make_option("--runs", "N", _GA, "Run the GA on N groups of speakers. The default is 10."),
    ] = None,
    generations: Annotated[
        int | None,
        _make_option("--generations", "N", _GA, "Evolve N generations per run. The default is 30."),
    ] = None,
    population: Annotated[
        int | None,
        _make_option(
            "--population", "N", _GA, "Keep N individuals per generation. The default is 50."
        ),
    ] = None,
    size: Annotated[
        Literal["small", "large"] | None,
        _make_option(
            "--size",
            None,
            _ENCODER,
            "Use the layers of `robust` (small, the default) or `large`.",
        ),
    ] = None,
    groups: Annotated[
        int | None,
        _make_option(
            "--groups", "N", _ENCODER, "Put N groups of 16 speakers in a batch. The default is 8."
        ),
    ] = None,
    teacher: Annotated[
        str | None,
        _make_option(
            "--teacher",
            "PATH",
            _ENCODER,
            "Distil this encoder base, ONNX model or directory of embeddings, instead of `large`.",
        ),
    ] = None,
    teacher_features: Annotated[
        Literal["wespeaker", "3d-speaker"] | None,
        _make_option(
            "--teacher-features",
            None,
            _ENCODER,
            "Give this toolkit's filterbank to an ONNX teacher without sherpa-onnx metadata.",
        ),
    ] = None,
    alterations: Annotated[
        int | None,
        _make_option(
            "--alterations",
            "N",
            _ENCODER,
            "Make N more speakers from each one, by speed perturbation. The default is 2.",
        ),
    ] = None,
    hop: Annotated[
        int | None, _make_option("--hop", "N", _FRONT_END, "Start a frame every N samples.")
    ] = None,
    bands: Annotated[
        int | None, _make_option("--bands", "N", _FRONT_END, "Use N mel bands.")
    ] = None,
    label_every: Annotated[
        int | None,
        _make_option("--label-every", "N", _FRONT_END, "Pass one frame in N to the codebook."),
    ] = None,
    mean_normalisation: Annotated[
        float | None,
        _make_option(
            "--mean-normalisation",
            "FRACTION",
            _FRONT_END,
            "Subtract this fraction, from 0 to 1, of each band's running mean.",
        ),
    ] = None,
    board: profile.BoardOption = None,
    target: Annotated[
        Literal["cortex-m0plus", "cortex-m4", "rv32imc"] | None,
        _make_option(
            "--target",
            None,
            _DEVICE,
            f"Apply the limits to this processor. The default is {DEFAULT_TARGET}.",
        ),
    ] = None,
    flash_bytes: profile.FlashOption = None,
    ram_bytes: profile.RamOption = None,
    mhz: profile.MhzOption = None,
    speaker_count: Annotated[
        int | None,
        _make_option(
            "--speakers",
            "N",
            _DEVICE,
            f"Fit N speakers, up to 1,000, on the device. "
            f"The default is {DEFAULT_DEVICE_SPEAKER_COUNT}.",
            min=1,
            max=1000,
        ),
    ] = None,
    plot_path: Annotated[
        Path | None,
        _make_option(
            "--plot",
            "FILE",
            _DEVICE,
            "Plot error against cost to this file. The default is beside the base.",
            callback=profile.check_plot_suffix,
        ),
    ] = None,
    thread_count: options.Threads = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Train a base model: find its features, fit a codebook or an encoder, and calibrate it.

    With --board, --flash, --ram or --mhz, it trains several sizes and keeps the most accurate one
    that fits. An interrupted run resumes when the same command is repeated.

    Example:

    \b
    whovox train recordings -o base.wvx
    whovox train recordings --kind transformed --board stm32g031 -o base.wvx
    """
    base_file = OutputFile(output_path, BASE, force=force)
    if sketch_path:
        _train_from_sketch(context, sketch_path, base_file, seed=seed, as_json=as_json)
        return
    if not corpora:
        raise typer.BadParameter("give a corpus, or a sketch with --from-sketch")

    from whovox_trainer import model_search, training
    from whovox_trainer.batch_enrolment import check_distinct_names
    from whovox_trainer.evaluation import Report

    settings = options.omit_unset(**{name: context.params[name] for name in _RECIPE_SETTINGS})
    recipe = _create_recipe(
        _resolve_method(kind, method, paper=paper),
        settings,
        seed,
        room_directories,
        noise_directories,
    )
    limit_values = options.omit_unset(flash_bytes=flash_bytes, ram_bytes=ram_bytes, mhz=mhz)
    if device := _resolve_device(board, target, limit_values):
        plot_path = plot_path or output_path.with_suffix(".cost.png")
    elif target or plot_path or speaker_count:
        raise typer.BadParameter(
            "--target, --plot and --speakers go with --board, --flash, --ram or --mhz"
        )

    # Everything that could prevent writing the results is checked before the long work.
    check_outputs(
        base_file,
        OutputFile(plot_path, PLOT) if plot_path else None,
        OutputFile(report_path, REPORT) if report_path else None,
        inputs=[*corpora, *([Path(teacher)] if teacher else [])],
    )
    if enrolls_speakers:
        check_distinct_names(corpora)
    with extras.require_extra("report"):
        report = Report(report_path) if report_path else None
    _check_extras(recipe, has_device=bool(device))

    with (
        options.create_workers(thread_count, scheduler) as workers,
        progress.show_stages() as on_progress,
    ):
        train = partial(training.train, corpora, workers=workers, progress=on_progress)
        if device:
            candidates = model_search.train_candidates(
                model_search.build_search_grid(recipe, settings),
                train,
                partial(_measure_cost, *device),
                speaker_count=speaker_count or DEFAULT_DEVICE_SPEAKER_COUNT,
                workers=workers,
                progress=on_progress,
            )
            best_candidate = model_search.select_best_candidate(candidates)
            result = best_candidate.training if best_candidate else None
        else:
            result = train(recipe)
        if result:
            training.save_base(result.base, base_file)
            if report:
                report.write_training(
                    result.base,
                    result.held_out_recordings,
                    result.ga_history,
                    workers=workers,
                    progress=on_progress,
                )
    if plot_path:
        print_candidates(candidates, best_candidate, as_json=as_json)
        model_search.plot_candidates(candidates, plot_path)
        output.print_message(f"Plotted error against cost in {plot_path}.")
    if not result:
        raise WhovoxError("no base fits; raise the limits, or lower --speakers")
    print_base(result.base, output_path, as_json=as_json)
    is_complete = not result.unreadable_count
    for corpus in corpora if enrolls_speakers else ():
        try:
            # Training has trusted the same labels, so a second voice is only a warning.
            enroll.run_enroll(
                corpus_path=corpus, force=True, model_path=output_path, as_json=as_json
            )
        except typer.Exit:  # It has reported what it skipped.
            is_complete = False
    if not is_complete:
        raise typer.Exit(1)


def _train_from_sketch(
    context: typer.Context, sketch_path: Path, base_file: OutputFile, *, seed: int, as_json: bool
) -> None:
    from whovox_trainer import sketch
    from whovox_trainer.refitting import base_from_sketch
    from whovox_trainer.training import save_base

    for parameter in context.command.params:
        is_given = context.params[parameter.name or ""] not in (parameter.default, ())
        if is_given and parameter.name not in _SKETCH_PARAMETERS:
            name = parameter.opts[0] if parameter.opts[0].startswith("-") else "corpus"
            raise typer.BadParameter(f"a sketch fixes the features and the data; give no {name}")
    check_outputs(base_file, inputs=[sketch_path])
    with progress.show_stages() as on_progress:
        base = base_from_sketch(sketch.load(sketch_path), seed=seed, progress=on_progress)
    save_base(base, base_file)
    print_base(base, base_file.path, as_json=as_json)


def _resolve_method(kind: str | None, method: Method | None, *, paper: bool) -> Method:
    if paper and (kind not in (None, "selected") or method):
        raise typer.BadParameter("--paper selects features, so it takes no --kind or --method")
    if method and kind not in (None, "transformed"):
        raise typer.BadParameter("--method goes with --kind transformed")
    if method or kind == "transformed":
        return method or "gradient"
    if kind == "encoder":
        return "encoder"
    return "paper" if paper else "selected"


def _create_recipe(
    method: Method,
    settings: dict[str, Any],
    seed: int,
    room_directories: list[Path] | None,
    noise_directories: list[Path] | None,
) -> Recipe:
    """Return the recipe, or raise a usage error for a setting that is unused or out of range."""
    from whovox_trainer.augmentation.pipeline import AugmentationSources
    from whovox_trainer.recipe import Recipe

    for names, methods, method_options in _METHOD_SETTINGS:
        if method not in methods and (unused_names := [name for name in names if name in settings]):
            option = unused_names[0].replace("_", "-")
            raise typer.BadParameter(f"--{option} would do nothing; it is for {method_options}")
    sources = AugmentationSources.from_directories(
        impulse_responses=room_directories or [], noises=noise_directories or []
    )
    try:
        return Recipe.of(method, seed=seed, augmentation_sources=sources, **settings)
    except WhovoxError as error:
        raise typer.BadParameter(str(error)) from error


def _resolve_device(
    board: str | None, target: str | None, limit_values: dict[str, Any]
) -> tuple[str, Limits] | None:
    """Return the target processor and its limits, or None if no limit was given."""
    from whovox_firmware_sim import BOARDS, Limits

    if board is None:
        return (target or DEFAULT_TARGET, Limits(**limit_values)) if limit_values else None
    if target not in (None, BOARDS[board].target):
        raise typer.BadParameter(f"{board} has a {BOARDS[board].target}; omit --target")
    return BOARDS[board].target, replace(BOARDS[board].limits, **limit_values)


def _check_extras(recipe: Recipe, *, has_device: bool) -> None:
    """Import the optional dependencies, and load the teacher, that the run will need."""
    with extras.require_extra("report"):
        if has_device:
            import whovox_trainer.plotting  # noqa: F401
        if recipe.method == "ica":
            import sklearn  # noqa: F401
    if has_device:
        with extras.require_extra("sim"):
            import whovox_firmware_sim.device  # noqa: F401
    if recipe.method == "encoder":
        with extras.require_extra("learn"):
            from whovox_trainer.encoder.teachers import Teacher

            Teacher.load(recipe.teacher, recipe.teacher_features)


def _measure_cost(target: str, limits: Limits, model: whovox.Model) -> DeviceCost:
    """Connect the profiler to the trainer, neither of which may import the other."""
    from whovox_firmware_sim import check
    from whovox_firmware_sim.device import profile_device
    from whovox_trainer.model_search import DeviceCost

    device_profile = profile_device(model, target)
    problems = check(device_profile, limits).problems
    if not device_profile.matches_host:
        problems += (f"it differs from the host in {device_profile.first_difference}",)
    return DeviceCost(device_profile.instructions_per_second, device_profile.flash_bytes, problems)
