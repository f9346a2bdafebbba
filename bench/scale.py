"""Some jobs at their usual size and at ten times that: python scale.py [PREFIX ...]

It gives indexjit's time, its lead over the fastest peer, and the memory that a call adds.
"""

from __future__ import annotations

import re
import sys
import warnings
from pathlib import Path

import grouped_jobs  # noqa: F401  # It adds its jobs to the list.
import numpy as np
import run
from cases import Case, backward, ij, update
from contest import JOBS
from workloads import Rng, floats, rows_of, zipf


def embedding(rng: Rng, scale: int) -> Case:
    return rows_of(floats(rng, 50257 * scale, 768), zipf(rng, 50257 * scale, (8 * scale, 1024)))


def gradient(rng: Rng, scale: int) -> Case:
    size = 123 * 456 * 31 * scale
    return backward(floats(rng, size), rng.integers(0, size, size), floats(rng, size))


def message_passing(rng: Rng, scale: int) -> Case:
    nodes, edges = 169_343 * scale, 1_166_243 * scale
    dst, src = zipf(rng, nodes, (edges,)), rng.integers(0, nodes, edges)
    tuned = {"torch.index_add": lambda out, v, d, s: out.index_add_(0, d, v.index_select(0, s))}
    h = floats(rng, nodes, 64)
    return update("add", np.zeros_like(h), (dst,), h, src, tuned)


def megabytes(field: str) -> float:
    found = re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    assert found
    return int(found[1]) / 1024


def peak_extra_megabytes(case: Case) -> float:
    """How far a call, with its result, raises the resident memory."""
    call = case.contenders["indexjit"]()
    ij.cache_clear()
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = megabytes("VmRSS")
    call()
    return megabytes("VmHWM") - before


# Each with the peers that are far behind the others on it, and take minutes at the larger size.
SLOW = ["torch.compile", "torch"]
SCALED = {
    "gather/embedding": (embedding, SLOW),
    "backward/all-of-123x456x31": (gradient, SLOW),
    "fused/message-passing": (message_passing, [*SLOW, "numpy"]),
    "pooled/graph-product": (JOBS["pooled/graph-product"], ["scipy"]),
    "group/variance": (JOBS["group/variance"], []),
    "graph/attention": (JOBS["graph/attention"], [*SLOW, "jax"]),
}

if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Sparse CSR tensor support")
    for name, (build, skip) in SCALED.items():
        for scale in (1, 10) if name.startswith(tuple(sys.argv[1:]) or "") else ():
            case = build(np.random.default_rng(0), scale)
            times, extra = run.measure(case, skip, rounds=3), peak_extra_megabytes(case)
            print(f"{name:26} x{scale:<3} {run.against_all(times)} {extra:8.1f} MiB", flush=True)
