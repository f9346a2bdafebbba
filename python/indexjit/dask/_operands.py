"""Checks operands, and cuts them into the blocks that tasks work on."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import dask
import dask.array
import numpy as np
from dask.base import is_dask_collection
from dask.task_spec import TaskRef
from dask.utils import parse_bytes

from indexjit._core import at

# Most of dask.array has no annotations.
da: Any = dask.array

Chunks = tuple[tuple[int, ...], ...]


def is_dask(array: Any) -> bool:
    return isinstance(array, da.Array)


def checked(array: Any, role: str) -> Any:
    """A Dask array of known shape with NumPy blocks, or else a NumPy array."""
    if not is_dask(array):
        if is_dask_collection(array):
            raise TypeError(f"{role} must be a Dask or NumPy array, but got {type(array).__name__}")
        if isinstance(array, np.ndarray) and type(array) is not np.ndarray:
            at(array)[...].shape  # noqa: B018 (refuses subclasses whose meaning would be lost)
        return np.asarray(array)
    if any(math.isnan(extent) for extent in array.shape):
        raise ValueError(f"the chunk sizes of {role} are unknown; call compute_chunk_sizes() on it")
    block = da.utils.meta_from_array(array)
    if not isinstance(block, np.ndarray | np.generic) or isinstance(block, np.ma.MaskedArray):
        raise TypeError(
            f"the chunks of {role} must be plain NumPy arrays, but are {type(block).__name__}"
        )
    return array


def stand_in(array: Any) -> Any:
    """Zeros of an array's shape and dtype that take no memory, to check a call's form with."""
    return np.broadcast_to(np.zeros((), array.dtype), array.shape)


def as_table(x: Any) -> Any:
    x = checked(x, "x")
    at(stand_in(x))[...].shape  # noqa: B018 (refuses the dtypes that one machine refuses)
    return x if is_dask(x) else chunked(x, "auto" if x.nbytes else -1)


def chunked(array: Any, chunks: Any) -> Any:
    if is_dask(array):
        return array.rechunk(chunks) if array.size else da.empty_like(array, chunks=chunks)
    # Hashing the contents for a name would take longer than indexing them.
    return da.from_array(array, chunks=chunks, name=False)


class Blocks:
    """An operand cut to a grid, except along the axes where it is broadcast."""

    def __init__(self, array: Any, grid: Chunks) -> None:
        own = grid[len(grid) - array.ndim :]
        self.array = chunked(
            array, tuple((1,) if n == 1 else c for n, c in zip(array.shape, own, strict=True))
        )

    def __getitem__(self, block: tuple[int, ...]) -> TaskRef:
        own = block[len(block) - self.array.ndim :]
        where = (0 if n == 1 else b for n, b in zip(self.array.shape, own, strict=True))
        return TaskRef((self.array.name, *where))


def edges(chunks: Sequence[int]) -> list[int]:
    return [0, *itertools.accumulate(chunks)]


def regular(extent: int, size: int) -> tuple[int, ...]:
    """As few chunks of at most `size` as cover `extent`, of nearly equal length."""
    count = max(1, -(-extent // size))
    return tuple(extent // count + (at < extent % count) for at in range(count))


def common_grid(shape: tuple[int, ...], operands: Sequence[Chunks], point_bytes: int) -> Chunks:
    """Blocks that lie within one chunk of each operand, and are no larger than Dask's chunk size.

    The operands' chunks align with the last axes, and `point_bytes` move for each point of a block.
    """
    grid = []
    for axis, extent in enumerate(shape, -len(shape)):
        cuts = {0, extent}
        for chunks in operands:
            if len(chunks) >= -axis and sum(chunks[axis]) == extent:
                cuts.update(edges(chunks[axis]))
        grid.append(tuple(b - a for a, b in itertools.pairwise(sorted(cuts))) or (0,))
    limit = max(1, parse_bytes(dask.config.get("array.chunk-size")) // point_bytes)
    for axis, sizes in enumerate(grid):
        if largest_block(grid) > limit:
            size = max(1, limit // (largest_block(grid) // max(sizes)))
            grid[axis] = tuple(part for whole in sizes for part in regular(whole, size))
    return tuple(grid)


def in_c_order(grid: Chunks) -> Chunks:
    """Blocks of about the same size, each of which holds consecutive points of the C order."""
    cut = [axis for axis, sizes in enumerate(grid) if len(sizes) > 1]
    if not cut or largest_block(grid[: cut[-1]]) == 1:
        return grid
    room = max(1, largest_block(grid))
    bands = []
    for extent in map(sum, reversed(grid)):
        bands.append(regular(extent, room))
        room = max(1, room // max(1, extent))
    return tuple(reversed(bands))


def largest_block(grid: Sequence[tuple[int, ...]]) -> int:
    return math.prod(map(max, grid))


def regions(grid: Chunks) -> Iterator[tuple[tuple[int, ...], tuple[range, ...]]]:
    """Each block's number on every axis, and the points that it covers, in C order."""
    axes = [[range(*ends) for ends in itertools.pairwise(edges(sizes))] for sizes in grid]
    return zip(np.ndindex(*map(len, grid)), itertools.product(*axes), strict=True)
