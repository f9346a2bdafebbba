"""A seeded mix of reductions by groups: python grouped_sweep.py [JOBS] [SEED]

Each job draws a reduction, a row width, a dtype, a size, the groups' lengths, how the grouping is
given, and whether the rows are gathered from a table. The lead is over the fastest of NumPy, scipy,
PyTorch, JAX and a Numba loop, each in the idioms that it has for the job. Nothing is prepared for
indexjit, while scipy gets its matrix ready made wherever there are offsets.
"""

from __future__ import annotations

import argparse
import os
import statistics
import warnings
from dataclasses import dataclass
from typing import Any

import grouped_loops as loops
import numpy as np
import run
import scipy.sparse
from cases import Case, jax, torch
from contest import contest, enter, offsets_of
from workloads import Rng

CHOICES: dict[str, list[Any]] = {
    "reduction": ["sum", "sum", "mean", "max"],
    "width": [1, 1, 1, 2, 3, 4, 8, 13, 16, 32, 64, 100, 128, 256, 512],
    "dtype": ["float32", "float32", "float64"],
    "index_dtype": ["int64", "int64", "int32"],
    "elements": [1 << 16, 1 << 19, 1 << 21, 1 << 23],
    "lengths": ["empty", "short", "medium", "heavy-tailed", "one huge"],
    "given": ["offsets", "offsets", "sorted labels", "labels"],
    "gathered": [False, True],
}


@dataclass(frozen=True)
class Job:
    reduction: str
    width: int
    dtype: str
    index_dtype: str
    elements: int
    lengths: str
    given: str
    gathered: bool

    def __str__(self) -> str:
        rows = f"{self.elements // self.width} x {self.width} {self.dtype}"
        source = "x[i]" if self.gathered else "x"
        return f"{self.reduction}({source}) {rows}, {self.lengths}, {self.index_dtype} {self.given}"


