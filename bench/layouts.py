"""Looks for slow loop orders in large arrays of many shapes: python layouts.py [JOBS] [SEED]

Each job indexes one axis of a C- or Fortran-ordered array of 32 MiB with two to four axes, and may
slice another. Its slowdown is its time over that of a NumPy copy which moves as many cache lines.
That finds the jobs on which every library is slow, and which a lead over them would hide.
"""

from __future__ import annotations

import argparse
import math
import os
import statistics
import timeit
from collections.abc import Callable

import numpy as np

import indexjit as ij

TABLE_BYTES, LINE_BYTES = 32 << 20, 64
EXTENTS = [2, 3, 4, 7, 12, 16, 30, 64, 100, 224, 1000]
SLICES = {"::2": slice(None, None, 2), "1:": slice(1, None), "::-1": slice(None, None, -1)}


def draw_table(rng: np.random.Generator) -> np.ndarray:
    dtype, rank = np.dtype(rng.choice(["u1", "i2", "f4", "f4", "f8"])), rng.integers(2, 5)
    while True:
        shape = rng.choice(EXTENTS, rank - 1).tolist()
        longest = TABLE_BYTES // dtype.itemsize // math.prod(shape)
        if longest >= 8:
            shape.insert(rng.choice([0, 0, rng.integers(rank)]), longest)
            return np.ones(shape, dtype, order="F" if rng.random() < 0.25 else "C")


def draw_key(rng: np.random.Generator, shape: tuple[int, ...]) -> tuple[tuple, str]:
    """A subscript, and its text. The index takes at least a hundredth of its axis."""
    key: list = [slice(None)] * len(shape)
    text = [":"] * len(shape)
    indexed, sliced = rng.permutation(len(shape))[:2]
    size = shape[indexed]
    count = min(rng.choice([2, 3, 5, 10, 20, size // 2, size]), size)
    count = count if 100 * count >= size else size // 2
    key[indexed], text[indexed] = rng.permutation(size)[:count], f"<{count}>"
    if rng.random() < 0.35:
        text[sliced] = rng.choice(list(SLICES))
        key[sliced] = SLICES[text[sliced]]
    return tuple(key), ", ".join(text)


def bytes_of_lines(x: np.ndarray, key: tuple) -> int:
    """Of the table's cache lines that the subscript reaches."""
    reached = np.zeros_like(x, bool)
    reached[key] = True
    items = reached.ravel("K")
    starts = np.arange(0, len(items), LINE_BYTES // x.itemsize)
    return int(np.logical_or.reduceat(items, starts).sum()) * LINE_BYTES


def seconds(call: Callable[[], object]) -> float:
    return min(timeit.repeat(call, number=1, repeat=6))


def measure(rng: np.random.Generator) -> tuple[str, float]:
    x = draw_table(rng)
    key, text = draw_key(rng, x.shape)
    view, verb = ij.at(x)[key], rng.choice(["get", "get", "set", "add"])
    values = np.ones(view.shape, x.dtype)
    ours = seconds(view.get if verb == "get" else lambda: getattr(view, verb)(values))
    source, target = np.ones((2, (bytes_of_lines(x, key) + values.nbytes) // 2), np.uint8)
    job = f"{verb} {x.dtype} {'C' if x.flags.c_contiguous else 'F'}{list(x.shape)}[{text}]"
    return job, ours / seconds(lambda: np.copyto(target, source))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="?", type=int, default=100)
    parser.add_argument("seed", nargs="?", type=int, default=0)
    options = parser.parse_args()
    os.environ["INDEXJIT_TIER"] = "jit"
    slowdowns = {}
    for number in range(options.jobs):
        job, slowdown = measure(np.random.default_rng([options.seed, number]))
        slowdowns[f"{number} {job}"] = slowdown
        print(f"{number:3} {job:70} {slowdown:6.2f} x", flush=True)
    print(f"geometric mean: {statistics.geometric_mean(slowdowns.values()):.2f} x")
    print(f"over 4: {sum(each > 4 for each in slowdowns.values())} of {len(slowdowns)}")
    print(f"worst: {max(slowdowns.values()):.2f} x, {max(slowdowns, key=slowdowns.__getitem__)}")


if __name__ == "__main__":
    main()
