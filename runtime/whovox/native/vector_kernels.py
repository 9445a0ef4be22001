"""Host versions of the kernels that LLVM's vectoriser handles badly, in portable vector IR.

Each gives the same bits as the kernel that it replaces, which remains the reference.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from whovox.kernels.encoder.convolution import multiply_four_rows

_INT8, _INT16, _INT32 = ir.IntType(8), ir.IntType(16), ir.IntType(32)
_WORDS_PER_VECTOR = 4


def _shuffle(builder: Any, vector: Any, indices: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(_INT32, len(indices)), indices)
    return builder.shuffle_vector(vector, vector, mask)


def _load_vector(builder: Any, words: Any, offset: Any, element_type: Any, count: int) -> Any:
    """Return `count` values from word `offset` of `words`, sign-extended to 32 bits."""
    pointer = builder.bitcast(
        builder.gep(words, [offset]), ir.VectorType(element_type, count).as_pointer()
    )
    return builder.sext(builder.load(pointer, align=4), ir.VectorType(_INT32, count))


def _emit_dot_products(
    builder: Any, rows: list[Any], window: Any, start: Any, stop: Any, word_count: int
) -> list[Any]:
    """Return each row's dot product over words `start` to `stop`, `word_count` words at a time.

    Adding adjacent products lets LLVM select a multiply-add instruction, such as x86's pmaddwd.
    """
    size, sum_type = 4 * word_count, ir.VectorType(_INT32, 2 * word_count)
    sums = [cgutils.alloca_once_value(builder, sum_type(None)) for _ in rows]
    byte_order = [group + lane for group in range(0, size, 4) for lane in (0, 2, 1, 3)]  # `mac_8x4`
    with cgutils.for_range_slice(builder, start, stop, start.type(word_count)) as (index, _):
        inputs = _load_vector(builder, window, builder.add(index, index), _INT16, size)
        inputs = _shuffle(builder, inputs, byte_order)
        for row, partial_sums in zip(rows, sums, strict=True):
            products = builder.mul(_load_vector(builder, row, index, _INT8, size), inputs)
            even, odd = (_shuffle(builder, products, [*range(first, size, 2)]) for first in (0, 1))
            builder.store(
                builder.add(builder.load(partial_sums), builder.add(even, odd)), partial_sums
            )
    reduce_sum = cgutils.get_or_insert_function(
        builder.module,
        ir.FunctionType(_INT32, [sum_type]),
        f"llvm.vector.reduce.add.v{sum_type.count}i32",
    )
    return [builder.call(reduce_sum, [builder.load(partial_sums)]) for partial_sums in sums]


@intrinsic
def _multiply_four_rows(_context: Any, rows: Any, window: Any, word_count: Any, sums: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        first_row, inputs, outputs = (
            context.make_array(signature.args[index])(context, builder, operands[index]).data
            for index in (0, 1, 3)
        )
        stop = operands[2]
        all_rows = [builder.gep(first_row, [builder.mul(stop, stop.type(row))]) for row in range(4)]
        split = builder.and_(stop, stop.type(-_WORDS_PER_VECTOR))
        main_sums = _emit_dot_products(
            builder, all_rows, inputs, stop.type(0), split, _WORDS_PER_VECTOR
        )
        tail_sums = _emit_dot_products(builder, all_rows, inputs, split, stop, 1)
        for row, parts in enumerate(zip(main_sums, tail_sums, strict=True)):
            builder.store(builder.add(*parts), builder.gep(outputs, [stop.type(row)]))

    return types.void(rows, window, types.intp, sums), generate_code


HOST_IMPLEMENTATIONS: dict[Any, Any] = {
    multiply_four_rows: lambda rows, window, word_count, sums: _multiply_four_rows(
        rows, window, word_count, sums
    ),
}
