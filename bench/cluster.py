"""Times indexjit.dask beside Dask's own indexing and reductions, and counts the tasks of each.

The operands are in the workers' memory beforehand, and the result stays there. A time runs from
the call, so it includes building the graph. It is the best of a few runs, after a checked one.
"""

from __future__ import annotations

import argparse
import time
import warnings
from collections.abc import Callable, Iterator

import dask
import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, wait

import indexjit.dask as ijd

CHUNKS = 8
Build = Callable[[], da.Array]


def spread(array: np.ndarray, *counts: int) -> da.Array:
    """The array in the workers' memory, in so many chunks along its leading axes."""
    chunks = {axis: -(-array.shape[axis] // n) for axis, n in enumerate(counts or (CHUNKS,))}
    whole = da.from_array(array, -1, name=False).rechunk(chunks)
    (held,) = dask.persist(whole)
    wait(held)
    return held


def maxima(labels: np.ndarray, v: np.ndarray, size: int) -> np.ndarray:
    """One block's greatest value for each label, as a row. Dask's arrays have no such function."""
    row = np.full(size, -np.inf)
    np.maximum.at(row, labels, v)
    return row[None]


def jobs(scale: float) -> Iterator[tuple[str, Build, Build]]:
    """Each job's name, Dask's way to do it, and ours."""
    rng = np.random.default_rng(0)
    n = int(4_000_000 * scale)

    def uniform(size: int, count: int) -> np.ndarray:
        return rng.integers(0, size, count)

    def reading(name: str, x: da.Array, i: np.ndarray | da.Array) -> tuple[str, Build, Build]:
        return name, lambda: x[i], lambda: ijd.get(x, i)

    def labelled(size: int, count: int) -> tuple[int, da.Array, da.Array]:
        """Whole numbers as values, so that sums are exact in any order."""
        return size, spread(uniform(size, count)), spread(rng.integers(0, 9, count).astype(float))

    def counting(name: str, bins: int, i: da.Array, w: da.Array) -> tuple[str, Build, Build]:
        zeros = da.zeros(bins, chunks=1 << 20)
        return name, lambda: da.bincount(i, w, minlength=bins), lambda: ijd.add(zeros, i, w)

    def averaging(name: str, size: int, labels: da.Array, v: da.Array) -> tuple[str, Build, Build]:
        def theirs() -> da.Array:
            return da.bincount(labels, v, minlength=size) / da.bincount(labels, minlength=size)

        return name, theirs, lambda: ijd.mean(v, by=ijd.groups(labels, size))

    def greatest(name: str, size: int, labels: da.Array, v: da.Array) -> tuple[str, Build, Build]:
        def theirs() -> da.Array:
            chunks, meta = ((1,) * CHUNKS, (size,)), np.empty((0, 0))
            each = da.map_blocks(maxima, labels, v, size, new_axis=1, chunks=chunks, meta=meta)
            return each.max(axis=0)

        return name, theirs, lambda: ijd.max(v, by=ijd.groups(labels, size))

    x = spread(rng.random(2 * n))
    yield reading("x[i], scalars, Dask index", x, spread(uniform(2 * n, n)))
    yield reading("x[i], scalars, NumPy index", x, uniform(2 * n, n))
    x = spread(rng.random((n // 8, 64), np.float32))
    yield reading("x[i], rows of 64, uniform", x, spread(uniform(n // 8, n // 8)))
    zipf = rng.permutation(n // 8)[rng.zipf(1.2, n // 8) % (n // 8)]
    yield reading("x[i], rows of 64, Zipf", x, spread(zipf))
    grid = spread(rng.random((2048, 2048)), 4, 2)
    i, j = uniform(2048, n // 2), uniform(2048, n // 2)
    yield "vindex[i, j]", lambda: grid.vindex[i, j], lambda: ijd.get(grid, (i, j))
    operands = labelled(1000, 8 * n)
    yield counting("bincount, few bins", *operands)
    yield averaging("mean by labels, few groups", *operands)
    yield counting("bincount, many bins", *labelled(2 * n, n))
    yield greatest("max by labels, many groups", *labelled(n // 2, n))


def seconds(build: Build) -> float:
    start = time.perf_counter()
    wait(held := build().persist())  # noqa: F841 (freed only once the clock has stopped)
    return time.perf_counter() - start


def compare(scale: float, rounds: int) -> None:
    print(f"{'job':30}{'Dask':>10}{'indexjit':>12}{'ratio':>8}")
    for name, theirs, ours in jobs(scale):
        if not np.array_equal(ours().compute(), theirs().compute()):
            raise SystemExit(f"{name}: the results differ")
        runs = [(seconds(theirs), seconds(ours)) for _ in range(rounds)]
        peer, own = map(min, zip(*runs, strict=True))
        print(f"{name:30}{peer * 1e3:7.0f} ms{own * 1e3:9.0f} ms{peer / own:8.2f}", flush=True)


def count_tasks() -> None:
    warnings.simplefilter("ignore", da.PerformanceWarning)
    print(f"\n{'chunks of x, and of i':22}{'Dask x[i]':>10}{'get':>10}{'add':>10}")
    for chunks in (4, 16, 64, 256):
        # Nothing is computed. Small chunks would flatter `add`, which has fewer tasks for them.
        x = da.zeros(chunks << 22, chunks=1 << 22)
        i = da.zeros(chunks << 22, dtype=int, chunks=1 << 22)
        results = x[i], ijd.get(x, i), ijd.add(x, i, x)
        counts = (sum(map(len, result.dask.layers.values())) - 2 * chunks for result in results)
        print(f"{chunks:<22}" + "".join(f"{count:10,}" for count in counts))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=2, help="processes, of one thread each")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the sizes")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with (
        dask.config.set({"distributed.admin.large-graph-warning-threshold": "100GB"}),
        LocalCluster(
            n_workers=options.workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            env={"INDEXJIT_NUM_THREADS": "1"},
        ) as cluster,
        Client(cluster),
    ):
        compare(options.scale, options.rounds)
    count_tasks()


if __name__ == "__main__":
    main()