def draw_labels(rng: Rng, lengths: str, count: int) -> tuple[np.ndarray, int]:
    """Sorted labels, and the number of groups."""
    size = max(count // {"empty": 2, "short": 3, "medium": 40}.get(lengths, 12), 2)
    shares = np.ones(size)
    if lengths == "empty":
        shares[1:] = rng.random(size - 1) < 0.2
    elif lengths == "heavy-tailed":
        shares = rng.pareto(1.1, size)
    elif lengths == "one huge":
        shares[rng.integers(size)] = 9 * size
    return np.arange(size).repeat(rng.multinomial(count, shares / shares.sum())), size


def enter_by_labels(case: Case, job: Job, x: np.ndarray, i: Any, labels: np.ndarray) -> None:
    size, row = len(case.expected), (1,) * (x.ndim - 1)
    start = -np.inf if job.reduction == "max" else 0

    def with_numpy(x, i, labels):
        v, out = x if i is None else x[i], np.full_like(case.expected, start)
        if job.reduction == "sum" and x.ndim == 1:
            return np.bincount(labels, v, size)
        (np.maximum if job.reduction == "max" else np.add).at(out, labels, v)
        if job.reduction == "mean":
            out /= np.bincount(labels, minlength=size).clip(1).reshape(-1, *row)
        return out

    def with_torch(x, i, labels):
        v, out = x if i is None else x.index_select(0, i), x.new_full(case.expected.shape, start)
        if job.reduction == "sum":
            return out.index_add_(0, labels, v)
        index = labels.long().view(-1, *row).expand_as(v)
        how = "amax" if job.reduction == "max" else "mean"
        return out.scatter_reduce_(0, index, v, how, include_self=how == "amax")

    def with_jax(x, labels, i=None):
        v, out = x if i is None else x[i], jax.numpy.full(case.expected.shape, start, x.dtype)
        combine = out.at[labels].max if job.reduction == "max" else out.at[labels].add
        out = combine(v, indices_are_sorted=job.given != "labels")
        if job.reduction == "mean":
            out /= jax.numpy.bincount(labels, length=size).clip(1).astype(x.dtype).reshape(-1, *row)
        return out

    if x.ndim == 1:  # `ufunc.at` is far behind on rows.
        enter(case, "numpy", with_numpy, x, i, labels)
    enter(case, "torch", with_torch, x, i, labels)
    enter(case, "jax", with_jax, x, labels, *(() if i is None else (i,)))
    enter(case, "numba.labels", loops.by_labels(job.reduction), x, i, labels, size)


def enter_by_offsets(case: Case, job: Job, x: np.ndarray, i: Any, ptr: np.ndarray) -> None:
    def with_bags(x, i, ptr):
        return torch.nn.functional.embedding_bag(
            i, x, ptr, mode=job.reduction, include_last_offset=True
        )

    def with_segments(x, i, ptr):
        v = x if i is None else x.index_select(0, i)
        return torch.segment_reduce(v, job.reduction, offsets=ptr, unsafe=True, initial=0)

    columns = np.arange(len(x), dtype=ptr.dtype) if i is None else i
    enter(case, "torch.embedding_bag", with_bags, x.reshape(len(x), -1), columns, ptr)
    enter(case, "torch.segment_reduce", with_segments, x, i, ptr)
    enter(case, "numba.offsets", loops.by_offsets(job.reduction), x, i, ptr)
    if job.reduction != "max":
        lengths = np.diff(ptr)
        weights = (1 / lengths.clip(1) if job.reduction == "mean" else lengths * 0 + 1).repeat(
            lengths
        )
        shape = (len(lengths), len(x))
        matrix = scipy.sparse.csr_array((weights.astype(x.dtype), columns, ptr), shape=shape)
        enter(case, "scipy", matrix.__matmul__, x)


def build(job: Job, rng: Rng) -> Case:
    """An empty group gives 0, as in `embedding_bag`. Its maximum by labels is -inf, as in JAX."""
    count = job.elements // job.width
    labels, size = draw_labels(rng, job.lengths, count)
    ptr = offsets_of(np.bincount(labels, minlength=size)).astype(job.index_dtype)
    labels = (rng.permutation(labels) if job.given == "labels" else labels).astype(job.index_dtype)
    rows = max(count // 4, 1) if job.gathered else count
    x = rng.integers(0, 3, (rows, job.width)[: 1 + (job.width > 1)]).astype(job.dtype)
    i = rng.integers(0, rows, count).astype(job.index_dtype) if job.gathered else None

    grouping = "segments(ptr)" if job.given == "offsets" else "groups(labels, size)"
    gives_zero = job.reduction == "mean" or (job.reduction == "max" and job.given == "offsets")
    empty = ", empty=0" if gives_zero else ""
    text = f"{job.reduction}({'x[i]' if job.gathered else 'x'}, by={grouping}{empty})"
    expected = loops.by_labels(job.reduction)(x, i, labels, size)
    expected = expected.clip(0) if gives_zero else expected
    tolerance = 1e-5 if job.reduction == "mean" else 0
    case = contest(text, expected, tolerance, x=x, i=i, ptr=ptr, labels=labels, size=size)
    if job.given == "offsets":
        enter_by_offsets(case, job, x, i, ptr)
    else:
        enter_by_labels(case, job, x, i, labels)
    return case


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="?", type=int, default=100)
    parser.add_argument("seed", nargs="?", type=int, default=0)
    parser.add_argument("--only", nargs="+", type=int, metavar="JOB", help="these numbers alone")
    parser.add_argument("--skip", nargs="*", default=[], metavar="PEER")
    options = parser.parse_args()
    os.environ["INDEXJIT_TIER"] = "jit"  # Or a small job's compile would fall into its timing.
    warnings.filterwarnings("ignore", "segment_reduce")
    leads = {}
    for number in options.only or range(options.jobs):
        rng = np.random.default_rng([options.seed, number])
        job = Job(**{name: own[rng.integers(len(own))] for name, own in CHOICES.items()})
        case = build(job, rng)
        times = run.measure(case, options.skip, rounds=3, batch_seconds=0.01, warm_seconds=0)
        leads[f"{number:3} {job}"] = run.lead_over_all(times)
        print(f"{number:3} {job!s:68} {run.against_all(times)}", flush=True)
    print(f"geometric mean: {statistics.geometric_mean(leads.values()):.2f} x")
    print(f"under 0.85: {sum(lead < 0.85 for lead in leads.values())} of {len(leads)}")
    print(f"worst: {min(leads.values()):.2f} x, {min(leads, key=leads.__getitem__).strip()}")


if __name__ == "__main__":
    main()
