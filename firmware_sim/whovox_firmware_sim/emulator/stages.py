"""The stages of a frame that a profile reports, and the kernels that belong to each."""

import sys
from types import FunctionType

from whovox.kernels import backend, encoder, recognition, vq
from whovox.kernels.encoder import convolution, network
from whovox.kernels.encoder import layout as encoder_layout
from whovox.kernels.frontend import deltas, fft, framing, mean_normalisation, mel, pipeline, vad
from whovox.kernels.recognition import frames
from whovox.kernels.vq import layout as vq_layout
from whovox.kernels.vq import pooling, projection, search
from whovox.native.registry import find_kernel_modules, find_kernels

# Each stage's kernels, modules and packages. The most specific entry for a kernel applies. One with
# no entry is shared, and is charged to the stage that ran last. The stage names are JSON keys.
_STAGE_MEMBERS: dict[str, tuple[object, ...]] = {
    "framing": (framing,),
    "gate": (vad,),
    "spectrum": (fft,),
    "mel": (mel,),
    "features": (mean_normalisation, deltas, pipeline, frames, projection),
    "codebook": (search, vq_layout, pooling.process_vq_features),
    "encoder": (network, convolution, encoder_layout),
    "decision": (recognition, backend, vq, encoder),
}
STAGES = tuple(_STAGE_MEMBERS)
FRONT_END_STAGES = STAGES[: STAGES.index("codebook")]
SHARED_STAGE = -1


def map_functions_to_stages() -> dict[str, int]:
    """Return an index in STAGES, or SHARED_STAGE, by the name of each C function."""
    kernels = (kernel for module in find_kernel_modules() for kernel in find_kernels(module))
    stage_indices = {kernel.__name__: _find_stage_index(kernel) for kernel in kernels}
    return stage_indices | {"whovox_push": STAGES.index("decision")}


def _find_stage_index(kernel: FunctionType) -> int:
    module, package = (sys.modules[kernel.__globals__[key]] for key in ("__name__", "__package__"))
    for scope in (kernel, module, package):
        for index, members in enumerate(_STAGE_MEMBERS.values()):
            if scope in members:
                return index
    return SHARED_STAGE
