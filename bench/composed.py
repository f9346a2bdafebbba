"""Whether one plan is as fast as its lines apart: python composed.py [SEED] [--only NAME ...]

Each job runs as one plan, and in steps: a plan for each line, which stores that line's value. The
seed draws the width of the rows, the size of the table and the share that a mask keeps. Steps that
win by much point to a loop that waits for memory, or to work that is done twice.
"""

from __future__ import annotations

import argparse
import os
import statistics
from collections.abc import Callable

import numpy as np
import run
from cases import Case, ij
from contest import offsets_of
from workloads import Rng, floats

# x and y are tables, which p permutes and t masks. i, j and k index them. u and v have a
# row for each index, and m masks those. ptr cuts the indices into segments.
JOBS = {
    "chain": "a := p[i]; x[a]",
    "chain-of-three": "a := p[i]; b := p[a]; x[b]",
    "chain-bags": "a := p[i]; b := x[a]; sum(b, by=segments(ptr))",
    "chain-scatter": "a := p[i]; y[a] += v",
    "chain-messages": "a := p[j]; b := x[a]; y[i] += b",
    "neighbours": "a := starts[segments(ptr)] + segments(ptr).positions; b := p[a]; c := x[b]; "
    "sum(c, by=segments(ptr))",
    "leading-axis": "a := x[k]; sum(a, axis=0)",
    "broadcast-scatter": "a := x[k[:, 0]]; y[k] += a[:, None]",
    "columns": "a := x[i]; a[..., columns]",
    "loss": "a := x[i]; b := x[j]; c := a * b; sum(c)",
    "variance": "a := x[i]; var(a, by=segments(ptr))",
    "mask-rows": "a := x[i]; a[m]",
    "mask-looked-up": "a := t[i]; v[a]",
    "mask-indices": "a := i[m]; x[a]",
    "mask-twice": "a := v[m]; b := u[m]; a + b",
    "mask-total": "a := v[m]; max(a)",
    "mask-copy": "a := u[m]; v[m] = a",
    "mask-scatter": "a := i[m]; b := v[m]; y[a] += b",
    "mask-itself": "a := v < 0; v[a] = 0",
}


def draw_arrays(rng: Rng) -> tuple[dict[str, np.ndarray], str]:
    width, table_bytes = rng.choice([1, 1, 1, 2, 3, 8, 20, 48]), int(2 ** rng.uniform(18, 26))
    share, row = rng.choice([0.003, 0.05, 0.3, 0.6, 0.95]), (width,) if width > 1 else ()
    height, count = table_bytes // 4 // width, 6_000_000 // max(width, 6)
    ptr = offsets_of(rng.poisson(9, count // 10))
    return {
        **{name: floats(rng, height, *row) for name in "xy"},
        **{name: floats(rng, ptr[-1], *row) for name in "uv"},
        **{name: rng.integers(height, size=ptr[-1]) for name in "ij"},
        "k": rng.integers(height, size=(count // 6, 6)),
        "p": rng.permutation(height),
        "t": rng.random(height) < share,
        "m": rng.random(ptr[-1]) < share,
        "ptr": ptr,
        "starts": rng.integers(height - 99, size=len(ptr) - 1),
        "columns": rng.permutation(width)[: max(width // 2, 1)],
    }, f"width {width}, {table_bytes >> 10} KiB, share {share}"


def as_steps(lines: list[str], arrays: dict[str, np.ndarray]) -> Callable:
    """A plan for each line. The last one's destination starts from a copy."""
    steps = [(line.split(" := ")[0], ij.compile(line.split(" := ")[-1])) for line in lines]
    known = arrays | {name: arrays[name].copy() for name in "vy"}

    def call() -> np.ndarray:
        values = dict(known)
        for name, plan in steps:
            values[name] = plan(*(values[parameter] for parameter in plan.parameters))
        return values[name]

    return call


def as_one(text: str, arrays: dict[str, np.ndarray]) -> Callable:
    plan, known = ij.compile(text), arrays | {name: arrays[name].copy() for name in "vy"}
    given = [known[name] for name in plan.parameters]
    return lambda: plan(*given)


def lead(text: str, arrays: dict[str, np.ndarray]) -> float:
    lines = text.split("; ")
    case = Case(as_steps(lines, arrays)(), tolerance=1e-4)
    case.enter("indexjit", lambda: as_one(text, arrays))
    case.enter("steps", lambda: as_steps(lines, arrays))
    return run.lead_over_all(run.measure(case, []))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seed", nargs="?", type=int, default=0)
    parser.add_argument("--only", nargs="+", choices=JOBS, default=JOBS, metavar="NAME")
    parser.add_argument("--draws", type=int, default=4, help="shapes for each job")
    options = parser.parse_args()
    os.environ["INDEXJIT_TIER"] = "jit"
    leads = {}
    for name in options.only:
        for draw in range(options.draws):
            rng = np.random.default_rng([options.seed, list(JOBS).index(name), draw])
            arrays, shapes = draw_arrays(rng)
            while name == "columns" and arrays["x"].ndim == 1:
                arrays, shapes = draw_arrays(rng)
            job = f"{name:18} {shapes:38}"
            leads[job] = lead(JOBS[name], arrays)
            print(f"{job} {leads[job]:6.2f} x", flush=True)
    print(f"geometric mean: {statistics.geometric_mean(leads.values()):.2f} x")
    print(f"under 0.7: {sum(each < 0.7 for each in leads.values())} of {len(leads)}")
    print(f"worst: {min(leads.values()):.2f} x, {min(leads, key=leads.__getitem__).strip()}")


if __name__ == "__main__":
    main()
