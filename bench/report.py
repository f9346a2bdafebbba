"""Writes a full run's tables into docs/benchmarks.md, and draws its chart.

A run with INDEXJIT_CPU set writes only its means, under that level's own marker.
"""

from __future__ import annotations

import os
import re
import statistics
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
        f"Memory bandwidth: {rate / 1e9:.0f} GB/s.\n",
        "| Workload | indexjit | Fastest library | Over it | Over Numba | Of bandwidth |",
        "|---|--:|---|--:|--:|--:|",
    ]
    for name, times in results.items():
        ours, best = times["indexjit"], run.best_library(times)
        hand = f"{times['numba'] / ours:.2f}" if "numba" in times else ""
        share = f"{BYTES[name] / ours / rate:.0%}" if name in BYTES else ""
        ratio = times[best] / ours
        lines.append(f"| `{name}` | {duration(ours)} | {best} | {ratio:.2f} | {hand} | {share} |")
    return "\n".join(lines)


def summary(results: dict) -> str:
    leads = run.speedups(results)
    means = run.group_means(leads)
    worst = sorted(leads, key=leads.__getitem__)[:2]
    heads = [*(f"`{group}`" for group in means), "Over Numba", "Lowest leads"]
    figures = [f"{mean:.2f}" for mean in (*means.values(), run.over_hand_loops(results))]
    figures.append("; ".join(f"`{name}` {leads[name]:.2f}" for name in worst))
    rule = "|--:" * (len(heads) - 1) + "|---|"
    return f"| {' | '.join(heads)} |\n{rule}\n| {' | '.join(figures)} |"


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


def replace(marker: str, text: str) -> None:
    page = DOCS / "benchmarks.md"
    start, end = f"<!-- {marker} -->", f"<!-- end of {marker} -->"
    pattern = re.compile(f"{re.escape(start)}.*{re.escape(end)}", re.DOTALL)
    rewritten, found = pattern.subn(lambda _: f"{start}\n{text}\n{end}", page.read_text())
    if not found:
        raise SystemExit(f"{page} has no place for this run: add the lines {start} and {end}")
    page.write_text(rewritten)


def write_specialists(results: dict) -> None:
    leads = {name: run.lead_over_all(times) for name, times in results.items()}
    level = os.environ.get("INDEXJIT_CPU") or "native"
    lowest = "; ".join(f"`{name}` {leads[name]:.2f}" for name in sorted(leads, key=leads.get)[:3])
    mean = statistics.geometric_mean(leads.values())
    lines = [f"The geometric mean is {mean:.2f}, and the lowest leads are {lowest}."]
    if level == "native":
        lines += ["", "| Job | indexjit | Fastest peer | Lead |", "|---|--:|---|--:|"]
        for name, times in results.items():
            ours, best = duration(times["indexjit"]), run.best_peer(times)
            lines.append(f"| `{name}` | {ours} | {best} | {leads[name]:.2f} |")
    replace(f"specialists {level}", "\n".join(lines))


def write(results: dict) -> None:
    level = os.environ.get("INDEXJIT_CPU") or "native"
    replace(level, summary(results))
    if level != "native":
        return
    replace("table", table(results, bandwidth()))
    draw(run.speedups(results), DOCS / "benchmarks.svg")
