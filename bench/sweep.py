"""A seeded mix of reads, writes and reductions in many shapes: python sweep.py [JOBS] [SEED]

Each job draws a verb, row width, dtype, index dtype, indexed axis, memory order, table size, batch
size and distribution. Peers are NumPy, PyTorch and JAX in their plain and fastest idioms;
torch.compile is left out, since it would compile for seconds on each job. JAX sits out the jobs
in Fortran order, which its arrays can't have.
"""

from __future__ import annotations

import argparse
import os
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import run
from cases import Case, bind, ij, jax, jitted, tensors
from workloads import Rng, zipf

DISTRIBUTIONS: dict[str, Callable[[Rng, int, int], np.ndarray]] = {
    "uniform": lambda rng, rows, n: rng.integers(0, rows, n),
    "zipf": lambda rng, rows, n: zipf(rng, rows, (n,)),
    "sorted": lambda rng, rows, n: np.sort(rng.integers(0, rows, n)),
    "runs": lambda rng, rows, n: rng.integers(0, rows, n // 40 + 1).repeat(40)[:n],
    "hot": lambda rng, rows, n: rng.integers(0, rows, 6)[rng.integers(0, 6, n)],
}
CHOICES: dict[str, list[Any]] = {
    "verb": ["get", "get", "add", "add", "set", "max"],
    "width": [1, 1, 1, 2, 3, 7, 16, 50, 128, 1000, 4096],
    "dtype": ["float32", "float32", "float64", "float16", "int32", "int64", "uint8"],
    "index_dtype": ["int64", "int64", "int32"],
    "axis": [0, 0, 1],
    "order": ["C", "C", "C", "F"],
    "table_bytes": [1 << 15, 1 << 19, 1 << 23, 1 << 27],
    "elements": [1 << 10, 1 << 14, 1 << 18, 1 << 22],
    "distribution": list(DISTRIBUTIONS),
}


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

    @property
    def rows(self) -> int:
        return max(8, self.table_bytes // (self.width * np.dtype(self.dtype).itemsize))

    @property
    def batch(self) -> int:
        return max(4, self.elements // self.width)

    def shape(self, length: int) -> tuple[int, ...]:
        if self.width == 1:
            return (length,)
        return (length, self.width) if self.axis == 0 else (self.width, length)

    def __str__(self) -> str:
        table = "x".join(map(str, self.shape(self.rows)))
        layout = "" if self.width == 1 else f" {self.order} axis {self.axis}"
        index = f"{self.batch} {self.distribution} {self.index_dtype}"
        return f"{self.verb} {self.dtype}[{table}]{layout} by {index}"


def draw(rng: Rng) -> Job:
    return Job(**{name: values[rng.integers(len(values))] for name, values in CHOICES.items()})


def read_case(x: np.ndarray, i: np.ndarray, axis: int) -> Case:
    def plain(x: Any, i: Any) -> Any:
        return x[:, i] if axis else x[i]

    case = Case(plain(x, i))
    key = (slice(None), i) if axis else i
    case.enter("indexjit", lambda: lambda: ij.at(x)[key].get())
    case.enter("numpy", lambda: lambda: x[key])
    if x.flags.c_contiguous:  # Otherwise `take` copies the whole table first.
        case.enter("numpy.take", lambda: lambda: x.take(i, axis))
    case.enter("torch", lambda: bind(plain, *tensors(x, i)))
    case.enter(
        "torch.index_select", lambda: bind(lambda t, j: t.index_select(axis, j), *tensors(x, i))
    )
    if x.flags.c_contiguous:
        case.enter("jax", lambda: jitted(plain, x, i))
    return case


def write_case(verb: str, x: np.ndarray, i: np.ndarray, v: np.ndarray, axis: int) -> Case:
    key = (slice(None), i) if axis else i

    def with_numpy(out: np.ndarray) -> np.ndarray:
        if verb == "set":
            out[key] = v
        else:
            (np.add if verb == "add" else np.maximum).at(out, key, v)
        return out

    def with_torch() -> run.Call:
        out, index, values = tensors(x.copy("K"), i.astype(np.int64), v)
        if verb == "max":
            return lambda: out.index_reduce_(axis, index, values, "amax")
        return bind(out.index_add_ if verb == "add" else out.index_copy_, axis, index, values)

    def with_jax() -> run.Call:
        def step(out: Any, index: Any, values: Any) -> Any:
            return getattr(out.at[(slice(None), index) if axis else index], verb)(values)

        compiled, state = jax.jit(step, donate_argnums=0), [jax.numpy.array(a) for a in (x, i, v)]

        def call() -> Any:
            state[0] = compiled(*state).block_until_ready()
            return state[0]

        return call

    # Halves are summed in float32 for the expected result. A peer that stalls is left out.
    wide = with_numpy(x.astype(np.float32) if x.dtype == np.float16 else x.copy("K"))
    case = Case(wide.astype(x.dtype))
    case.enter("indexjit", lambda: bind(lambda out: getattr(ij.at(out)[key], verb)(v), x.copy("K")))
    case.enter("numpy", lambda: bind(with_numpy, x.copy("K")))
    case.enter("torch", with_torch)
    if x.flags.c_contiguous:
        case.enter("jax", with_jax)
    return case


def build(job: Job, rng: Rng) -> Case:
    def numbers(length: int, order: Any) -> np.ndarray:
        shape = job.shape(length)
        small = rng.integers(-2, 3, shape[::-1] if order == "F" else shape, np.int8)
        return (small.T if order == "F" else small).astype(job.dtype)

    axis = 0 if job.width == 1 else job.axis
    x = numbers(job.rows, job.order)
    i = DISTRIBUTIONS[job.distribution](rng, job.rows, job.batch).astype(job.index_dtype)
    if job.verb == "get":
        return read_case(x, i, axis)
    return write_case(job.verb, x, i, numbers(job.batch, "C"), axis)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="?", type=int, default=100)
    parser.add_argument("seed", nargs="?", type=int, default=0)
    parser.add_argument("--skip", nargs="*", default=[], metavar="PEER")
    options = parser.parse_args()
    os.environ["INDEXJIT_TIER"] = "jit"  # Or a small job's compile would fall into its timing.
    ratios, jobs = [], []
    for number in range(options.jobs):
        rng = np.random.default_rng([options.seed, number])
        job = draw(rng)
        times = run.measure(build(job, rng), options.skip, rounds=3, batch_seconds=0.01)
        best = run.best_library(times)
        ratios.append(times[best] / times["indexjit"])
        jobs.append(job)
        print(f"{job!s:68} {best:19} {times[best] * 1e6:10.1f} us {ratios[-1]:7.2f} x", flush=True)
    print(f"geometric mean: {statistics.geometric_mean(ratios):.2f} x lib")
    print(f"under 0.9: {sum(ratio < 0.9 for ratio in ratios)} of {len(ratios)}")
    print(f"worst: {min(ratios):.2f} x lib, {jobs[ratios.index(min(ratios))]}")


if __name__ == "__main__":
    main()
