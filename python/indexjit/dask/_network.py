"""The routes between index blocks and the cells of a table.

Joining every block to every cell would take a task for each pair. Beyond a few of either, parcels
travel in stages instead: each relay merges those of a few senders, combines their duplicates, and
splits them among a few receivers.
"""

import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import dask.array
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef

from indexjit.dask._operands import Chunks, da, edges, regular
from indexjit.dask._selection import Selection

# The most senders or receivers of one relay. More make more tasks; fewer move the data more often.
FAN = 16


class Node(NamedTuple):
    """Holds what some index blocks have for some of the network's cells."""

    stage: int  # How many stages lie behind it.
    blocks: range
    cells: range


class Network:
    def __init__(self, selection: Selection, grid: Chunks) -> None:
        self.cells = selection.cells()
        self._starts: list[int] = selection.numbering.cell_starts().tolist()
        blocks, cells = math.prod(map(len, grid)), len(self.cells)
        depth = next(n for n in itertools.count(1) if FAN**n >= max(blocks, cells))
        levels = zip(_tree(blocks, depth)[::-1], _tree(cells, depth), strict=True)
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
        return Node(0, range(block, block + 1), range(len(self.cells)))

    def span(self, node: Node) -> range:
        """The rows of a node's cells."""
        first, last = self.cells[node.cells[0]], self.cells[node.cells[-1]]
        return range(self._starts[first], self._starts[last + 1])

    def sends_every_row(self, region: tuple[range, ...], row_bytes: int) -> bool:
        """Whether the table is so small beside an index block that listing rows doesn't pay."""
        complete = len(self.cells) == len(self._starts) - 1
        return complete and 0 < self._starts[-1] * row_bytes <= math.prod(map(len, region)) * 8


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


class Graph:
    """The tasks of one call."""

    def __init__(self, verb: str, inputs: list[Any], *details: Any) -> None:
        self._inputs = inputs
        self._token = tokenize(verb, [array.name for array in inputs], *details)
        self._name = f"indexjit-{verb}-{self._token}"
        self._tasks: dict[Any, Any] = {}

    def task(self, function: Callable[..., Any], *arguments: Any) -> TaskRef:
        key = (f"indexjit-{function.__name__}-{self._token}", len(self._tasks))
        self._tasks[key] = Task(key, function, *arguments)
        return TaskRef(key)

    def output(self, block: tuple[int, ...], function: Callable[..., Any], *arguments: Any) -> None:
        key = (self._name, *block)
        self._tasks[key] = Task(key, function, *arguments)

    def keep_the_rest(self, x: Any) -> None:
        """Makes each block that has no task yet the same as that of `x`."""
        for block in np.ndindex(*x.numblocks):
            key = (self._name, *block)
            self._tasks.setdefault(key, (x.name, *block))

    def array(self, chunks: Chunks, dtype: Any) -> dask.array.Array:
        graph = HighLevelGraph.from_collections(self._name, self._tasks, self._inputs)
        meta = np.empty((0,) * len(chunks), dtype)
        array: dask.array.Array = da.Array(graph, self._name, chunks, meta=meta)
        return array
