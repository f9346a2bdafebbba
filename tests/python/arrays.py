"""Arrays for tests: element types, awkward layouts between unmapped pages, and exact comparison."""

import ctypes
import math
import mmap

import ml_dtypes
import numpy as np

BF16 = np.dtype(ml_dtypes.bfloat16)
INTEGERS = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
REALS = [np.dtype("f2"), BF16, np.dtype("f4"), np.dtype("f8")]
COMPLEX = [np.dtype("c8"), np.dtype("c16")]
NUMBERS = [np.dtype(bool), *INTEGERS, *REALS, *COMPLEX]
OTHERS = [
    np.dtype(spelling)
    for spelling in (
        *("S1", "S3", "S16", "U5", ">U2", "V7", "M8[ns]", ">m8[s]", "i2,f8", "3f4,S5,>u2"),
        ml_dtypes.float8_e4m3fn,
        ml_dtypes.float8_e5m2,
    )
]

_protect = ctypes.CDLL(None).mprotect
_protect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


def numbered(*shape):
    return np.arange(math.prod(shape)).reshape(shape)


def native(dtype):
    return dtype if dtype.isnative else dtype.newbyteorder()


def fenced_bytes(size, at_end):
    """Bytes that end at an unmapped page, or start after one. Sanitizers can't see into kernels."""
    page = mmap.PAGESIZE
    inner = -(-size // page) * page
    memory = np.frombuffer(mmap.mmap(-1, inner + 2 * page), np.uint8)
    for offset in (0, page + inner):
        assert _protect(memory.ctypes.data + offset, page, 0) == 0
    start = page + inner - size if at_end else page
    return np.frombuffer(memoryview(memory)[start : start + size], np.uint8)


def fenced(array, at_end=True):
    copy = np.ndarray(array.shape, array.dtype, fenced_bytes(array.nbytes, at_end))
    copy[...] = array
    return copy


def scrambled(rng, array, broadcast=False):
    """A fenced copy with random strides. With `broadcast`, an axis may repeat its first entry."""
    if array.size == 0 or rng.random() < 0.5:
        return fenced(array, rng.random() < 0.5)
    order = rng.permutation(array.ndim) if rng.random() < 0.5 else range(array.ndim)[::-1]
    strides = [0] * array.ndim
    reach = array.itemsize
    offset = 0
    for axis in order:
        if broadcast and rng.random() < 0.1:
            continue
        stride = reach * int(rng.choice([1, 1, 1, 2])) + int(rng.choice([0, 0, 0, 0, 1, 3]))
        reach += stride * (array.shape[axis] - 1)
        strides[axis] = stride if rng.random() < 0.7 else -stride
        offset += max(-strides[axis], 0) * (array.shape[axis] - 1)
    memory = fenced_bytes(reach, rng.random() < 0.5)
    memory[:] = 0xA5
    copy = np.ndarray(array.shape, array.dtype, memory, offset, strides)
    first = tuple(slice(None) if stride else slice(1) for stride in strides)
    copy[(*first, ...)] = array[(*first, ...)]
    return copy


def gaps(array):
    """The bytes that lie between the elements of a scrambled array."""
    memory = array.base.copy()
    if array.size:
        offset = array.ctypes.data - array.base.ctypes.data
        np.ndarray((*array.shape, array.itemsize), "u1", memory, offset, (*array.strides, 1))[:] = 0
    return memory.tobytes()


def random_array(rng, shape, dtype):
    """Small whole numbers, whose sums are exact in any order; or any bytes, for other types."""
    dtype = np.dtype(dtype)
    if native(dtype) not in NUMBERS:
        memory = rng.integers(1, 127, math.prod(shape) * dtype.itemsize, "u1")
        if dtype.kind == "U":
            return memory[::4].astype(dtype.str[0] + "u4").view(dtype).reshape(shape)
        return memory.view(dtype).reshape(shape)
    low, high = {"b": (0, 2), "u": (0, 9)}.get(dtype.kind, (-4, 5))
    array = np.array(rng.integers(low, high, shape))
    if dtype.kind == "c":
        array = np.array(array + 1j * rng.integers(low, high, shape))
    return array.astype(dtype)


def _bytes_of(array):
    """One row of bytes per element, with all NaNs alike."""
    flat = np.array(array, order="C").reshape(-1)
    if native(flat.dtype) in REALS + COMPLEX:
        flat = flat.astype(native(flat.dtype))
        parts = flat.view(flat.real.dtype) if flat.dtype.kind == "c" else flat
        with np.errstate(invalid="ignore"):
            parts[np.isnan(parts)] = np.nan
    return flat.view("u1").reshape(flat.size, flat.itemsize)


def assert_same(actual, expected, context=""):
    """Equal in shape, dtype and bits, but for the sign and payload of a NaN."""
    assert isinstance(actual, np.ndarray), context
    expected = np.asarray(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), context
    wrong = np.flatnonzero((_bytes_of(actual) != _bytes_of(expected)).any(axis=1))
    assert wrong.size == 0, (
        f"{wrong.size} of {actual.size} differ; at {wrong[:5]} got {actual.ravel()[wrong[:5]]}, "
        f"expected {expected.ravel()[wrong[:5]]}\n{context}"
    )
