"""Numbers the rows of a table, and finds the distinct rows that an index block names.

A row is all that lies at one position of the axes that index arrays select. A cell is the rows of
one chunk of those axes. Rows are numbered cell by cell, so a sorted list of numbers falls into one
stretch for each cell.
"""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from indexjit._core import at

Array = np.ndarray[Any, Any]
# Row numbers, distinct and ascending. A range stands for every row, whether named or not.
Rows = Array | range

# Marking rows in a table is faster than sorting, until the table is this many times the indices.
_MAX_MARKS_PER_INDEX = 8


@dataclasses.dataclass(frozen=True)
class Numbering:
    axes: tuple[int, ...]
    chunks: tuple[tuple[int, ...], ...]

    @property
    def rows(self) -> range:
        return range(math.prod(map(sum, self.chunks)))

    def cell_starts(self) -> Array:
        """The first row of each cell in C order, and then the number of rows."""
        sizes = functools.reduce(np.multiply.outer, self.chunks, np.ones((), np.int64))
        return np.append(0, np.cumsum(sizes))

    def number(self, region: tuple[range, ...], indices: Sequence[Array]) -> Array:
        """The row at each point of one block of the broadcast indices."""
        shape = tuple(map(len, region))
        if not indices or 0 in shape:
            return np.zeros(shape, np.int64)
        indices = [
            _resolve(np.asarray(index), region, axis, sum(sizes))
            for index, axis, sizes in zip(indices, self.axes, self.chunks, strict=True)
        ]
        if len(indices) == 1:
            return np.broadcast_to(indices[0], shape)
        cell: Any = 0
        offset: Any = 0
        for index, sizes in zip(indices, self.chunks, strict=True):
            ends = np.cumsum(sizes)
            even = sizes[0] == max(sizes) and len(set(sizes[:-1])) <= 1
            chunk = index // sizes[0] if even else np.searchsorted(ends, index, side="right")
            cell = cell * len(sizes) + at(np.asarray(chunk))
            offset = offset * at(np.array(sizes))[chunk] + (index - at(ends - sizes)[chunk])
        return np.broadcast_to((at(self.cell_starts())[cell] + offset).get(), shape)


def _resolve(index: Array, region: tuple[range, ...], axis: int, size: int) -> Array:
    """Checks an index block, and returns it as int64 with no negatives."""
    low, high = int(index.min()), int(index.max())
    if low < -size or high >= size:
        local = np.unravel_index(np.argmax((index < -size) | (index >= size)), index.shape)
        own = region[len(region) - index.ndim :]
        position = tuple(points[offset] for points, offset in zip(own, local, strict=True))
        where = f" (at position {position[0] if len(own) == 1 else position})" if own else ""
        raise IndexError(
            f"index {index[local]}{where} is out of bounds for axis {axis} with size {size}"
        )
    index = index.astype(np.int64, copy=False)
    return index if low >= 0 else np.where(index < 0, index + size, index)


def distinct(numbers: Array, span: range) -> tuple[Array, Array]:
    """The distinct numbers in order, and the slot among them of each; all lie within `span`."""
    if len(span) <= numbers.size * _MAX_MARKS_PER_INDEX:
        offsets = numbers - span.start if span.start else numbers
        found = np.flatnonzero(at(np.zeros(len(span), bool))[offsets].set(True))
        ranks: Array = np.arange(found.size, dtype=_slot_dtype(found.size))
        slot_of = at(np.empty(len(span), ranks.dtype))[found].set(ranks)
        return found + span.start, at(slot_of)[offsets].get()
    bits = numbers.size.bit_length()
    if span.stop << bits < 2**63:
        # Sorting numbers with their positions in the low bits is several times faster than argsort.
        ordered = numbers.ravel() << bits
        ordered |= np.arange(numbers.size)
        ordered.sort()
        order = ordered & ((1 << bits) - 1)
        ordered >>= bits
    else:
        order = np.argsort(numbers, axis=None)
        ordered = at(numbers.ravel())[order].get()
    first = np.ones(numbers.size, bool)
    np.not_equal(ordered[1:], ordered[:-1], out=first[1:])
    ranks = np.cumsum(first, dtype=_slot_dtype(numbers.size))
    slots = at(np.empty_like(ranks))[order].set(at(ranks) - 1, duplicates="rare")
    return at(ordered)[first].get(), slots.reshape(numbers.shape)


def _slot_dtype(count: int) -> type:
    return np.int32 if count < 2**31 else np.int64


def union(parts: Sequence[Rows], span: range) -> tuple[Rows, list[Array | slice]]:
    """The rows in any of the parts, and the slots among them of each part's rows."""
    arrays = [part for part in parts if not isinstance(part, range)]
    if len(arrays) < len(parts):
        return span, [slice(None) if isinstance(p, range) else p - span.start for p in parts]
    rows, slots = distinct(np.concatenate(arrays), span)
    return rows, list(np.split(slots, np.cumsum([len(part) for part in parts[:-1]], dtype=int)))


def within(rows: Rows, span: range) -> tuple[Rows, slice]:
    """The rows that lie in `span`, sharing no memory with the rest, and their slots."""
    if isinstance(rows, range):
        return span, slice(span.start - rows.start, span.stop - rows.start)
    slots = slice(*np.searchsorted(rows, (span.start, span.stop)))
    return rows[slots].copy(), slots
