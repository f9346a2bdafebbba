"""Splits a key into its index arrays, which are routed, and the part that each chunk applies."""

import dataclasses
import itertools
import math
import operator
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from indexjit._core import View, at
from indexjit.dask._grids import Chunks, edges
from indexjit.dask._numbering import VOID, Numbering, Rules, skipping_void
from indexjit.dask._operands import Array, checked, is_dask, stand_in

# Up to this many NumPy indices are routed at the call, so that chunks they miss aren't computed.
_MAX_INSPECTED = 1 << 16


class _Piece(NamedTuple):
    """What one item of a key takes from one chunk of its axis."""

    chunk: int | None
    local: int | slice | None
    length: int = 1


@dataclasses.dataclass(frozen=True)
class Tile:
    """The part of a row that lies in one chunk."""

    local: tuple[int | slice | None, ...]  # The key within the chunk, with `:` for index arrays.
    indexed: tuple[int, ...]  # The axes of the result of `local` that index arrays select.
    axis: int  # Where the axes of the index arrays go in the view.

    def select(
        self, chunk: Array, offsets: Array | range, fill: Any = 0
    ) -> tuple[View, tuple[int, ...]]:
        """Some rows of a chunk, and the shape that they take along `axis`.

        A range means all rows, and a negative offset is void.
        """
        count = len(self.indexed)
        part = chunk[(*self.local, ...)]
        part = np.moveaxis(part, self.indexed, range(self.axis, self.axis + count))
        extents = part.shape[self.axis : self.axis + count]
        if isinstance(offsets, range):
            return at(part), extents
        if count == 0:
            part = np.expand_dims(part, self.axis)
        coordinates: list[Any] = [offsets]
        for extent in reversed(extents[1:]):
            flat = coordinates[0] if len(coordinates) > 1 else at(offsets)
            coordinates[:1] = flat // max(1, extent), flat % max(1, extent)
        return skipping_void(part, fill)[along(self.axis, *coordinates)], offsets.shape


def along(axis: int, *items: Any) -> tuple[Any, ...]:
    """A key that applies `items` from `axis` on."""
    return (*[slice(None)] * axis, *items)


class Selection:
    """`x[key]` as index arrays of a common `index_shape`, and tiles that cover each row."""

    def __init__(self, x: Any, key: Any, rules: Rules, fill_value: Any) -> None:
        items = [_as_item(item) for item in (key if isinstance(key, tuple) else (key,))]
        # One machine's rules find every error of form, and the shape.
        forms = (stand_in(item) if is_dask(item) else item for item in items)
        self.shape = rules.at(stand_in(x), fill_value)[tuple(forms)].shape
        self.indices: list[Any] = []
        self._chunks: Chunks = x.chunks
        self._pieces: list[list[_Piece] | None] = []  # By item; None for an index array.
        self._kept: list[list[_Piece]] = []  # Those that give the view an axis.
        self._indexed: list[int] = []
        self._axes: list[int] = []
        self._rules: list[Rules] = []
        self._axis = 0
        if not any(item is ... for item in items):
            items.append(...)
        spare = x.ndim - sum(map(_axes_taken, items))
        advanced = [n for n, item in enumerate(items) if _is_array(item) or type(item) is int]
        self.axis = 0
        for position, item in enumerate(items):
            if advanced and position == advanced[0] == advanced[-1] + 1 - len(advanced):
                self.axis = len(self._kept)
            # The positions in a mask are never padding.
            own = Rules() if _is_array(item) and item.dtype == bool else rules
            for single in _expand(item, spare):
                self._add(single, own)
        rank = len(self.shape) - len(self._kept)
        self.index_shape = self.shape[self.axis : self.axis + rank]
        chunks = tuple(x.chunks[axis] for axis in self._axes)
        self.numbering = Numbering(tuple(self._axes), chunks, tuple(self._rules))

    def _add(self, item: Any, rules: Rules) -> None:
        if item is None:
            self._keep([_Piece(None, None)])
            return
        sizes = self._chunks[self._axis]
        if isinstance(item, int):
            item = int(rules.positions(item, sum(sizes)))
            if item == VOID:  # It names no chunk, so it goes the way of an index array.
                item, rules = np.array(VOID), Rules("fill", wrap_negative=False)
        if isinstance(item, slice):
            self._keep(_slice_pieces(item, sizes))
        elif isinstance(item, int):
            self._pieces.append([_integer_piece(item, sizes)])
        else:
            self._indexed.append(len(self._kept) + len(self.indices))
            self._pieces.append(None)
            self._axes.append(self._axis)
            self._rules.append(rules)
            self.indices.append(item)
        self._axis += 1

    def _keep(self, pieces: list[_Piece]) -> None:
        self._pieces.append(pieces)
        self._kept.append(pieces)

    @property
    def tile_chunks(self) -> Chunks:
        return tuple(tuple(piece.length for piece in pieces) for pieces in self._kept)

    def in_view(self, of_index: tuple[Any, ...], of_tile: tuple[Any, ...]) -> tuple[Any, ...]:
        """Puts something for each index axis, and for each axis of a row, in the view's order."""
        return (*of_tile[: self.axis], *of_index, *of_tile[self.axis :])

    def cells(self) -> list[int]:
        """The cells that the indices may name; at least one."""
        starts = self.numbering.cell_starts()
        if any(map(is_dask, self.indices)) or math.prod(self.index_shape) > _MAX_INSPECTED:
            return list(range(len(starts) - 1))
        rows = self.numbering.number(tuple(map(range, self.index_shape)), self.indices)
        cells = np.unique(np.searchsorted(starts, rows, side="right") - 1)
        return [int(cell) for cell in cells if cell >= 0] or [0]

    def tiles(self, cells: list[int]) -> Iterator[tuple[tuple[int, ...], Tile, list[Any]]]:
        """Each tile's block number on the axes of a row, itself, and its chunk in each cell."""
        counts = tuple(map(len, self.numbering.chunks))
        corners = [np.unravel_index(cell, counts) for cell in cells]
        whole = [_Piece(0, slice(None))]
        choices = itertools.product(*(pieces or whole for pieces in self._pieces))
        for block, pieces in zip(np.ndindex(*map(len, self._kept)), choices, strict=True):
            chunk = [piece.chunk for piece in pieces if piece.chunk is not None]
            chunks = []
            for corner in corners:
                for axis, number in zip(self._axes, corner, strict=True):
                    chunk[axis] = int(number)
                chunks.append(tuple(chunk))
            local = tuple(piece.local for piece in pieces)
            yield block, Tile(local, tuple(self._indexed), self.axis), chunks


