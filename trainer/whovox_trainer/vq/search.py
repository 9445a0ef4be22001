"""Exhaustive nearest-centroid search for many points at once, on 16-bit integers.

It finds the same codeword as the runtime's kernel. The genetic algorithm spends nearly all its time
here, so the inner loop is explicit SIMD code, which Numba's auto-vectorisation does not match.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.core.types import UniTuple, int32
from numba.extending import intrinsic

from whovox.kernels.parameters import CODEBOOK_SIZE
from whovox.native.jit import compile_function

BLOCK_SIZE = 4  # points that are searched together
LANE_COUNT = 16  # centroids in a SIMD vector


def pad_points(points: np.ndarray) -> np.ndarray:
    """Return `points` padded with zeros to an even width and a multiple of BLOCK_SIZE rows."""
    return np.pad(points, [(0, -len(points) % BLOCK_SIZE), (0, points.shape[1] % 2)])


def find_nearest_codewords(points: np.ndarray, centroids: np.ndarray) -> np.ndarray:
    """Return the uint8 index of the nearest of 256 `centroids` for each of `points`.

    Both are int16 within +-255. A tie gives the lowest index.
    """
    point_pairs = pad_points(points).view(np.int32)
    codewords = np.empty(len(point_pairs), np.uint8)
    search_tables = allocate_search_tables(point_pairs)
    assign_codewords(point_pairs, pad_points(centroids), *search_tables, codewords)
    return codewords[: len(points)]


def allocate_search_tables(point_pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the scratch arrays `coefficients` and `biases` of `assign_codewords`."""
    shape = CODEBOOK_SIZE // LANE_COUNT, point_pairs.shape[1], LANE_COUNT
    return np.empty(shape, np.int32), np.empty(CODEBOOK_SIZE, np.int32)


@compile_function
def assign_codewords(
    point_pairs: Any, centroids: Any, coefficients: Any, biases: Any, codewords: Any
) -> None:
    """Write the `codewords` of padded points, which `point_pairs` views as int32 pairs.

    It minimises the key 256 (|c|^2 - 2 x.c) + codeword, which for 40 dimensions is within +-2e9.
    """
    for codeword in range(CODEBOOK_SIZE):
        squared_norm = 0
        for pair_index in range(point_pairs.shape[1]):
            low, high = centroids[codeword, 2 * pair_index], centroids[codeword, 2 * pair_index + 1]
            packed_pair = (-2 * high << 16) | (-2 * low & 0xFFFF)
            coefficients[codeword // LANE_COUNT, pair_index, codeword % LANE_COUNT] = packed_pair
            squared_norm += low * low + high * high
        biases[codeword] = 256 * squared_norm + codeword
    for start in range(0, len(point_pairs), BLOCK_SIZE):
        min_keys = _search_block(point_pairs[start:], coefficients, biases)
        for index in range(BLOCK_SIZE):
            codewords[start + index] = min_keys[index] & 255


@intrinsic
def _search_block(_context: Any, point_pairs: Any, coefficients: Any, biases: Any) -> Any:
    """Return the minimum key of each of the first BLOCK_SIZE points."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        point_array, coefficient_array, bias_array = (
            context.make_array(array_type)(context, builder, value)
            for array_type, value in zip(signature.args, arguments, strict=True)
        )
        pair_count, simd = builder.extract_value(point_array.shape, 1), _SimdBuilder(builder)
        index_type = pair_count.type
        minima = [simd.allocate_variable(2**31 - 1) for _ in range(BLOCK_SIZE)]
        with cgutils.for_range(builder, index_type(CODEBOOK_SIZE // LANE_COUNT)) as group_loop:
            accumulators = [simd.allocate_variable(0) for _ in range(BLOCK_SIZE)]
            with cgutils.for_range(builder, pair_count) as pair_loop:
                group_offset = builder.mul(group_loop.index, pair_count)
                vector_index = builder.add(group_offset, pair_loop.index)
                centroid_pairs = simd.load_vector(coefficient_array.data, vector_index)
                for point_index, accumulator in enumerate(accumulators):
                    point_offset = builder.mul(pair_count, index_type(point_index))
                    word_index = builder.add(point_offset, pair_loop.index)
                    point_pair = builder.load(builder.gep(point_array.data, [word_index]))
                    products = simd.multiply_pairs(simd.broadcast_word(point_pair), centroid_pairs)
                    builder.store(builder.add(builder.load(accumulator), products), accumulator)
            group_biases = simd.load_vector(bias_array.data, group_loop.index)
            for accumulator, minimum in zip(accumulators, minima, strict=True):
                scaled_sums = builder.shl(builder.load(accumulator), simd.create_constant(8))
                keys = builder.add(scaled_sums, group_biases)
                builder.store(simd.select_minimum(keys, builder.load(minimum)), minimum)
        min_keys = [simd.reduce_minimum(builder.load(minimum)) for minimum in minima]
        return context.make_tuple(builder, signature.return_type, min_keys)

    return UniTuple(int32, BLOCK_SIZE)(point_pairs, coefficients, biases), generate_code


class _SimdBuilder:
    """Portable LLVM operations on vectors of LANE_COUNT int32, which LLVM lowers for the host."""

    word_type = ir.IntType(32)
    vector_type = ir.VectorType(word_type, LANE_COUNT)

    def __init__(self, builder: Any) -> None:
        self.builder = builder

    def create_constant(self, value: int) -> Any:
        return self.vector_type([value] * LANE_COUNT)

    def allocate_variable(self, initial_value: int) -> Any:
        return cgutils.alloca_once_value(self.builder, self.create_constant(initial_value))

    def load_vector(self, word_pointer: Any, vector_index: Any) -> Any:
        vector_pointer = self.builder.bitcast(word_pointer, self.vector_type.as_pointer())
        return self.builder.load(self.builder.gep(vector_pointer, [vector_index]), align=4)

    def shuffle_lanes(self, vector: Any, lane_indices: Iterable[int]) -> Any:
        return self.builder.shuffle_vector(vector, vector, self.vector_type(list(lane_indices)))

    def broadcast_word(self, word: Any) -> Any:
        vector = self.builder.insert_element(self.create_constant(0), word, self.word_type(0))
        return self.shuffle_lanes(vector, [0] * LANE_COUNT)

    def multiply_pairs(self, left: Any, right: Any) -> Any:
        """Return the dot product of the int16 pairs in each lane. On x86 it is one `pmaddwd`."""
        builder = self.builder
        narrow_type, wide_type = (ir.VectorType(ir.IntType(n), 2 * LANE_COUNT) for n in (16, 32))
        products = builder.mul(
            *(builder.sext(builder.bitcast(v, narrow_type), wide_type) for v in (left, right))
        )
        return builder.add(
            *(self.shuffle_lanes(products, range(parity, 2 * LANE_COUNT, 2)) for parity in (0, 1))
        )

    def select_minimum(self, left: Any, right: Any) -> Any:
        return self.builder.select(self.builder.icmp_signed("<", left, right), left, right)

    def reduce_minimum(self, vector: Any) -> Any:
        signature = ir.FunctionType(self.word_type, [self.vector_type])
        name = f"llvm.vector.reduce.smin.v{LANE_COUNT}i32"
        function = cgutils.get_or_insert_function(self.builder.module, signature, name)
        return self.builder.call(function, [vector])
