"""Scratch memory follows the size of the update, and fusion makes no temporary."""

import mmap
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import indexjit as ij


def status(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def peak_growth(run):
    """How far resident memory rose above its level at the start, in bytes."""
    Path("/proc/self/clear_refs").write_text("5")
    before = status("VmRSS")
    run()
    return status("VmHWM") - before


def untouched(shape, dtype):
    """Zeros in small pages that take memory only once they are written."""
    no_reserve = getattr(mmap, "MAP_NORESERVE", 0x4000)
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | no_reserve)
    memory.madvise(mmap.MADV_NOHUGEPAGE)
    return np.frombuffer(memory, dtype).reshape(shape)


def add_rows_to_a_huge_table(dtype, hint):
    table = untouched((10 * 2**30 // 256 // np.dtype(dtype).itemsize, 256), dtype)
    rows = np.linspace(0, len(table) - 1, 50).astype(int).repeat(2)
    plan = ij.compile("table[rows] += v", duplicates=hint)
    plan.prepare(table, rows, np.ones((100, 256), dtype))
    assert peak_growth(lambda: plan(table, rows, np.ones((100, 256), dtype))) < 2**24
    assert (table[rows] == 2).all()


def pass_messages():
    rng = np.random.default_rng(0)
    nodes, edges, width = 10_000, 400_000, 64
    h = rng.integers(4, size=(nodes, width)).astype("f4")
    w = rng.integers(4, size=edges).astype("f4")
    src, dst = rng.integers(nodes, size=(2, edges))
    out = np.ones_like(h)
    ij.compile("out[dst] += w[:, None] * h[src]").prepare(out, dst, w, h, src)
    gathered = edges * width * 4
    assert peak_growth(lambda: ij.at(out)[dst].add(w[:, None] * ij.at(h)[src])) < gathered / 10
    assert (out[:, 5] == 1 + np.bincount(dst, w * h[src, 5], nodes)).all()
    assert peak_growth(lambda: h[src]) > gathered * 0.9  # The measure does see a temporary.


def attend_and_go_back():
    import torch

    nodes, edges, width = 20_000, 240_000, 64
    rng = np.random.default_rng(0)
    plan = ij.compile("""
        g := segments(ptr)
        a := softmax(sum(q[g] * k[src], axis=-1), by=g)
        sum(a[:, None] * v[src], by=g)
    """)
    ptr = torch.from_numpy(np.r_[0, np.sort(rng.integers(edges, size=nodes - 1)), edges])
    src, upstream = torch.from_numpy(rng.integers(nodes, size=edges)), torch.ones(nodes, width)
    inputs = [torch.randn(nodes, width, requires_grad=True) for _ in "qkv"]
    live, peaks = [], []

    def step():
        out = plan(ptr, inputs[0], inputs[1], src, inputs[2])
        live.extend([out, *torch.autograd.grad(out, inputs, upstream)])

    ij._core.set_tier(1)  # Compiles everything at once.
    step()  # Its results stay, so that the next step can't reuse their memory.
    for _ in range(2):
        ij.cache_clear()  # Also gives back the blocks that the process keeps.
        peaks.append(peak_growth(step))
    results, gathered = 4 * nodes * width * 4, edges * width * 4
    assert results * 0.9 < max(peaks) < results + gathered / 4


def read_through_tables():
    count = 4_000_000
    req, pos = np.arange(count) % 50, np.arange(count) % 320
    table, cache = np.arange(1000).reshape(50, 20), np.arange(16_000, dtype="f4").reshape(1000, 16)
    out = np.ones(count, "f4")
    plan = ij.compile("cache[table[req, pos // 16], pos % 16]")
    plan.prepare(cache, table, req, pos, out=out)
    assert peak_growth(lambda: plan(cache, table, req, pos, out=out)) < out.nbytes / 4
    assert (out == req * 320 + pos).all()


def update_in_place():
    x, mask = np.ones(4_000_000, "f4"), np.arange(4_000_000) % 2 == 0
    view, plan = ij.at(x), ij.compile("x[m] = x[m] - 2")
    plan.prepare(x, mask)
    view[view < 0].set(0)
    assert peak_growth(lambda: (plan(x, mask), view[view < 0].set(0))) < x.nbytes / 4
    assert (x == ~mask).all()


def update_huge_tables():
    for dtype in ("f4", "f2"):
        for hint in ("auto", "frequent", "sorted"):
            add_rows_to_a_huge_table(dtype, hint)


@pytest.mark.parametrize(
    "job",
    [update_huge_tables, pass_messages, attend_and_go_back, read_through_tables, update_in_place],
)
def test_peak_memory(job):
    """In a new process, where no block that an earlier call freed can hide an allocation."""
    run = subprocess.run(
        [sys.executable, __file__, job.__name__], capture_output=True, text=True, check=False
    )
    assert run.returncode == 0, run.stderr


def test_arrays_past_four_billion_elements(tier):
    x = untouched((2**32 + 100,), "u1")
    index = np.array([2**32 + 5, -1, 2**31, 2**32 + 5])
    ij.at(x)[index].add(np.uint8([1, 2, 3, 4]))
    assert x[index].tolist() == ij.at(x)[index].get().tolist() == [5, 2, 3, 5]
    assert ij.at(x)[2**32 :][np.int8([5, -1])].get().tolist() == [5, 2]
    assert ij.at(x)[np.uint32([2**31])].get().tolist() == [3]


if __name__ == "__main__":
    globals()[sys.argv[1]]()
