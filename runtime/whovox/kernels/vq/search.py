"""Nearest-neighbour search in the codebook."""

from whovox.kernels.fixed_point.simd import accumulate_squares_8x4, pack_16x2
from whovox.kernels.parameters import CODEBOOK_SIZE, BaseParameters
from whovox.kernels.subset import Int32Buffer
from whovox.kernels.vq.layout import get_codebook_offset

UNLIMITED_BEAM = 1 << 23  # It exceeds every distance.


def search_exhaustively(base: BaseParameters, vector: Int32Buffer, distances: Int32Buffer) -> int:
    """Write each codeword's squared distance from `vector`, and return the first nearest index.

    A word of the codebook holds four dimensions of one codeword, packed for `mac_8x4`. A distance
    is at most 40 * 383^2 < 2^23, which leaves a byte for the index, so one minimum finds both.
    """
    group_count = (base.vector_size + 3) // 4
    for group in range(group_count):
        words = base.weights[get_codebook_offset(base) + CODEBOOK_SIZE * group :]
        even_pair = pack_16x2(-vector[4 * group], -vector[4 * group + 1])
        odd_pair = pack_16x2(-vector[4 * group + 2], -vector[4 * group + 3])
        for codeword in range(CODEBOOK_SIZE):
            partial_distance = distances[codeword] if group > 0 else 0
            distances[codeword] = accumulate_squares_8x4(
                partial_distance, even_pair, odd_pair, words[codeword]
            )
    best_key = 0x7FFFFFFF
    for codeword in range(CODEBOOK_SIZE):
        best_key = min(best_key, (distances[codeword] << 8) | codeword)
    return best_key & 255


def search_partial_distance(
    base: BaseParameters, vector: Int32Buffer, initial_index: int, beam: int, distances: Int32Buffer
) -> int:
    """Return the same index as `search_exhaustively`, by partial distance search.

    This is faster without a vector unit. A codeword is pruned, and its distance is not written,
    once its partial distance exceeds the best distance so far by more than `beam`, which is at most
    2^23. A good `initial_index` prunes more, and so do dimensions in order of decreasing variance.
    `vector` is overwritten.
    """
    pair_count = 2 * ((base.vector_size + 3) >> 2)
    for index in range(pair_count):
        vector[index] = pack_16x2(-vector[2 * index], -vector[2 * index + 1])
    words = base.weights[get_codebook_offset(base) :]
    best_key = 0x7FFFFFFF
    max_distance = UNLIMITED_BEAM
    codeword = initial_index
    while True:
        distance = 0
        offset = 0
        while True:
            word = words[codeword + CODEBOOK_SIZE // 2 * offset]
            distance = accumulate_squares_8x4(distance, vector[offset], vector[offset + 1], word)
            offset += 2
            if distance > max_distance:
                break
            if offset == pair_count:
                distances[codeword] = distance
                best_key = min(best_key, (distance << 8) | codeword)
                max_distance = (best_key >> 8) + beam
                break
        codeword = (codeword + 1) & (CODEBOOK_SIZE - 1)
        if codeword == initial_index:
            return best_key & 255
