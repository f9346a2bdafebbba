"""Runs five jobs with indexjit and with NumPy, checks that they agree, and prints both times."""

import argparse
import re
import sys
import textwrap
import timeit
from collections.abc import Callable
from pydoc_data.topics import topics
from typing import NamedTuple

import numpy as np

import indexjit as ij

Call = Callable[[], np.ndarray]
rng = np.random.default_rng(0)


class Job(NamedTuple):
    title: str
    ours: Call
    numpy: Call
    explain: Callable[[], str]


def whole_numbers(*shape: int) -> np.ndarray:
    """Sums of these are exact in any order, so results can be compared exactly."""
    return rng.integers(-9, 10, shape).astype(np.float32)


def add_at(shape: tuple[int, ...], index: np.ndarray, values: np.ndarray) -> np.ndarray:
    total = np.zeros(shape, values.dtype)
    np.add.at(total, index, values)
    return total


def select_then_index() -> Job:
    x, i = whole_numbers(3, 2, 1000, 1000), np.array([0, 1])
    return Job(
        title="A small read, x[:, 0, [0, 1], :]",
        ours=lambda: ij.at(x)[:, 0, i, :].get(),
        numpy=lambda: x[:, 0, i, :],
        explain=ij.at(x)[:, 0, i, :].explain,
    )


def block_table() -> Job:
    x, batch = whole_numbers(32, 256), np.zeros(16384, np.int64)
    block = np.arange(16384, dtype=np.int32).clip(max=255)
    return Job(
        title="16,384 lookups, x[batch, block]",
        ours=lambda: ij.at(x)[batch, block].get(),
        numpy=lambda: x[batch, block],
        explain=ij.at(x)[batch, block].explain,
    )


def gradient(title: str, x: np.ndarray, i: np.ndarray) -> Job:
    dy = whole_numbers(*i.shape, *x.shape[1:])
    return Job(
        title=title,
        ours=lambda: ij.at(x)[i].grad(dy),
        numpy=lambda: add_at(x.shape, i, dy),
        explain=lambda: ij.at(x)[i].explain("grad", dy),
    )


def crowded_gradient() -> Job:
    title = "Gradient of x[i], 4 distinct indices in 8 million"
    return gradient(title, np.empty(1 << 23, np.float32), rng.integers(0, 4, 1 << 23))


def embedding_gradient() -> Job:
    words = re.findall(r"[a-z]+", " ".join(topics.values()).lower())
    vocabulary, tokens = np.unique(words, return_inverse=True)
    title = "Embedding gradient for the words of Python's help"
    return gradient(title, np.empty((len(vocabulary), 128), np.float32), tokens)


def grouped_mean() -> Job:
    n, count = 1000, 4_000_000
    v, labels = whole_numbers(count).astype(np.float64), rng.integers(0, n, count)
    v[rng.random(count) < 0.1] = np.nan
    plan = ij.compile("mean(v, by=groups(labels, n), where=~isnan(v))")

    def with_numpy() -> np.ndarray:
        known = ~np.isnan(v)
        return np.bincount(labels, np.where(known, v, 0), n) / np.bincount(labels, known, n)

    return Job(
        title="Mean by group of 4 million values, skipping NaN",
        ours=lambda: plan(v, labels, n),
        numpy=with_numpy,
        explain=lambda: plan.explain(v, labels, n),
    )


JOBS = [select_then_index, block_table, crowded_gradient, embedding_gradient, grouped_mean]


def seconds(call: Call) -> float:
    timer = timeit.Timer(call)
    count, _ = timer.autorange()  # Also lets small calls move from the interpreter to a kernel.
    count = max(1, count // 4)
    return min(timer.repeat(3, count)) / count


def duration(time: float) -> str:
    return f"{time * 1e6:.1f} us" if time < 1e-3 else f"{time * 1e3:.1f} ms"


def print_row(title: str, ours: str, numpy: str, lead: str) -> None:
    print(f"{title:<50}{ours:>10}{numpy:>10}{lead:>8}", flush=True)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plans", action="store_true", help="also print the plan of each job")
    options = parser.parse_args(arguments)

    print_row("Job", "indexjit", "NumPy", "Lead")
    plans = {}
    for make_job in JOBS:
        job = make_job()
        ours, numpy = seconds(job.ours), seconds(job.numpy)
        if not np.array_equal(job.ours(), job.numpy()):
            sys.exit(f"{job.title}: the result differs from NumPy's")
        print_row(job.title, duration(ours), duration(numpy), f"{numpy / ours:.1f}x")
        if options.plans:
            plans[job.title] = job.explain()

    print("\nEvery result equals NumPy's. A lead is NumPy's time over indexjit's.")
    print(f"Threads: {ij.get_num_threads()} for indexjit {ij.__version__}, and 1 for NumPy.")
    for title, plan in plans.items():
        print(f"\n{title}\n{textwrap.indent(plan.rstrip(), '    ')}")
    if not options.plans:
        print("Add --plans to see how each job runs.")


if __name__ == "__main__":
    main()
