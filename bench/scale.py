"""Three kinds of workload at their usual size and at ten times that: speed, and extra memory."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np
import run
from cases import Case, backward, ij, update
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


if __name__ == "__main__":
    for build in (embedding, gradient, message_passing):
        for scale in (1, 10):
            case = build(np.random.default_rng(0), scale)
            # The last two are far behind the other peers here, and take minutes at this size.
            skip = ["torch.compile", "torch"] + ["numpy"] * (build is message_passing)
            times = run.measure(case, skip, rounds=3)
            lead = times[run.best_library(times)] / times["indexjit"]
            extra = peak_extra_megabytes(case)
            print(f"{build.__name__:16} x{scale:<3} {lead:6.2f} x lib {extra:8.1f} MiB", flush=True)
