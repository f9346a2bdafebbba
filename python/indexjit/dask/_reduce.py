"""Reductions by labels: the groups are the rows of a table, and partial results travel to them."""

import math
from typing import Any, NamedTuple

import dask.array
import numpy as np

from indexjit import _functions, _groupings
from indexjit._core import at
from indexjit.dask._graph import Graph
from indexjit.dask._grids import (
    Chunks,
    Region,
    common_grid,
    edges,
    largest_block,
    points_in_a_chunk,
    regions,
    regular,
    shared_cuts,
)
from indexjit.dask._groups import Grouping, LabelRules
from indexjit.dask._network import Network
from indexjit.dask._operands import Array, Blocks, checked, is_dask, stand_in, with_rank
from indexjit.dask._rows import (
    Outlet,
    Rows,
    distinct,
    joined,
    offsets,
    pays_to_combine,
    uncombined,
    within,
)
from indexjit.dask._selection import along
from indexjit.dask._totals import Reduction, Totals, concatenated

# A result is spread over more chunks until they are this small. Smaller ones would share the work
# among more workers, but each costs a task for every sender.
_SMALL_CHUNK_BYTES = 8 << 20


class Parcel(NamedTuple):
    rows: Rows
    totals: Totals  # One entry for each row.


class Source(NamedTuple):
    """One block of the labels."""

    rules: LabelRules
    shape: tuple[int, ...]  # That of all the labels.
    region: Region
    outlet: Outlet
    every_row: bool


def reduce(name: str, v: Any, axis: Any, by: Any, where: Any, **options: Any) -> dask.array.Array:
    if not isinstance(by, Grouping):
        kind = type(by)
        raise TypeError(
            f"by= needs a grouping from indexjit.dask.groups(labels, size), but got "
            f"{kind.__module__}.{kind.__name__}"
        )
    labels, rules = by._labels, by._rules
    v = checked(v, "the data")
    where = None if where is None else checked(where, "where=")
    reduction = _reduction(name, v, axis, by, where, options)
    where = None if where is None else with_rank(where, "where=", v.ndim)

    first, end = reduction.axis, reduction.axis + labels.ndim
    spread = [each.chunks for each in (v, where) if is_dask(each)]
    cuts = shared_cuts(v.shape, spread)
    before, after = cuts[:first], cuts[end:]
    row_bytes = largest_block(before + after) * reduction.entry_bytes(v.dtype)
    label_cuts = [cuts[first:end], *([labels.chunks] if is_dask(labels) else [])]
    grid = common_grid(labels.shape, label_cuts, row_bytes)
    cells = _cells(rules.size, row_bytes, grid)
    network = Network(grid, edges(cells), range(len(cells)), row_bytes)
    label_blocks = Blocks(labels, "the labels", grid)
    operands = [Blocks(v, "the data", before + grid + after)]
    operands += [] if where is None else [Blocks(where, "where=", before + grid + after)]
    inputs = [each.array for each in (label_blocks, *operands)]
    tiles = list(np.ndindex(*map(len, before + after)))
    is_small = network.is_small(len(tiles))
    graph = Graph(name, inputs, reduction, rules, cells, is_small)

    outlet = network.outlet(network.source(0))
    for tile in tiles:
        sent = []
        for block, region in regions(grid):
            source = Source(rules, labels.shape, region, outlet, network.sends_every_row(region))
            blocks = (each[(*tile[:first], *block, *tile[first:])] for each in operands)
            sent.append(graph.task(combine, reduction, source, label_blocks[block], *blocks))
        for cell, last, parts in network.deliver(graph, is_small, sent, split, merge, reduction):
            graph.output((*tile[:first], cell, *tile[first:]), finish, reduction, last.span, *parts)
    return graph.array((*before, cells, *after), reduction.dtype)


