"""The compiled float32 loops of sketching and fitting, on polynomials that vectorise.

They are in one file because Numba's cache tracks only the file that defines a function. A phase is
in cycles, so that range reduction is one rounding. An attenuation a stands for the modulus 2^-a.
"""

from functools import partial
from typing import Any

import numpy as np
from numba.extending import register_jitable

from whovox.native.jit import compile_function

BLOCK_SIZE = 256  # Points whose features and phases fit in the L1 cache together.
GROUP_SIZE = 4  # Frequencies that reuse each load of a feature.

# Sums may be reassociated and products fused. NaN and infinity keep their semantics.
_compile_kernel = partial(compile_function, fastmath={"contract", "reassoc", "nsz"})
_compile_inline = register_jitable(fastmath={"contract"}, forceinline=True, error_model="numpy")


def _to_float32(*values: float) -> tuple[np.float32, ...]:
    return tuple(map(np.float32, values))


# Polynomial coefficients from least-squares fits at Chebyshev nodes, highest power first.
_SINE = _to_float32(-12.26886, 41.203743, -76.57969, 81.59614, -41.34142, 6.2831826)
_COSINE = _to_float32(6.5286584, -25.9676, 60.16763, -85.45014, 64.93912, -19.739204, 1.0)
_EXP2 = _to_float32(0.0013400433, 0.009676037, 0.05550327, 0.24022107, 0.6931472, 1.0000001)
_ZERO, _HALF, _MAX_ATTENUATION = _to_float32(0, 0.5, 40)


@_compile_inline  # type: ignore[untyped-decorator]
def _evaluate_polynomial(coefficients: Any, x: Any) -> Any:
    value = coefficients[0]
    for coefficient in coefficients[1:]:
        value = value * x + coefficient
    return value


@_compile_inline  # type: ignore[untyped-decorator]
def _compute_phasor(phase: Any) -> Any:
    """Return the cosine and the sine of 2 pi `phase`, within 1e-6."""
    reduced = phase - np.rint(phase)
    square = reduced * reduced
    return _evaluate_polynomial(_COSINE, square), reduced * _evaluate_polynomial(_SINE, square)


@_compile_inline  # type: ignore[untyped-decorator]
def _compute_modulus(attenuation: Any) -> Any:
    """Return 2^-`attenuation` within a relative 3e-7, and at least 2^-40: denormals are slow."""
    clamped = attenuation if attenuation < _MAX_ATTENUATION else _MAX_ATTENUATION
    exponent = np.rint(clamped)
    power = np.int32((127 - np.int32(exponent)) << 23).view(np.float32)
    return power * _evaluate_polynomial(_EXP2, exponent - clamped)


@_compile_kernel
def accumulate_fourier_features(
    points: Any, cycles: Any, block: Any, phases: Any, sums: Any
) -> None:
    """Add exp(2 pi i cycles[j] . x) to sums[j], for each row x of `points`.

    `cycles` has a multiple of GROUP_SIZE rows and an even number of columns. `block` (columns,
    BLOCK_SIZE) and `phases` (GROUP_SIZE, BLOCK_SIZE) are zeroed scratch buffers. Only the sum
    within a block is in float32.
    """
    p0, p1, p2, p3 = phases[0], phases[1], phases[2], phases[3]
    for start in range(0, len(points), BLOCK_SIZE):
        point_count = min(BLOCK_SIZE, len(points) - start)
        for point in range(point_count):
            for d in range(points.shape[1]):
                block[d, point] = points[start + point, d]
        for j in range(0, len(cycles), GROUP_SIZE):
            for d in range(0, len(block), 2):
                xs, ys = block[d], block[d + 1]
                a0, a1, a2, a3 = cycles[j, d], cycles[j + 1, d], cycles[j + 2, d], cycles[j + 3, d]
                e = d + 1
                b0, b1, b2, b3 = cycles[j, e], cycles[j + 1, e], cycles[j + 2, e], cycles[j + 3, e]
                for point in range(BLOCK_SIZE):
                    x, y = xs[point], ys[point]
                    p0[point] = p0[point] + a0 * x + b0 * y
                    p1[point] = p1[point] + a1 * x + b1 * y
                    p2[point] = p2[point] + a2 * x + b2 * y
                    p3[point] = p3[point] + a3 * x + b3 * y
            for row in range(GROUP_SIZE):
                row_phases, real, imaginary = phases[row], _ZERO, _ZERO
                for point in range(point_count):
                    cosine, sine = _compute_phasor(row_phases[point])
                    row_phases[point] = 0
                    real += cosine
                    imaginary += sine
                sums[j + row] += complex(real, imaginary)


@_compile_kernel
def convert_to_cartesian(atoms: Any) -> None:
    """Replace the (2, K, m) phases and attenuations in `atoms` by real and imaginary parts."""
    for k in range(atoms.shape[1]):
        first, second = atoms[0, k], atoms[1, k]
        for j in range(len(first)):
            cosine, sine = _compute_phasor(first[j])
            modulus = _compute_modulus(second[j])
            first[j], second[j] = modulus * cosine, modulus * sine


@_compile_kernel
def multiply_conjugates(atoms: Any, residual: Any) -> None:
    """Replace the (2, K, m) `atoms` by the imaginary, then real, parts of residual * conj(atom)."""
    reals, imaginaries = residual[0], residual[1]
    for k in range(atoms.shape[1]):
        first, second = atoms[0, k], atoms[1, k]
        for j in range(len(first)):
            real, imaginary = first[j], second[j]
            first[j] = imaginaries[j] * real - reals[j] * imaginary
            second[j] = reals[j] * real + imaginaries[j] * imaginary


@_compile_kernel
def accumulate_second_moments(
    weight: Any, phasors: Any, attenuations: Any, cross_terms: Any, moments: Any
) -> None:
    """Add `weight` E[v v'] under one Gaussian to `moments`; v is the m cosines, then the m sines.

    A product of two sinusoids is a sum of two, at the difference and the sum of their frequencies,
    attenuated by attenuations[j] + attenuations[k] -+ cross_terms[j, k]. `phasors` (2, m) has the
    cosines and sines at the mean. Only the lower triangle of `moments` is complete.
    """
    m, cosines, sines = len(attenuations), phasors[0], phasors[1]
    for j in range(m):
        c, s, cross_row = _HALF * weight * cosines[j], _HALF * weight * sines[j], cross_terms[j]
        cos_cos, sin_cos, sin_sin = moments[j, :m], moments[m + j, :m], moments[m + j, m:]
        attenuation = attenuations[j]
        for k in range(m):
            difference_modulus = _compute_modulus(attenuation + attenuations[k] - cross_row[k])
            sum_modulus = _compute_modulus(attenuation + attenuations[k] + cross_row[k])
            even, odd = difference_modulus + sum_modulus, difference_modulus - sum_modulus
            cos_cos[k] += c * cosines[k] * even + s * sines[k] * odd
            sin_sin[k] += s * sines[k] * even + c * cosines[k] * odd
            sin_cos[k] += s * cosines[k] * even - c * sines[k] * odd
