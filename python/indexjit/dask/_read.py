"""Reads: row numbers travel to the cells, and the rows come back the same way."""

from typing import Any, NamedTuple

import dask.array
import numpy as np
from dask.task_spec import TaskRef

from indexjit._core import at
from indexjit.dask._network import Graph, Network, Node
from indexjit.dask._operands import Blocks, as_table, common_grid, is_dask, largest_block, regions
from indexjit.dask._rows import Array, Numbering, Rows, distinct, union, within
from indexjit.dask._selection import Selection, Tile, along


class Request(NamedTuple):
    rows: Rows
    slots: list[Array | slice]  # For each party that asked, where its rows are among `rows`.


def read(x: Any, key: Any) -> dask.array.Array:
    x = as_table(x)
    selection = Selection(x, key)
    row_bytes = largest_block(selection.tile_chunks) * x.dtype.itemsize
    chunks = [index.chunks for index in selection.indices if is_dask(index)]
    grid = common_grid(selection.index_shape, chunks, max(8, row_bytes))
    indices = [Blocks(index, grid) for index in selection.indices]
    network = Network(selection, grid)
    tiles = list(selection.tiles(network.cells))
    result_chunks = selection.in_view(grid, selection.tile_chunks)
    graph = Graph("get", [x, *(index.array for index in indices)], tiles, result_chunks)
    numbering = selection.numbering

    if len(network.cells) == 1:
        start = network.span(network.source(0)).start
        for block, region in regions(grid):
            numbers = graph.task(number, numbering, region, *(index[block] for index in indices))
            for place, tile, (chunk,) in tiles:
                source = TaskRef((x.name, *chunk))
                graph.output(selection.in_view(block, place), serve, source, tile, start, numbers)
        return graph.array(result_chunks, x.dtype)

    requests = {}
    for count, (block, region) in enumerate(regions(grid)):
        every_row = network.sends_every_row(region, row_bytes)
        blocks = (index[block] for index in indices)
        requests[network.source(count)] = graph.task(route, numbering, region, every_row, *blocks)
    arrived = _send_requests(graph, network, requests)
    for place, tile, sources in tiles:
        refs = [TaskRef((x.name, *chunk)) for chunk in sources]
        replies = _return_rows(graph, network, requests, arrived, tile, refs)
        for count, (block, _) in enumerate(regions(grid)):
            node = network.source(count)
            where = selection.in_view(block, place)
            graph.output(where, assemble, tile.axis, requests[node], *replies[node])
    return graph.array(result_chunks, x.dtype)


def _send_requests(
    graph: Graph, network: Network, requests: dict[Node, TaskRef]
) -> dict[Node, list[TaskRef]]:
    """Adds the relays' requests to the sources', and returns the rows that each cell is asked."""
    for stage in network.stages:
        arrived = {
            node: [graph.task(split, requests[sender], network.span(node)) for sender in senders]
            for node, senders in stage.items()
        }
        if stage is not network.stages[-1]:
            for node, parts in arrived.items():
                requests[node] = graph.task(merge, network.span(node), *parts)
    return arrived


def _return_rows(
    graph: Graph,
    network: Network,
    requests: dict[Node, TaskRef],
    arrived: dict[Node, list[TaskRef]],
    tile: Tile,
    chunks: list[TaskRef],
) -> dict[Node, list[TaskRef]]:
    """The replies that each source gets for one tile, in the order of their rows."""
    replies: dict[Node, list[TaskRef]] = {}
    for node, senders in network.stages[-1].items():
        chunk, start = chunks[node.cells[0]], network.span(node).start
        for sender, rows in zip(senders, arrived[node], strict=True):
            replies.setdefault(sender, []).append(graph.task(serve, chunk, tile, start, rows))
    for stage in reversed(network.stages[:-1]):
        for node, senders in stage.items():
            rows = graph.task(join, tile.axis, *replies.pop(node))
            for party, sender in enumerate(senders):
                reply = graph.task(pick, tile.axis, requests[node], party, rows)
                replies.setdefault(sender, []).append(reply)
    return replies


# The tasks. None changes its arguments, so any of them can be run again.


def number(numbering: Numbering, region: tuple[range, ...], *indices: Array) -> Array:
    return numbering.number(region, indices)


def route(
    numbering: Numbering, region: tuple[range, ...], every_row: bool, *indices: Array
) -> Request:
    numbers = numbering.number(region, indices)
    rows, slots = (numbering.rows, numbers) if every_row else distinct(numbers, numbering.rows)
    return Request(rows, [slots])


def split(request: Request, span: range) -> Rows:
    return within(request.rows, span)[0]


def merge(span: range, *parts: Rows) -> Request:
    return Request(*union(parts, span))


def serve(chunk: Array, tile: Tile, start: int, rows: Rows) -> Any:
    if not isinstance(rows, range):
        return tile.select(chunk, np.asarray(rows - start) if start else rows)[0].get()
    view, extents = tile.select(chunk, rows)
    shape = view.shape
    return view.get().reshape(*shape[: tile.axis], len(rows), *shape[tile.axis + len(extents) :])


def join(axis: int, *replies: Array) -> Array:
    if len(replies) == 1:
        return replies[0]
    return np.concatenate(replies, axis=axis, dtype=replies[0].dtype)


def pick(axis: int, request: Request, party: int, rows: Array) -> Any:
    return at(rows)[along(axis, request.slots[party])].get()


def assemble(axis: int, request: Request, *replies: Array) -> Any:
    return pick(axis, request, 0, join(axis, *replies))
