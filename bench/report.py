"""Writes a full run's table into docs/benchmarks.md, and draws its chart."""

from __future__ import annotations

import re
import time
from pathlib import Path

import run
from cases import torch

DOCS = Path(__file__).resolve().parent.parent / "docs"
MI = 1 << 20

# The bytes that a streaming workload must move: each input and result once, and twice what is
# updated in place. Of a table, only the rows that are used count.
BYTES = {
    "backward/16-of-512x512x32": 8 * MI * 12,
    "backward/4-of-512x512x32": 8 * MI * 12,
    "backward/2-of-512x512x32": 8 * MI * 12,
    "backward/8-of-64x64x16x16x16": 16 * MI * 12,
    "backward/2-of-64x64x16x16x16": 16 * MI * 12,
    "backward/1-of-64x64x16x16x16": 16 * MI * 12,
    "gather/embedding": (8192 + 3400) * 3072,
    "gather/mesh-corners": 6_000_000 * 16 + 1_001_000 * 12,
    "gather/image-lut": 2160 * 3840 * 3 * 2,
    "gather/columns": 20000 * (512 + 128) * 4,
    "gather/mask": 8 * MI * 7,
    "gather/along-axis": 4 * MI * 16,
    "scatter/embedding-backward": (8192 + 2 * 3400) * 3072,
    "scatter/nodal-forces": 4_000_000 * 32 + 2 * 501_000 * 24,
    "scatter/sorted-segments": 8 * MI * 12,
    "scatter/group-max": 8 * MI * 12,
    "scatter/kv-write": 2 * 2048 * 2048,
    "fused/rows-then-columns": 1500 * (6000 + 1500) * 4,
    "fused/expert-combine": (8192 + 4096) * 4096,
    "fused/block-copy": 2 * 1024 * 16384,
}


def bandwidth() -> float:
    """Bytes per second of the better of a read and a copy of 512 MiB, on all threads."""
    source, target = torch.ones(128 * MI), torch.ones(128 * MI)
    rates = []
    for moved, call in [(512 * MI, source.sum), (1024 * MI, lambda: target.copy_(source))] * 5:
        start = time.perf_counter()
        call()
        rates.append(moved / (time.perf_counter() - start))
    return max(rates)


def duration(seconds: float) -> str:
    return f"{seconds * 1e3:.3g} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.3g} µs"


def table(results: dict, rate: float) -> str:
    lines = [
        f"Memory bandwidth in the same run: {rate / 1e9:.0f} GB/s.\n",
        "| Workload | indexjit | Fastest library | Over it | Over Numba | Of bandwidth |",
        "|---|--:|---|--:|--:|--:|",
    ]
    for name, times in results.items():
        ours, best = times["indexjit"], run.best_library(times)
        hand = f"{times['numba'] / ours:.2f}" if "numba" in times else ""
        share = f"{BYTES[name] / ours / rate:.0%}" if name in BYTES else ""
        ratio = times[best] / ours
        lines.append(f"| `{name}` | {duration(ours)} | {best} | {ratio:.2f} | {hand} | {share} |")
    lines += ["", "| Geometric mean | Lead |", "|---|--:|"]
    means = run.group_means(run.speedups(results))
    lines += [
        f"| `{group}`, over the fastest library | {mean:.2f} |" for group, mean in means.items()
    ]
    lines.append(
        f"| Over the Numba loops, groups weighing the same | {run.over_hand_loops(results):.2f} |"
    )
    return "\n".join(lines)


def draw(ratios: dict[str, float], path: Path) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    groups = list(run.group_means(ratios))
    figure = Figure((9, 0.2 * len(ratios) + 1), layout="constrained")
    axes = figure.subplots()
    colours = [f"C{groups.index(name.split('/')[0])}" for name in ratios]
    bars = axes.barh(list(ratios), [r - 1 for r in ratios.values()], left=1, color=colours)
    axes.bar_label(bars, [f"{ratio:.1f}" for ratio in ratios.values()], padding=2, fontsize=8)
    axes.set_xscale("log")
    axes.set_xticks([1, 2, 4, 8, 16], ["1", "2", "4", "8", "16"])
    axes.set(xlabel="indexjit's speed over the fastest of NumPy, PyTorch, torch.compile and JAX")
    axes.set(ylim=(len(ratios) - 0.4, -0.6), xlim=(0.8, 1.2 * max(ratios.values())))
    axes.minorticks_off()
    axes.tick_params(axis="y", labelsize=8)
    axes.axvline(1, color="black", linewidth=0.8)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "indexjit"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})


def write(results: dict) -> None:
    page = DOCS / "benchmarks.md"
    marked = f"<!-- table -->\n{table(results, bandwidth())}\n<!-- end of table -->"
    pattern = re.compile(r"<!-- table -->.*<!-- end of table -->", re.DOTALL)
    page.write_text(pattern.sub(lambda _: marked, page.read_text()))
    draw(run.speedups(results), DOCS / "benchmarks.svg")
