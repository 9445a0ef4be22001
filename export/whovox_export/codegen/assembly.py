"""The Arm DSP instructions that implement the SIMD primitives. Other targets use the portable C.

Inline assembly, unlike `arm_acle.h`, also works in the old compilers that Arduino cores ship.
"""

from collections.abc import Callable, Sequence

from whovox.kernels.fixed_point import simd
from whovox_export.codegen.declarations import escape_identifier
from whovox_export.codegen.functions import CFunction
from whovox_export.errors import TranslationError

# An instruction's first operand is a new temporary, and the last temporary is the result. The other
# operands are the primitive's parameters, earlier temporaries, or immediates and shifts with `#`.
ARM_DSP_INSTRUCTIONS: dict[Callable[..., int], list[str]] = {
    simd.pack_16x2: ["pkhbt pair, low, high, lsl #16"],
    simd.pack_q15_16x2: ["lsl doubled, high_q15, #1", "pkhtb pair, doubled, low_q15, asr #15"],
    simd.halving_add_16x2: ["shadd16 pair, a, b"],
    simd.halving_subtract_16x2: ["shsub16 pair, a, b"],
    simd.halving_add_rotated_16x2: ["shasx pair, a, b"],
    simd.halving_subtract_rotated_16x2: ["shsax pair, a, b"],
    simd.mac_16x2: ["smlad sum, a, b, accumulator"],
    simd.mac_cross_16x2: ["smlsdx sum, a, b, accumulator"],
    simd.mac_split_real: [
        "smlsdx partial_sum, twiddle, point, accumulator",
        "smladx sum, twiddle, mirror, partial_sum",
    ],
    simd.mac_split_imaginary: [
        "smuad dot_product, twiddle, point",
        "sub partial_sum, accumulator, dot_product",
        "smlsd sum, twiddle, mirror, partial_sum",
    ],
    simd.mac_8x4: [
        "sxtb16 even_bytes, word",
        "smlad partial_sum, even_bytes, even_pair, accumulator",
        "sxtb16 odd_bytes, word, ror #8",
        "smlad sum, odd_bytes, odd_pair, partial_sum",
    ],
    simd.accumulate_squares_8x4: [
        "sxtab16 even_sums, even_pair, word",
        "smlad partial_sum, even_sums, even_sums, accumulator",
        "sxtab16 odd_sums, odd_pair, word, ror #8",
        "smlad sum, odd_sums, odd_sums, partial_sum",
    ],
    simd.compute_bit_length: ["clz zero_count, value", "rsb bit_count, zero_count, #32"],
}


def specialise_body(function: CFunction) -> list[str]:
    """Return the body of `function`, with its target-specific variant if it has one."""
    if function.kernel is simd.has_vector_unit:
        return ["return WHOVOX_VECTORS;"]
    if function.kernel not in ARM_DSP_INSTRUCTIONS:
        return function.body
    assembly = format_assembly(function, ARM_DSP_INSTRUCTIONS[function.kernel])
    return ["#if WHOVOX_ARM_DSP", *assembly, "#else", *function.body, "#endif"]


def format_assembly(function: CFunction, instructions: Sequence[str]) -> list[str]:
    """Return `instructions` as a body of inline assembly, after checking their operand names."""
    error_prefix = f"the assembly of {function.kernel.__name__}"
    defined_names, unread_parameters = list(function.parameters), set(function.parameters)
    temporaries, statements = [], []
    for instruction in instructions:
        mnemonic, operand_text = instruction.split(" ", 1)
        operands = operand_text.split(", ")
        destination, *sources = (operand for operand in operands if "#" not in operand)
        if unknown_names := [name for name in sources if name not in defined_names]:
            raise TranslationError(
                f"{error_prefix} reads {unknown_names[0]!r} in `{instruction}`, "
                f"expected one of: {', '.join(defined_names)}"
            )
        if destination in defined_names:
            raise TranslationError(
                f"{error_prefix} overwrites {destination!r} in `{instruction}`; use a new name"
            )
        defined_names.append(destination)
        unread_parameters -= set(sources)
        temporaries.append(escape_identifier(destination))
        template = ", ".join(
            operand if "#" in operand else f"%{index}" for index, operand in enumerate(operands)
        )
        inputs = ", ".join(f'"r"({escape_identifier(name)})' for name in sources)
        statements.append(f'__asm__("{mnemonic} {template}" : "=r"({temporaries[-1]}) : {inputs});')
    if unread_parameters:
        raise TranslationError(
            f"{error_prefix} never reads its parameter {min(unread_parameters)!r}"
        )
    return [f"int32_t {', '.join(temporaries)};", *statements, f"return {temporaries[-1]};"]
