"""Checks operands, at the call and again block by block, and hands their blocks to tasks."""

import math
from typing import Any, NamedTuple

import dask.array
import numpy as np
from dask.base import is_dask_collection, tokenize
from dask.hashing import hash_buffer_hex
from dask.task_spec import Task, TaskRef

from indexjit._core import at
from indexjit.dask._graph import Graph, da
from indexjit.dask._grids import Chunks

Array = np.ndarray[Any, Any]


def is_dask(array: Any) -> bool:
    return isinstance(array, da.Array)


def checked(array: Any, role: str) -> Any:
    """A Dask array of known shape with NumPy blocks, or else a NumPy array."""
    if da.Array is not da.core.Array:
        raise NotImplementedError(
            "indexjit.dask can't run with Dask's setting array.query-planning=True: it builds task "
            "graphs, and the planner's arrays have no public way to be made from one. Set it to "
            "False before dask.array is first imported"
        )
    if not is_dask(array):
        if is_dask_collection(array):
            raise TypeError(f"{role} must be a Dask or NumPy array, but got {type(array).__name__}")
        if isinstance(array, np.ndarray) and type(array) is not np.ndarray:
            at(array)[...].shape  # noqa: B018 (refuses subclasses whose meaning would be lost)
        return np.asarray(array)
    if any(math.isnan(extent) for extent in array.shape):
        raise ValueError(f"the chunk sizes of {role} are unknown; call compute_chunk_sizes() on it")
    block = da.utils.meta_from_array(array)
    if not _is_plain(block):
        raise TypeError(
            f"the chunks of {role} must be plain NumPy arrays, but are {type(block).__name__}"
        )
    return array


def _is_plain(block: Any) -> bool:
    """Whether the elements are all that a block means, by the rule of `indexjit.at`."""
    if type(block) is np.ndarray or isinstance(block, np.generic):
        return True
    if not isinstance(block, np.ndarray):
        return False
    try:
        at(block)
    except TypeError:
        return False
    return True


def stand_in(array: Any) -> Any:
    """Zeros of an array's shape and dtype that take no memory, to check a call's form with."""
    return np.broadcast_to(np.zeros((), array.dtype), array.shape)


def as_table(x: Any) -> dask.array.Array:
    x = checked(x, "x")
    at(stand_in(x))[...].shape  # noqa: B018 (refuses the dtypes that one machine refuses)
    table: dask.array.Array = x if is_dask(x) else _from_numpy(x, "auto" if x.nbytes else -1)
    return table


def fingerprint(array: Array) -> str:
    """The same for arrays of one dtype, shape and contents, whatever their order in memory."""
    contents = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    digest = hash_buffer_hex(contents)  # type: ignore[no-untyped-call]
    return f"{array.dtype!r} {array.shape} {digest}"


def _from_numpy(array: Array, chunks: Any) -> Any:
    chunks = da.core.normalize_chunks(chunks, array.shape, dtype=array.dtype)
    name = f"indexjit-array-{tokenize(fingerprint(array), chunks)}"
    return da.from_array(array, chunks=chunks, name=name)


class Declared(NamedTuple):
    """What a Dask array says that one of its blocks is. Dask itself never checks that."""

    role: str
    number: tuple[int, ...]
    shape: tuple[int, ...]
    dtype: Any


def as_declared(block: Any, declared: Declared) -> Array:
    role, number, shape, dtype = declared
    name = f"block {number} of {role}"
    if not _is_plain(block) and not isinstance(block, int | float | complex):
        raise TypeError(f"{name} must be a plain NumPy array, but is a {type(block).__name__}")
    array = np.asarray(block)
    if array.shape != shape:
        raise ValueError(f"{name} has shape {array.shape}, but its Dask array declares {shape}")
    if array.dtype == dtype:
        return array
    # Joining blocks changes their byte order, and a string that is a scalar has its own length.
    is_string = isinstance(block, str | bytes) and array.dtype.kind == dtype.kind
    if not np.can_cast(array.dtype, dtype, "safe" if is_string else "equiv"):
        raise TypeError(f"{name} has dtype {array.dtype}, but its Dask array declares {dtype}")
    return array.astype(dtype)


def _declaration(array: Any, role: str, number: tuple[int, ...]) -> tuple[TaskRef, Declared]:
    shape = tuple(sizes[n] for sizes, n in zip(array.chunks, number, strict=True))
    return TaskRef((array.name, *number)), Declared(role, number, shape, array.dtype)


def block_of(array: Any, role: str, number: tuple[int, ...]) -> Task:
    """A task's argument that stands for one block. That task checks it, so no other is needed."""
    return Task(None, as_declared, *_declaration(array, role, number))


def keep_the_rest(graph: Graph, array: Any, role: str) -> None:
    """Makes each block of the result that has no task yet the same as that of `array`."""
    for number in np.ndindex(*array.numblocks):
        if not graph.has_output(number):
            graph.output(number, as_declared, *_declaration(array, role, number))


def with_checked_blocks(array: Any, role: str) -> Any:
    """For an array that Dask will slice or join, which would hide what is wrong with a block."""
    if not is_dask(array):
        return array
    graph = Graph("check", [array], role)
    keep_the_rest(graph, array, role)
    return graph.array(array.chunks, array.dtype)


def with_rank(array: Any, role: str, rank: int) -> Any:
    """Adds or drops leading axes of extent 1."""
    extra = array.ndim - rank
    if extra == 0:
        return array
    return with_checked_blocks(array, role)[(0,) * extra + (None,) * -extra + (...,)]


class Blocks:
    """An operand cut to a grid, except along the axes where it is broadcast."""

    def __init__(self, array: Any, role: str, grid: Chunks) -> None:
        own = grid[len(grid) - array.ndim :]
        chunks = tuple((1,) if n == 1 else c for n, c in zip(array.shape, own, strict=True))
        self._role = role
        if not is_dask(array):
            self.array = _from_numpy(array, chunks)
        elif array.size == 0:  # Dask leaves the chunks of an empty array as they are.
            self.array = _from_numpy(stand_in(array), chunks)
        elif array.chunks != chunks:
            self.array = with_checked_blocks(array, role).rechunk(chunks)
        else:
            self.array = array

    def __getitem__(self, block: tuple[int, ...]) -> Task:
        own = block[len(block) - self.array.ndim :]
        number = (0 if n == 1 else b for n, b in zip(self.array.shape, own, strict=True))
        return block_of(self.array, self._role, tuple(number))
