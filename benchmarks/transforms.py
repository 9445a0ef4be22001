"""Trains K = 16 features by each method and scores them on the trials, for docs/training.md.

Every base has 39 bands, 50 frames per second and no nuisance attribute projection, so all have the
same cost on a device.
"""

import trials
from trials import CONDITIONS, read_clips

from whovox_trainer.augmentation.pipeline import AugmentationSources
from whovox_trainer.recipe import Recipe
from whovox_trainer.training import train

METHODS = ("selected", "pca", "lda", "ica", "ga", "gradient")


def measure_method(method, speech_directory):
    """Return the method's name, its base's size, and its error in each of CONDITIONS."""
    sources = AugmentationSources.from_directories(
        impulse_responses=[speech_directory / "rooms"], noises=[speech_directory / "noise"]
    )
    recipe = Recipe.of(
        method, bands=39, nap_rank=0, runs=2, steps=1000, augmentation_sources=sources
    )
    base = train([speech_directory / "train/librispeech"], recipe).base
    model = trials.build_model(base, read_clips(speech_directory, "enroll"))
    errors = [
        trials.measure_identification_error(model, read_clips(speech_directory, condition))
        for condition in CONDITIONS
    ]
    return [method, len(base.to_bytes()), *errors]


if __name__ == "__main__":
    speech_directory = trials.parse_arguments(__doc__).speech
    rows = [measure_method(method, speech_directory) for method in METHODS]
    trials.print_table(["Identification error, %", "bytes", *CONDITIONS], rows)