def _is_array(item: Any) -> bool:
    return isinstance(item, np.ndarray) or is_dask(item)


def _as_item(item: Any) -> Any:
    if item is None or item is ... or isinstance(item, slice):
        return item
    if isinstance(item, int) and not isinstance(item, bool):
        return operator.index(item)
    array = checked(item, "an index")
    if is_dask(array):
        if array.dtype == bool:
            raise TypeError(
                "a Dask mask selects an unknown number of elements; pass the integer arrays of "
                "dask.array.nonzero(mask), after compute_chunk_sizes() on each"
            )
        return array
    if array.size == 0 and isinstance(item, list | tuple | range):
        return array.astype(np.intp)
    if array.ndim == 0 and array.dtype != bool and hasattr(type(item), "__index__"):
        return operator.index(item) if array.dtype.kind in "iuO" else array
    if array.dtype.kind not in "iub":
        raise IndexError(f"an index must hold integers or booleans, but holds {array.dtype}")
    return array


def _axes_taken(item: Any) -> int:
    if item is None or item is ...:
        return 0
    return int(item.ndim) if _is_array(item) and item.dtype == bool else 1


def _expand(item: Any, spare: int) -> list[Any]:
    """One item for each axis. A boolean scalar has none: it shows only in the indices' shape."""
    if item is ...:
        return [slice(None)] * spare
    if _is_array(item) and item.dtype == bool:
        return list(np.nonzero(item)) if item.ndim else []
    return [item]


def _integer_piece(index: int, sizes: tuple[int, ...]) -> _Piece:
    starts = edges(sizes)
    chunk = int(np.searchsorted(starts, index, side="right")) - 1
    return _Piece(chunk, index - starts[chunk])


def _slice_pieces(item: slice, sizes: tuple[int, ...]) -> list[_Piece]:
    """In the view's order. An empty slice has one empty piece, so indices are still checked."""
    points = range(sum(sizes))[item]
    rising = points if points.step > 0 else points[::-1]
    pieces = []
    for chunk, (start, stop) in enumerate(itertools.pairwise(edges(sizes))):
        first, end = (max(0, -((rising.start - edge) // rising.step)) for edge in (start, stop))
        if own := rising[first:end][:: 1 if points.step > 0 else -1]:
            last = own[-1] - start + (1 if own.step > 0 else -1)
            local = slice(own[0] - start, last if last >= 0 else None, own.step)
            pieces.append(_Piece(chunk, local, len(own)))
    return pieces[:: 1 if points.step > 0 else -1] or [_Piece(0, slice(0), 0)]
