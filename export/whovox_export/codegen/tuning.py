"""Inlining and loop unrolling, which trade flash for speed. `whovox profile` shows their effect."""

from collections.abc import Callable
from itertools import pairwise

from whovox.kernels.encoder import convolution, network
from whovox.kernels.encoder import scoring as encoder_scoring
from whovox.kernels.fixed_point import simd
from whovox.kernels.frontend import deltas, fft, framing, mean_normalisation, mel, vad
from whovox.kernels.vq import projection, search
from whovox.kernels.vq import scoring as vq_scoring
from whovox_export.codegen.functions import CFunction
from whovox_export.errors import TranslationError

# The kernels that take nearly all of the time, with the unroll factors of their first innermost
# `for` loops, in source order. All other kernels are optimised for size.
HOT_KERNELS: dict[Callable[..., object], tuple[int, ...]] = {
    framing.fill_frame: (4, 8),
    vad.detect_energy: (9,),
    fft.compute_block_exponent: (16,),
    fft.apply_window: (2, 8),
    fft.run_first_pass: (2,),
    fft.run_butterflies: (),
    fft.split_real_spectrum: (),
    mel.apply_filterbank: (),
    mel.compute_log_mel: (),
    deltas.compute_deltas: (),
    projection.project_features: (),
    search.search_partial_distance: (),
    vq_scoring.compute_mean_llr_q11: (8,),
    convolution.multiply_four_rows: (),
    convolution.filter_depthwise: (),
    convolution.requantise: (),
    convolution.pack_activations: (),
    convolution.copy_words: (4,),
    encoder_scoring.compute_cosine_q11: (),
}

# The entry points of a frame's stages. They are never inlined, so a profiler can attribute cost.
STAGE_ENTRY_POINTS: set[Callable[..., object]] = {
    framing.fill_frame,
    vad.detect_energy,
    fft.compute_power_spectrum,
    mel.compute_log_mel,
    mean_normalisation.normalise_means,
    deltas.compute_deltas,
    projection.project_features,
    search.search_partial_distance,
    network.process_encoder_features,
}


def get_specifiers(function: CFunction) -> str:
    """Return the specifiers of `function`. templates/whovox_kernels.h defines their macros."""
    if _is_simd_arithmetic(function):
        return "INLINE"
    optimisation = "HOT" if function.kernel in HOT_KERNELS else "MINSIZE"
    is_entry_point = function.kernel in STAGE_ENTRY_POINTS
    return f"{optimisation} NOINLINE static" if is_entry_point else f"{optimisation} static"


def insert_unroll_hints(function: CFunction, body: list[str]) -> list[str]:
    """Return the `body` of `function` with an UNROLL line above each loop that has a factor."""
    factors = HOT_KERNELS.get(function.kernel, ())
    indents = [len(line) - len(line.lstrip()) for line in body]
    loop_indices = [index for index, line in enumerate(body) if line.lstrip().startswith("for (")]
    innermost_indices = [
        index
        for index, next_index in pairwise([*loop_indices, len(body)])
        if indents[index] in indents[index + 1 : next_index]  # It ends before the next one starts.
    ]
    if len(factors) > len(innermost_indices):
        raise TranslationError(
            f"{function.kernel.__name__} has {len(factors)} unroll factors in HOT_KERNELS, "
            f"expected at most {len(innermost_indices)}, one for each innermost loop"
        )
    lines = list(body)
    for index, factor in reversed(list(zip(innermost_indices, factors, strict=False))):
        if factor > 1:
            lines.insert(index, f"{' ' * indents[index]}UNROLL({factor})")
    return lines


def _is_simd_arithmetic(function: CFunction) -> bool:
    """Return whether `function` is a SIMD primitive, or calls only such and has no loop."""
    if function.module is simd:
        return function.kernel is not simd.compute_bit_length
    callees = function.callees
    return bool(callees) and not function.has_loop and all(map(_is_simd_arithmetic, callees))
