"""Writes: each index block makes a parcel of rows and their values, which travels to the cells."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import dask.array
import numpy as np

from indexjit._core import View, at
from indexjit.dask._graph import Graph
from indexjit.dask._grids import Region, common_grid, in_c_order, largest_block, regions
from indexjit.dask._network import Network
from indexjit.dask._numbering import Numbering, Rules, skipping_void
from indexjit.dask._operands import (
    Array,
    Blocks,
    as_table,
    block_of,
    checked,
    is_dask,
    keep_the_rest,
    stand_in,
    with_rank,
)
from indexjit.dask._rows import (
    Outlet,
    RowList,
    Rows,
    distinct,
    offsets,
    pays_to_combine,
    uncombined,
    union,
    within,
)
from indexjit.dask._selection import Selection, Tile, along


class Parcel(NamedTuple):
    rows: Rows
    values: Array  # One entry for each row, along the update's axis.


@dataclasses.dataclass(frozen=True)
class Update:
    """How values are combined on their way to the table."""

    verb: str
    dtype: Any  # The table's.
    axis: int

    @property
    def widens(self) -> bool:
        return self.verb == "add" and self.dtype.name in ("float16", "bfloat16")

    @property
    def carried(self) -> Any:
        if self.verb == "set":
            return self.dtype
        return np.dtype(np.float32) if self.widens else self.dtype.newbyteorder("=")

    def blank(self, shape: tuple[int, ...]) -> Array:
        """Values that leave whatever they are combined with as it is."""
        dtype = self.carried
        if self.verb == "set":
            return np.empty(shape, dtype)
        if self.verb == "add":
            return np.full(shape, np.zeros((), dtype) if dtype.kind in "biu" else -dtype.type(0))
        least, most = (False, True) if dtype.kind == "b" else (-np.inf, np.inf)
        if dtype.kind in "iu":
            least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
        return np.full(shape, most if self.verb == "min" else least, dtype)

    def shaped(self, values: Array, rank: int, extents: tuple[int, ...]) -> tuple[int, ...]:
        """The shape of `values`, with `extents` in place of the `rank` axes that count rows."""
        return (*values.shape[: self.axis], *extents, *values.shape[self.axis + rank :])

    def into(self, view: View, values: Array) -> None:
        getattr(view, self.verb)(values)


def write(
    verb: str, x: Any, key: Any, values: Any, rules: Rules, fill_value: Any
) -> dask.array.Array:
    x = as_table(x)
    selection = Selection(x, key, rules, fill_value)
    values = _as_values(verb, x.dtype, values, selection.shape)
    update = Update(verb, x.dtype, selection.axis)
    index_axes = slice(selection.axis, selection.axis + len(selection.index_shape))
    chunks = [index.chunks for index in selection.indices if is_dask(index)]
    chunks += [values.chunks[index_axes]] if is_dask(values) else []
    row_bytes = largest_block(selection.tile_chunks) * update.carried.itemsize
    grid = common_grid(selection.index_shape, chunks, row_bytes)
    if verb == "set":  # Parcels keep the order of their blocks, which then decides who is last.
        grid = in_c_order(grid)
    indices = [Blocks(index, "an index", grid) for index in selection.indices]
    blocks = Blocks(values, "the values", selection.in_view(grid, selection.tile_chunks))
    numbering, cells = selection.numbering, selection.cells()
    network = Network(grid, numbering.cell_starts().tolist(), cells, row_bytes)
    tiles = list(selection.tiles(cells))
    inputs = [x, blocks.array, *(index.array for index in indices)]
    is_small = network.is_small(len(tiles))
    graph = Graph(verb, inputs, tiles, grid, numbering, is_small)

    for place, tile, targets in tiles:
        sent = []
        for count, (block, region) in enumerate(regions(grid)):
            every_row = verb != "set" and network.sends_every_row(region)
            outlet = None if every_row else network.outlet(network.source(count))
            operands = blocks[selection.in_view(block, place)], *(i[block] for i in indices)
            sent.append(graph.task(combine, update, numbering, region, outlet, *operands))
        for cell, last, parts in network.deliver(graph, is_small, sent, split, merge, update):
            chunk = block_of(x, "x", targets[cell])
            graph.output(targets[cell], apply, update, last, chunk, tile, *parts)
    keep_the_rest(graph, x, "x")
    return graph.array(x.chunks, x.dtype)


def _as_values(verb: str, dtype: Any, values: Any, shape: tuple[int, ...]) -> Any:
    """An array of the view's rank. Casts are checked by trying them on one machine."""
    if isinstance(values, bool | int | float | complex | str | bytes | list | tuple):
        given, values = (
            values,
            np.zeros(np.array(values, dtype if verb == "set" else None).shape, dtype),
        )
        getattr(at(values), verb)(given)
        at(values).set(given)
    else:
        values = checked(values, "the values")
        getattr(at(np.zeros(0, dtype)), verb)(np.zeros(0, values.dtype))
    extra = values.ndim - len(shape)
    own = stand_in(values).shape[max(0, extra) :]
    fits = all(n in (1, extent) for n, extent in zip(own[::-1], shape[::-1], strict=False))
    if not fits or any(n != 1 for n in values.shape[: max(0, extra)]):
        raise ValueError(f"values of shape {values.shape} can't be broadcast to shape {shape}")
    return with_rank(values, "the values", len(shape))


