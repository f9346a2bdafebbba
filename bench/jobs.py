"""Random indexing jobs, for the sweep: what is drawn, and how each contender spells it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from cases import Call, Case, bind, ij, jax, jitted, tensors
from workloads import Rng, zipf

CHOICES: dict[str, list[Any]] = {
    "verb": ["get", "get", "add", "add", "set", "max"],
    "width": [1, 1, 1, 2, 3, 7, 16, 50, 128, 1000, 4096],
    "dtype": ["float32", "float32", "float64", "float16", "int32", "int64", "uint8"],
    "index_dtype": ["int64", "int64", "int32"],
    "axis": [0, 0, 1],
    "order": ["C", "C", "C", "F"],
    "table_bytes": [1 << 15, 1 << 19, 1 << 23, 1 << 27],
    "elements": [1 << 10, 1 << 14, 1 << 18, 1 << 22],
    "distribution": ["uniform", "zipf", "sorted", "runs", "hot"],
    "slots": [1, 2, 3, 4, 6, 10, 16, 25, 40, 64, 100],
    "step": [1, 1, 1, 1, 2, 3],
    "indices": [1, 1, 1, 2],
}
# The length of the second indexed axis, and of the axis before the index in `x[:, i, ::2]`.
SECOND_AXIS, PLANES = 8, 2


def positions(rng: Rng, distribution: str, rows: int, count: int, slots: int) -> np.ndarray:
    """`count` positions below `rows`. The hot ones go to `slots` places anywhere."""
    draws: dict[str, Callable[[], np.ndarray]] = {
        "uniform": lambda: rng.integers(0, rows, count),
        "zipf": lambda: zipf(rng, rows, (count,)),
        "sorted": lambda: np.sort(rng.integers(0, rows, count)),
        "runs": lambda: rng.integers(0, rows, count // 40 + 1).repeat(40)[:count],
        "hot": lambda: rng.integers(0, rows, slots)[rng.integers(0, slots, count)],
    }
    return draws[distribution]()


@dataclass(frozen=True)
class Job:
    verb: str
    width: int
    dtype: str
    index_dtype: str
    axis: int
    order: str
    table_bytes: int
    elements: int
    distribution: str
    slots: int
    step: int
    indices: int

    @property
    def rows(self) -> int:
        row_bytes = self.width * np.dtype(self.dtype).itemsize * (self.width == 1 or self.step)
        return max(1, self.table_bytes // row_bytes // SECOND_AXIS) * SECOND_AXIS

    @property
    def batch(self) -> int:
        return max(4, self.elements // self.width)

    @property
    def around(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The view's extents before and after the indexed axis. A step is on the last axis."""
        if self.width == 1:
            return (), ()
        if self.axis == 0:
            return (), (self.width,)
        if self.step == 1:
            return (self.width,), ()
        return (PLANES,), (max(2, self.width // PLANES),)

    @property
    def table_shape(self) -> tuple[int, ...]:
        before, after = self.around
        indexed = (self.rows,) if self.indices == 1 else (self.rows // SECOND_AXIS, SECOND_AXIS)
        return (*before, *indexed, *(extent * self.step for extent in after))

    def key(self, *indices: Any) -> tuple:
        before, after = self.around
        stepped = (slice(None, None, self.step),) if after and self.step > 1 else ()
        return (*[slice(None)] * len(before), *indices, *stepped)

    def __str__(self) -> str:
        table = "x".join(map(str, self.table_shape))
        items = [
            item if isinstance(item, str) else f"::{item.step}" if item.step else ":"
            for item in self.key(*"ij"[: self.indices])
        ]
        spread = f"{self.slots} hot" if self.distribution == "hot" else self.distribution
        index = f"{self.batch} {self.index_dtype}, {spread}"
        return f"{self.verb} {self.dtype} {table} {self.order} [{','.join(items)}] by {index}"


def draw(rng: Rng) -> Job:
    return Job(**{name: values[rng.integers(len(values))] for name, values in CHOICES.items()})


def along_one_axis(job: Job, x: Any) -> Any:
    """The view of `x` that `take`, `index_select` and `index_add` need, or None if it has none."""
    axis = len(job.around[0])
    if job.indices == 2:
        if job.order == "F":
            return None
        x = x.reshape(*x.shape[:axis], job.rows, *x.shape[axis + 2 :])
    return x[job.key(slice(None))]


def joined(indices: list[Any]) -> Any:
    return indices[0] if len(indices) == 1 else indices[0] * SECOND_AXIS + indices[1]


def read_case(job: Job, x: np.ndarray, indices: list[np.ndarray]) -> Case:
    def plain(x: Any, *indices: Any) -> Any:
        return x[job.key(*indices)]

    def subscripted(x: Any, *indices: Any) -> Call:
        key = job.key(*indices)
        return lambda: x[key]

    def selected(method: str, x: Any, *indices: Any) -> Call:
        select = getattr(along_one_axis(job, x), method)
        if len(indices) == 1:
            [index] = indices
            return (lambda: select(index, axis)) if method == "take" else bind(select, axis, index)
        if method == "take":
            return lambda: select(joined(indices), axis)
        return lambda: select(axis, joined(indices))

    axis, key, flat = len(job.around[0]), job.key(*indices), along_one_axis(job, x)
    key = key[0] if len(key) == 1 else key
    case = Case(x[key])
    case.enter("indexjit", lambda: lambda: ij.at(x)[key].get())
    case.enter("numpy", lambda: lambda: x[key])
    case.enter("torch", lambda: subscripted(*tensors(x, *indices)))
    if flat is not None:
        case.enter("torch.index_select", lambda: selected("index_select", *tensors(x, *indices)))
        if flat.flags.c_contiguous:  # Otherwise `take` copies the whole table first.
            case.enter("numpy.take", lambda: selected("take", x, *indices))
    if x.flags.c_contiguous:
        case.enter("jax", lambda: jitted(plain, x, *indices))
    return case


def write_case(job: Job, x: np.ndarray, indices: list[np.ndarray], v: np.ndarray) -> Case:
    verb, axis, key = job.verb, len(job.around[0]), job.key(*indices)
    key = key[0] if len(key) == 1 else key

    def with_numpy(out: np.ndarray) -> np.ndarray:
        if verb == "set":
            out[key] = v
        else:
            (np.add if verb == "add" else np.maximum).at(out, key, v)
        return out

    def with_torch() -> Call:
        out, values, *wide = tensors(x.copy("K"), v, *(i.astype(np.int64) for i in indices))
        flat = along_one_axis(job, out)
        update = {"add": flat.index_add_, "set": flat.index_copy_, "max": flat.index_reduce_}[verb]
        extra = ("amax",) if verb == "max" else ()

        def call() -> Any:
            update(axis, joined(wide), values, *extra)
            return out

        return call

    def with_jax() -> Call:
        def step(out: Any, values: Any, *indices: Any) -> Any:
            return getattr(out.at[job.key(*indices)], verb)(values)

        compiled = jax.jit(step, donate_argnums=0)
        state = [jax.numpy.array(a) for a in (x, v, *indices)]

        def call() -> Any:
            state[0] = compiled(*state).block_until_ready()
            return state[0]

        return call

    # Halves are summed in float32 for the expected result. A peer that stalls is left out.
    wide = with_numpy(x.astype(np.float32) if x.dtype == np.float16 else x.copy("K"))
    case = Case(wide.astype(x.dtype))
    case.enter("indexjit", lambda: bind(lambda out: getattr(ij.at(out)[key], verb)(v), x.copy("K")))
    case.enter("numpy", lambda: bind(with_numpy, x.copy("K")))
    if along_one_axis(job, x) is not None:
        case.enter("torch", with_torch)
    if x.flags.c_contiguous:
        case.enter("jax", with_jax)
    return case


def build(job: Job, rng: Rng) -> Case:
    def numbers(shape: tuple[int, ...], order: str) -> np.ndarray:
        small = rng.integers(-2, 3, shape[::-1] if order == "F" else shape, np.int8)
        return (small.T if order == "F" else small).astype(job.dtype)

    x = numbers(job.table_shape, job.order)
    flat = positions(rng, job.distribution, job.rows, job.batch, job.slots).astype(job.index_dtype)
    indices = [flat] if job.indices == 1 else list(np.divmod(flat, SECOND_AXIS))
    if job.verb == "get":
        return read_case(job, x, indices)
    before, after = job.around
    return write_case(job, x, indices, numbers((*before, job.batch, *after), "C"))
