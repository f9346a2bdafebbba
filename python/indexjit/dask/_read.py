"""Reads: row numbers travel to the cells, and the rows come back the same way."""

from typing import Any

import dask.array
import numpy as np
from dask.task_spec import Task, TaskRef

from indexjit._core import at
from indexjit.dask._graph import Graph
from indexjit.dask._grids import Region, common_grid, largest_block, regions
from indexjit.dask._network import Network, Node
from indexjit.dask._numbering import Numbering, Rules, skipping_void
from indexjit.dask._operands import Array, Blocks, as_table, block_of, fingerprint, is_dask
from indexjit.dask._rows import (
    Outlet,
    RowList,
    Rows,
    distinct,
    is_within,
    offsets,
    pays_to_combine,
    uncombined,
    union,
    within,
)
from indexjit.dask._selection import Selection, Tile, along


def read(x: Any, key: Any, rules: Rules, fill_value: Any) -> dask.array.Array:
    x = as_table(x)
    selection = Selection(x, key, rules, fill_value)
    # A void element of an empty table is the fill value, cast as one machine casts it.
    fill = skipping_void(np.empty(0, x.dtype), fill_value if rules.can_void else 0)[0].get()
    row_bytes = largest_block(selection.tile_chunks) * x.dtype.itemsize
    chunks = [index.chunks for index in selection.indices if is_dask(index)]
    grid = common_grid(selection.index_shape, chunks, row_bytes)
    indices = [Blocks(index, "an index", grid) for index in selection.indices]
    numbering, cells = selection.numbering, selection.cells()
    network = Network(grid, numbering.cell_starts().tolist(), cells, row_bytes)
    tiles = list(selection.tiles(cells))
    result_chunks = selection.in_view(grid, selection.tile_chunks)
    inputs = [x, *(index.array for index in indices)]
    graph = Graph("get", inputs, tiles, result_chunks, numbering, fingerprint(fill))

    if len(cells) == 1:
        span = network.span(range(1))
        for block, region in regions(grid):
            numbers = graph.task(number, numbering, region, *(index[block] for index in indices))
            for place, tile, (chunk,) in tiles:
                source = block_of(x, "x", chunk)
                where = selection.in_view(block, place)
                graph.output(where, serve, source, tile, span, numbers, fill)
        return graph.array(result_chunks, x.dtype)

    requests = {}
    for count, (block, region) in enumerate(regions(grid)):
        node = network.source(count)
        outlet = None if network.sends_every_row(region) else network.outlet(node)
        requests[node] = graph.task(route, numbering, region, outlet, *(i[block] for i in indices))
    arrived = _send_requests(graph, network, requests)
    for place, tile, sources in tiles:
        refs = [block_of(x, "x", chunk) for chunk in sources]
        replies = _return_rows(graph, network, requests, arrived, tile, refs)
        for count, (block, region) in enumerate(regions(grid)):
            node = network.source(count)
            asked = tile.axis, network.receivers(node), requests[node]
            where = selection.in_view(block, place)
            graph.output(where, assemble, region, fill, *asked, *replies[node])
    return graph.array(result_chunks, x.dtype)


def _send_requests(
    graph: Graph, network: Network, requests: dict[Node, TaskRef]
) -> dict[Node, list[TaskRef]]:
    """Adds the relays' requests to the sources', and returns the rows that each cell is asked."""
    for stage in network.stages:
        arrived = {
            node: [graph.task(split, requests[each], network.span(node.cells)) for each in senders]
            for node, senders in stage.items()
        }
        if stage is not network.stages[-1]:
            for node, parts in arrived.items():
                requests[node] = graph.task(merge, network.outlet(node), *parts)
    return arrived


def _return_rows(
    graph: Graph,
    network: Network,
    requests: dict[Node, TaskRef],
    arrived: dict[Node, list[TaskRef]],
    tile: Tile,
    chunks: list[Task],
) -> dict[Node, list[TaskRef]]:
    """The replies that each source gets for one tile, in the order of their rows."""
    replies: dict[Node, list[TaskRef]] = {}
    for node, senders in network.stages[-1].items():
        chunk, span = chunks[node.cells[0]], network.span(node.cells)
        for sender, rows in zip(senders, arrived[node], strict=True):
            replies.setdefault(sender, []).append(graph.task(serve, chunk, tile, span, rows))
    for stage in reversed(network.stages[:-1]):
        for node, senders in stage.items():
            asked = tile.axis, network.receivers(node), requests[node]
            rows = graph.task(join, *asked, *replies.pop(node))
            for party, sender in enumerate(senders):
                reply = graph.task(pick, tile.axis, requests[node], party, rows)
                replies.setdefault(sender, []).append(reply)
    return replies


# The tasks. None changes its arguments, so any of them can be run again.


def number(numbering: Numbering, region: Region, *indices: Array) -> Array:
    return numbering.number(region, indices)


def route(numbering: Numbering, region: Region, outlet: Outlet | None, *indices: Array) -> RowList:
    """Without an outlet, asks for every row."""
    numbers = numbering.number(region, indices)
    if outlet is None:
        return RowList(numbering.rows, [numbers], combined=True)
    if not pays_to_combine(numbers, outlet):
        return RowList(uncombined(numbers, outlet.span), [slice(None)], combined=False)
    rows, slots = distinct(numbers, outlet.span)
    return RowList(rows, [slots], combined=True)


def split(request: RowList, span: range) -> Rows:
    return within(request.rows, span)[0]


def merge(outlet: Outlet, *parts: Rows) -> RowList:
    return union(parts, outlet)


def serve(chunk: Array, tile: Tile, span: range, rows: Rows, fill: Any = 0) -> Any:
    if not isinstance(rows, range):
        return tile.select(chunk, offsets(rows, span), fill)[0].get()
    view, extents = tile.select(chunk, rows)
    shape = view.shape
    return view.get().reshape(*shape[: tile.axis], len(rows), *shape[tile.axis + len(extents) :])


def join(
    axis: int,
    spans: tuple[range, ...],
    request: RowList,
    *replies: Array,
    fill: Array | None = None,
) -> Any:
    """The contents of a request's rows, from the reply of the receiver of each span."""
    first = replies[0]
    if request.combined or isinstance(request.rows, range):
        return first if len(replies) == 1 else np.concatenate(replies, axis, dtype=first.dtype)
    shape = (*first.shape[:axis], len(request.rows), *first.shape[axis + 1 :])
    rows = at(np.broadcast_to(np.zeros((), first.dtype) if fill is None else fill, shape)).get()
    for span, reply in zip(spans, replies, strict=True):
        at(rows)[along(axis, is_within(request.rows, span))].set(reply)
    return rows


def pick(axis: int, request: RowList, party: int, rows: Array) -> Any:
    return at(rows)[along(axis, request.slots[party])].get()


def assemble(
    region: Region,
    fill: Array,
    axis: int,
    spans: tuple[range, ...],
    request: RowList,
    *replies: Array,
) -> Any:
    rows = join(axis, spans, request, *replies, fill=fill)
    if request.combined:
        return skipping_void(rows, fill)[along(axis, request.slots[0])].get()
    return rows.reshape((*rows.shape[:axis], *map(len, region), *rows.shape[axis + 1 :]))