# The tasks. None changes its arguments, so any of them can be run again.


def combine(
    update: Update,
    numbering: Numbering,
    region: Region,
    outlet: Outlet | None,
    values: Array,
    *indices: Array,
) -> Parcel:
    """Without an outlet, sends every row."""
    if update.widens and values.dtype != update.dtype:
        values = at(np.empty(values.shape, update.dtype)).set(values)

    def gather(rows: Rows, slots: Array, view: Callable[[Array], View] = skipping_void) -> Parcel:
        combined = update.blank(update.shaped(values, len(region), (len(rows),)))
        update.into(view(combined)[along(update.axis, slots)], values)
        return Parcel(rows, combined)

    if outlet is None and len(indices) == 1:
        try:  # The kernel checks the indices as it goes, which saves two passes over them.
            index = np.broadcast_to(indices[0], tuple(map(len, region)))
            return gather(numbering.rows, index, numbering.rules[0].at)
        except IndexError:
            pass  # Numbering them raises the error again, with the position in the whole array.
    numbers = numbering.number(region, indices)
    if outlet is None:
        return gather(numbering.rows, numbers)
    if pays_to_combine(numbers, outlet):
        return gather(*distinct(numbers, outlet.span))
    if values.dtype != update.carried:  # Each verb has its own way to cast.
        given, values = values, update.blank(values.shape)
        update.into(at(values), given)
    values = np.broadcast_to(values, update.shaped(values, len(region), numbers.shape))
    flat = values.reshape(update.shaped(values, len(region), (numbers.size,)))
    return Parcel(uncombined(numbers, outlet.span), flat)


def split(update: Update, span: range, parcel: Parcel) -> Parcel:
    rows, slots = within(parcel.rows, span)
    # A copy, or the part would keep the whole parcel in memory where Dask can't see it.
    return Parcel(rows, at(parcel.values)[along(update.axis, slots)].get())


def merge(update: Update, outlet: Outlet, *parcels: Parcel) -> Parcel:
    return _merged(update, parcels, union([parcel.rows for parcel in parcels], outlet))


def _merged(update: Update, parcels: Sequence[Parcel], listed: RowList) -> Parcel:
    rows, slots, _ = listed
    combined = update.blank(update.shaped(parcels[0].values, 1, (len(rows),)))
    for parcel, own in zip(parcels, slots, strict=True):
        update.into(skipping_void(combined)[along(update.axis, own)], parcel.values)
    return Parcel(rows, combined)


def apply(update: Update, outlet: Outlet, chunk: Array, tile: Tile, *parcels: Parcel) -> Array:
    arrived = [parcel for parcel in parcels if len(parcel.rows) > 0]
    if not arrived:
        return chunk
    if update.widens:  # The table is rounded once, so each row needs its complete sum.
        listed = union([parcel.rows for parcel in arrived], outlet, always_combine=True)
        arrived = [_merged(update, arrived, listed)]
    result: Array = at(chunk).get()
    for rows, values in arrived:
        own = rows if isinstance(rows, range) else offsets(rows, outlet.span)
        view, extents = tile.select(result, own)
        values = values.reshape(update.shaped(values, 1, extents))
        if update.widens:
            view.set(at(view.get(dtype=np.float32)).add(values))
        else:
            update.into(view, values)
    return result
