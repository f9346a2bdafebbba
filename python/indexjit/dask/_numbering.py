"""Numbers the rows of a table, and finds the row that each point of an index block names.

A row is all that lies at one position of the axes that index arrays select. A cell is the rows of
one chunk of those axes. Rows are numbered cell by cell, so each cell owns one stretch of numbers.
"""

import dataclasses
import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from indexjit._core import View, at
from indexjit._functions import arange, where
from indexjit.dask._grids import Chunks, Region
from indexjit.dask._operands import Array

# The number of a point that names no row: padding, a miss in mode "fill", or a label of no group.
VOID = -1


def skipping_void(array: Array, fill: Any = 0) -> View:
    """A view for our own numbers, under which a negative one reads `fill` and writes nothing."""
    return at(array, mode="fill", wrap_negative=False, fill_value=fill)


@dataclasses.dataclass(frozen=True)
class Rules:
    """The options of `indexjit.at` that say what an index means."""

    mode: Any = "raise"
    wrap_negative: bool = True
    padding: int | None = None

    @staticmethod
    def checked(mode: Any, wrap_negative: Any, padding: Any) -> "Rules":
        """A caller's options as plain Python values, or the error that one machine gives."""
        Rules(mode, wrap_negative, padding).at(np.zeros(0))
        padding = None if padding is None else operator.index(padding)
        return Rules(str(mode), bool(wrap_negative), padding)

    @property
    def can_void(self) -> bool:
        return self.mode == "fill" or self.padding is not None

    def at(self, array: Array, fill_value: Any = 0) -> View:
        return at(
            array,
            mode=self.mode,
            fill_value=fill_value,
            wrap_negative=self.wrap_negative,
            padding=self.padding,
        )

    def positions(self, index: Array | int, size: int) -> Array:
        """Where each index lands on an axis of this size, as int64; or VOID."""
        # A range has no rules of its own, and takes those of the zero that it is added to.
        axis = self.at(np.zeros((), np.int64), VOID) + arange(size)
        positions: Array = axis[index].get()
        return positions

    def resolve(self, index: Array, region: Region, axis: int, size: int) -> Array:
        """The positions of one block, whose errors name a place in the whole array."""
        low, high = int(index.min()), int(index.max())
        if low >= 0 and high < size and (self.padding is None or not low <= self.padding <= high):
            return index.astype(np.int64, copy=False)
        try:
            return self.positions(index, size)
        except IndexError:
            bad = (index < (-size if self.wrap_negative else 0)) | (index >= size)
            if self.padding is not None:
                bad &= index != self.padding
            raise IndexError(
                f"index {first_of(index, bad, region)} is out of bounds for axis {axis} "
                f"with size {size}"
            ) from None


def first_of(block: Array, bad: Any, region: Region) -> str:
    """The first bad element of a block and its position in the whole array, for a message."""
    local = np.unravel_index(np.argmax(bad), block.shape)
    own = region[len(region) - block.ndim :]
    position = tuple(points[offset] for points, offset in zip(own, local, strict=True))
    place = f" (at position {position[0] if len(own) == 1 else position})" if own else ""
    return f"{int(block[local])}{place}"


@dataclasses.dataclass(frozen=True)
class Numbering:
    """For each index array: the table's axis that it selects, that axis's chunks, and its rules."""

    axes: tuple[int, ...]
    chunks: Chunks
    rules: tuple[Rules, ...]

    @property
    def rows(self) -> range:
        return range(math.prod(map(sum, self.chunks)))

    def cell_starts(self) -> Array:
        """The first row of each cell in C order, and then the number of rows."""
        sizes = functools.reduce(np.multiply.outer, self.chunks, np.ones((), np.int64))
        return np.append(0, np.cumsum(sizes))

    def number(self, region: Region, indices: Sequence[Array]) -> Array:
        """The row at each point of one block of the broadcast indices, or VOID."""
        shape = tuple(map(len, region))
        if not indices or 0 in shape:
            return np.zeros(shape, np.int64)
        each = zip(self.rules, indices, self.axes, self.chunks, strict=True)
        positions = [
            rules.resolve(index, region, axis, sum(sizes)) for rules, index, axis, sizes in each
        ]
        if not self.rows:
            return np.full(shape, VOID)
        return np.broadcast_to(positions[0] if len(indices) == 1 else self._row(positions), shape)

    def _row(self, positions: Sequence[Array]) -> Any:
        cell: Any = 0
        offset: Any = 0
        void: Any = None
        for index, sizes, rules in zip(positions, self.chunks, self.rules, strict=True):
            if rules.can_void:
                void = at(index) < 0 if void is None else void | (at(index) < 0)
                index = np.asarray(np.maximum(index, 0))
            ends = np.cumsum(sizes)
            even = sizes[0] == max(sizes) and len(set(sizes[:-1])) <= 1
            chunk = index // sizes[0] if even else np.searchsorted(ends, index, side="right")
            cell = cell * len(sizes) + at(np.asarray(chunk))
            offset = offset * at(np.array(sizes))[chunk] + (index - at(ends - sizes)[chunk])
        row = at(self.cell_starts())[cell] + offset
        return (row if void is None else where(void, VOID, row)).get()
