"""The types that kernels are written in, and the rules that keep Python and C equivalent.

- Every `int` is a 32-bit signed integer, and each kernel's docstring says why none overflows.
  `int8(x)` and `int16(x)` keep the low bits, sign-extended.
- `>>` rounds down. `<<`, `//` and `%` take no negative operand.
- The caller owns buffers and structs. `buffer[i:]` is a pointer, and an index is never negative.
- The statements are assignment, `if`, `while`, `for ... in range(...)`, `break`, `continue`,
  `return` and a call.
- A name that ends in `_q8` is in Q8 format: it holds the value times 2^8.
- Kernels and constants share one namespace in C, so their names are unique across modules.
"""

import ctypes
from collections.abc import Callable, Sequence
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self, get_args, get_origin, overload

import numpy as np
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    int8: Callable[[int], int]
    int16: Callable[[int], int]
else:
    int8, int16 = np.int8, np.int16


class Buffer:
    """Contiguous integers. A struct declares one as `Annotated[Int16Buffer, length]`.

    A last field may be `Annotated[Int32Buffer, length, "flexible"]`: only its used part is stored.
    """

    element_type: ClassVar[type[np.integer]]

    if TYPE_CHECKING:

        @overload
        def __getitem__(self, index: int) -> int: ...
        @overload
        def __getitem__(self, index: slice) -> Self: ...
        def __getitem__(self, index: int | slice) -> int | Self: ...
        def __setitem__(self, index: int, value: int) -> None: ...


class Int8Buffer(Buffer):
    element_type = np.int8


class UInt8Buffer(Buffer):
    element_type = np.uint8


class Int16Buffer(Buffer):
    element_type = np.int16


class UInt16Buffer(Buffer):
    element_type = np.uint16


class Int32Buffer(Buffer):
    element_type = np.int32


class _Int32Array(ctypes.Array):  # type: ignore[type-arg]
    """An array whose slice is a view, like a pointer. ctypes would copy it into a list."""

    _type_, _length_ = ctypes.c_int32, 0

    def __getitem__(self, index: Any) -> Any:
        return memoryview(self).cast("B").cast("i")[index]


def _get_c_type(annotation: Any) -> Any:
    if get_origin(annotation) is Annotated:
        buffer_type, length, *flags = get_args(annotation)
        if "flexible" in flags:
            return type("FlexibleArray", (_Int32Array,), {"_length_": length})
        return np.ctypeslib.as_ctypes_type(buffer_type.element_type) * length
    return ctypes.c_int32 if annotation is int else annotation


if TYPE_CHECKING:

    class _Structure:
        """`ctypes.Structure` without the `__getattr__` that would hide a misspelt field."""

        @classmethod
        def from_buffer_copy(cls, data: Any, /) -> Self: ...
        def __buffer__(self, flags: int, /) -> memoryview: ...

else:

    class _StructureType(type(ctypes.Structure)):
        def __init__(cls, *arguments):
            super().__init__(*arguments)
            if annotations := cls.__annotations__:
                cls._fields_ = [(name, _get_c_type(annotations[name])) for name in annotations]

    class _Structure(ctypes.Structure, metaclass=_StructureType):
        pass


class Struct(_Structure):
    """A C struct whose fields are its annotations. A new one is all zeros, the initial state.

    It is a `ctypes.Structure`, so compiled kernels take it by reference, `bytes(struct)` is its
    stored form, and a kernel that only reads can also be called directly in Python.
    """

    @classmethod
    def get_dtype(cls) -> np.dtype[np.void]:
        """Return the NumPy record type with the same layout."""
        struct_type: type = cls
        return _get_struct_dtype(struct_type)

    @classmethod
    def get_field_offset(cls, name: str) -> int:
        """Return the offset in bytes of the field `name`."""
        offset: int = getattr(cls, name).offset
        return offset

    @classmethod
    def stack(cls, structs: Sequence[Self]) -> np.ndarray:
        """Return copies of `structs` as one contiguous record array."""
        return np.frombuffer(bytearray(b"".join(structs)), cls.get_dtype())

    @property
    def data(self) -> memoryview:
        """The struct's memory, under the name by which Numba reads a NumPy record's."""
        return memoryview(self)

    def copy(self) -> Self:
        """Return an independent struct with the same bytes."""
        return type(self).from_buffer_copy(self)


@cache
def _get_struct_dtype(struct_type: Any) -> np.dtype[np.void]:
    dtype: np.dtype[np.void] = np.dtype(struct_type)
    return dtype


def view_array(buffer: Buffer) -> np.ndarray:
    """Return a writable NumPy view of a struct's buffer field."""
    return np.asarray(buffer)


def fill_buffer(buffer: Buffer, values: ArrayLike, offset: int = 0) -> None:
    """Write `values`, flattened and cast to the element type, into `buffer` from `offset`."""
    flat_values = np.ravel(values)
    view_array(buffer)[offset : offset + len(flat_values)] = flat_values


def make_table[B: Buffer](buffer_type: type[B], values: np.ndarray) -> B:
    """Return a constant lookup table of `values`, rounded and flattened."""
    array: Any = np.rint(values).astype(buffer_type.element_type).ravel()
    array.flags.writeable = False
    table: B = array
    return table
