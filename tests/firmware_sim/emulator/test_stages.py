"""The assignment of kernels to profiler stages."""

import pytest

from whovox.kernels.encoder import convolution, scoring
from whovox.kernels.fixed_point import arithmetic
from whovox.kernels.vq import pooling, projection
from whovox_export.codegen.tuning import STAGE_ENTRY_POINTS
from whovox_firmware_sim.emulator.stages import SHARED_STAGE, STAGES, map_functions_to_stages


@pytest.mark.parametrize(
    ("kernel", "expected_stage"),
    [
        (pooling.process_vq_features, "codebook"),  # by function
        (projection.project_features, "features"),  # by module
        (convolution.multiply_four_rows, "encoder"),
        (pooling.scale_vq_statistics, "decision"),  # by package
        (scoring.compute_cosine_q11, "decision"),
    ],
)
def test_stage_map_uses_most_specific_entry(kernel, expected_stage):
    assert map_functions_to_stages()[kernel.__name__] == STAGES.index(expected_stage)


def test_stage_map_marks_arithmetic_as_shared():
    assert map_functions_to_stages()[arithmetic.log2_q8.__name__] == SHARED_STAGE


def test_every_stage_before_decision_has_entry_point():
    stage_indices = map_functions_to_stages()
    stages = {STAGES[stage_indices[kernel.__name__]] for kernel in STAGE_ENTRY_POINTS}
    assert stages == set(STAGES) - {"decision"}
