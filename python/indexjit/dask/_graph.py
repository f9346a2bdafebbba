"""Collects the tasks of one call into a Dask array."""

from collections.abc import Callable
from typing import Any

import dask.array
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef

from indexjit.dask._grids import Chunks

# Most of dask.array has no annotations.
da: Any = dask.array


class Graph:
    """The tasks of one call. Calls with the same verb, inputs and details get the same keys."""

    def __init__(self, verb: str, inputs: list[Any], *details: Any) -> None:
        self._inputs = inputs
        # Dask would pickle our own types, and a pickle shows which equal parts are one object.
        self._token = tokenize(verb, [array.name for array in inputs], repr(details))
        self._name = f"indexjit-{verb}-{self._token}"
        self._tasks: dict[Any, Any] = {}

    def task(self, function: Callable[..., Any], *arguments: Any) -> TaskRef:
        key = (f"indexjit-{function.__name__}-{self._token}", len(self._tasks))
        self._tasks[key] = Task(key, function, *arguments)
        return TaskRef(key)

    def output(self, block: tuple[int, ...], function: Callable[..., Any], *arguments: Any) -> None:
        key = (self._name, *block)
        self._tasks[key] = Task(key, function, *arguments)

    def has_output(self, block: tuple[int, ...]) -> bool:
        return (self._name, *block) in self._tasks

    def array(self, chunks: Chunks, dtype: Any) -> dask.array.Array:
        graph = HighLevelGraph.from_collections(self._name, self._tasks, self._inputs)
        meta = np.empty((0,) * len(chunks), dtype)
        array: dask.array.Array = da.Array(graph, self._name, chunks, meta=meta)
        return array
