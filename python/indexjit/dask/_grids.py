"""Chooses the blocks that operands are cut into."""

import itertools
import math
from collections.abc import Iterator, Sequence

import dask
import numpy as np
from dask.utils import parse_bytes

Chunks = tuple[tuple[int, ...], ...]
Region = tuple[range, ...]  # The points that one block covers.


def edges(chunks: Sequence[int]) -> list[int]:
    return [0, *itertools.accumulate(chunks)]


def regular(extent: int, size: int) -> tuple[int, ...]:
    """As few chunks of at most `size` as cover `extent`, of nearly equal length."""
    count = max(1, -(-extent // size))
    return tuple(extent // count + (at < extent % count) for at in range(count))


def shared_cuts(shape: tuple[int, ...], operands: Sequence[Chunks]) -> Chunks:
    """Blocks that lie within one chunk of each operand, whose axes align with the last ones."""
    grid = []
    for axis, extent in enumerate(shape, -len(shape)):
        cuts = {0, extent}
        for chunks in operands:
            if len(chunks) >= -axis and sum(chunks[axis]) == extent:
                cuts.update(edges(chunks[axis]))
        grid.append(tuple(b - a for a, b in itertools.pairwise(sorted(cuts))) or (0,))
    return tuple(grid)


def points_in_a_chunk(point_bytes: int) -> int:
    """How many points of this size fit in Dask's configured chunk size; at least one."""
    return max(1, parse_bytes(dask.config.get("array.chunk-size")) // max(1, point_bytes))


def common_grid(shape: tuple[int, ...], operands: Sequence[Chunks], point_bytes: int) -> Chunks:
    """The shared cuts, and more where a block would be larger than Dask's chunk size.

    `point_bytes` move for each point of a block, or else its int64 index does.
    """
    grid = list(shared_cuts(shape, operands))
    limit = points_in_a_chunk(max(8, point_bytes))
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


def regions(grid: Chunks) -> Iterator[tuple[tuple[int, ...], Region]]:
    """Each block's number on every axis, and the points that it covers, in C order."""
    axes = [[range(*ends) for ends in itertools.pairwise(edges(sizes))] for sizes in grid]
    return zip(np.ndindex(*map(len, grid)), itertools.product(*axes), strict=True)