def _reduction(
    name: str, v: Any, axis: Any, by: Grouping, where: Any, options: dict[str, Any]
) -> Reduction:
    """One machine's rules find every error of form, the dtype, and the result for no elements."""
    for option, value in options.items():
        if is_dask(value):
            raise TypeError(f"{option}= must be known at the call, but is a Dask array")
    function = getattr(_functions, name)
    grouping = by._rules.grouping(stand_in(by._labels))
    kept = None if where is None else stand_in(where)
    dtype = function(stand_in(v), axis, by=grouping, where=kept, **options).dtype
    empty = None
    if options["empty"] is not None or name not in ("sum", "min", "max"):
        nothing = _groupings.groups(np.zeros(0, int), 1)
        empty = function(np.zeros(0, v.dtype), by=nothing, **options).get().tobytes()
    first = 0 if axis is None else int(axis) % v.ndim
    return Reduction(name, first, dtype, empty, float(options.get("correction") or 0))


def _cells(size: int, row_bytes: int, grid: Chunks) -> tuple[int, ...]:
    """The result's chunks along the groups: up to one for each block, or more if they must fit."""
    count = min(math.prod(map(len, grid)), -(-size * row_bytes // _SMALL_CHUNK_BYTES))
    return regular(size, max(1, min(-(-size // max(1, count)), points_in_a_chunk(row_bytes))))


def _positions(source: Source) -> Array:
    """The flat position of each point of a block among all the labels."""
    positions = np.zeros((), np.int64)
    for points, extent in zip(source.region, source.shape, strict=True):
        positions = np.add.outer(positions * extent, np.arange(points.start, points.stop))
    return positions


def _parcel(reduction: Reduction, outlet: Outlet, numbers: Array, totals: Totals) -> Parcel:
    """Reduces the entries that share a number if that pays, and otherwise sends them all."""
    if pays_to_combine(numbers, outlet):
        rows, slots = distinct(numbers, outlet.span)
        return Parcel(rows, reduction.reduce(totals, _groupings.groups(slots, len(rows))))
    return Parcel(uncombined(numbers, outlet.span), totals.mapped(np.asarray))


def _every_row(reduction: Reduction, span: range, parcels: tuple[Parcel, ...]) -> Totals:
    numbers = offsets(joined([parcel.rows for parcel in parcels], span), span)
    totals = concatenated([parcel.totals for parcel in parcels], reduction.axis)
    return reduction.reduce(totals, _groupings.groups(numbers, len(span)))


# The tasks. None changes its arguments, so any of them can be run again.


def combine(
    reduction: Reduction, source: Source, labels: Array, values: Array, kept: Array | None = None
) -> Parcel:
    first, end = reduction.axis, reduction.axis + labels.ndim

    def flat(block: Array) -> Array:
        """With one axis in place of the labels' axes."""
        before, after = block.shape[:first], block.shape[end:]
        whole = np.broadcast_to(block, (*before, *labels.shape, *after))
        return whole.reshape(*before, labels.size, *after)

    positions = None
    if reduction.finds_positions:
        positions = _positions(source).reshape(*[1] * first, -1, *[1] * (values.ndim - end))
    totals = reduction.elements(flat(values), None if kept is None else flat(kept), positions)
    if source.every_row:
        try:  # The kernel checks the labels as it goes, which saves two passes over them.
            by = source.rules.grouping(labels.reshape(-1))
            return Parcel(source.outlet.span, reduction.reduce(totals, by))
        except IndexError:
            pass  # Numbering them raises the error again, with the position in the whole array.
    return _parcel(reduction, source.outlet, source.rules.number(source.region, labels), totals)


def split(reduction: Reduction, span: range, parcel: Parcel) -> Parcel:
    rows, slots = within(parcel.rows, span)
    # Copies, or the part would keep the whole parcel in memory where Dask can't see it.
    return Parcel(rows, parcel.totals.mapped(lambda c: at(c)[along(reduction.axis, slots)].get()))


def merge(reduction: Reduction, outlet: Outlet, *parcels: Parcel) -> Parcel:
    if any(isinstance(parcel.rows, range) for parcel in parcels):
        return Parcel(outlet.span, _every_row(reduction, outlet.span, parcels))
    totals = concatenated([parcel.totals for parcel in parcels], reduction.axis)
    numbers = joined([parcel.rows for parcel in parcels], outlet.span)
    return _parcel(reduction, outlet, numbers, totals)


def finish(reduction: Reduction, span: range, *parcels: Parcel) -> Any:
    return reduction.finish(_every_row(reduction, span, parcels))
