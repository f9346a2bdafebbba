"""The routes between index blocks and the cells of a table.

Joining every block to every cell would take a task for each pair. Beyond a few of either, parcels
travel in stages instead: each relay merges those of a few senders, and splits them among a few
receivers.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from dask.task_spec import Task, TaskRef

from indexjit.dask._graph import Graph
from indexjit.dask._grids import Chunks, Region, edges, points_in_a_chunk, regular
from indexjit.dask._rows import Outlet

# The most senders or receivers of one relay. More make more tasks; fewer move the data more often.
FAN = 16


class Node(NamedTuple):
    """Holds what some index blocks have for some of the network's cells."""

    stage: int  # How many stages lie behind it.
    blocks: range
    cells: range


class Network:
    def __init__(
        self, grid: Chunks, starts: Sequence[int], cells: Sequence[int], row_bytes: int
    ) -> None:
        """Joins the blocks of `grid` to some `cells`. `starts` ends with the number of rows."""
        self._starts, self._cells, self._row_bytes = starts, cells, row_bytes
        self._points = math.prod(map(sum, grid))
        blocks = math.prod(map(len, grid))
        depth = next(n for n in itertools.count(1) if FAN**n >= max(blocks, len(cells)))
        self._splits = _tree(len(cells), depth)
        levels = zip(_tree(blocks, depth)[::-1], self._splits, strict=True)
        # For each stage, every receiver and its senders in the order of their blocks.
        self.stages = [
            {
                Node(stage + 1, merged, part): [Node(stage, sender, whole) for sender in senders]
                for merged, senders in merges.items()
                for whole, parts in splits.items()
                for part in parts
            }
            for stage, (merges, splits) in enumerate(levels)
        ]

    def source(self, block: int) -> Node:
        return Node(0, range(block, block + 1), range(len(self._cells)))

    def span(self, cells: range) -> range:
        """The rows of some of the network's cells."""
        return range(self._starts[self._cells[cells[0]]], self._starts[self._cells[cells[-1]] + 1])

    def outlet(self, node: Node) -> Outlet:
        return Outlet(self.span(node.cells), self._row_bytes)

    def receivers(self, node: Node) -> tuple[range, ...]:
        """The rows of each node that this one sends to."""
        return tuple(map(self.span, self._splits[node.stage][node.cells]))

    def sends_every_row(self, region: Region) -> bool:
        """Whether the table is so small beside an index block that listing rows doesn't pay."""
        complete = len(self._cells) == len(self._starts) - 1
        table_bytes = self._starts[-1] * self._row_bytes
        return complete and 0 < table_bytes <= math.prod(map(len, region)) * 8

    def is_small(self, tiles: int) -> bool:
        """Whether all of a call's parcels, with their row numbers, fit in one of Dask's chunks.

        Scheduling a task to cut out each part then takes longer than sending the parcels whole.
        """
        return self._points * tiles <= points_in_a_chunk(self._row_bytes + 8)

    def deliver(
        self,
        graph: Graph,
        is_small: bool,
        sent: Sequence[TaskRef],
        split: Callable[..., Any],
        merge: Callable[..., Any],
        how: Any,
    ) -> Iterator[tuple[int, Outlet, list[Any]]]:
        """Takes a parcel from each block, and gives each cell's parts in the order of the blocks.

        The tasks on the way are `split(how, span, parcel)` and `merge(how, outlet, *parcels)`.
        """
        # A task without a key runs as part of the one that it is an argument of.
        cut = functools.partial(Task, None) if is_small else graph.task
        parcels = {self.source(block): parcel for block, parcel in enumerate(sent)}
        for stage in self.stages:
            for node, senders in stage.items():
                outlet = self.outlet(node)
                parts: list[Any] = [parcels[sender] for sender in senders]
                if node.cells != senders[0].cells:
                    parts = [cut(split, how, outlet.span, part) for part in parts]
                if stage is self.stages[-1]:
                    yield node.cells[0], outlet, parts
                elif len(parts) == 1 and isinstance(parts[0], TaskRef):
                    parcels[node] = parts[0]
                else:
                    parcels[node] = graph.task(merge, how, outlet, *parts)


def _tree(count: int, depth: int) -> list[dict[range, list[range]]]:
    """For each level, the parts that each range is cut into; those of the last are single."""
    fan = next(n for n in itertools.count(1) if n**depth >= count)
    levels = []
    wholes = [range(count)]
    for _ in range(depth):
        level = {}
        for whole in wholes:
            cuts = edges(regular(len(whole), -(-len(whole) // fan)))
            level[whole] = [whole[start:stop] for start, stop in itertools.pairwise(cuts)]
        levels.append(level)
        wholes = [part for parts in level.values() for part in parts]
    return levels
