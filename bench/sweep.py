"""A seeded mix of reads, writes and reductions in many shapes: python sweep.py [JOBS] [SEED]

Each job draws a verb, row width, dtype, index dtype, indexed axis, memory order, table size, batch
size, distribution, a step for its rows, and one or two index arrays. Peers are NumPy, PyTorch and
JAX in their plain and fastest idioms; torch.compile is left out, since it would compile for seconds
on each job. JAX sits out the jobs in Fortran order, which its arrays can't have.
"""

from __future__ import annotations

import argparse
import os
import statistics

import numpy as np
import run
from jobs import build, draw

# A lead below this is measured again in more rounds, since the least of 200 noisy ratios is mostly
# noise. The second figure counts, whether it is higher or lower.
CLOSE = 1.3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="?", type=int, default=100)
    parser.add_argument("seed", nargs="?", type=int, default=0)
    parser.add_argument("--only", nargs="+", type=int, metavar="JOB", help="these numbers alone")
    parser.add_argument("--skip", nargs="*", default=[], metavar="PEER")
    options = parser.parse_args()
    os.environ["INDEXJIT_TIER"] = "jit"  # Or a small job's compile would fall into its timing.
    ratios, jobs = [], []
    for number in options.only or range(options.jobs):
        rng = np.random.default_rng([options.seed, number])
        job = draw(rng)
        case = build(job, rng)
        times = run.measure(case, options.skip, rounds=3, batch_seconds=0.01, warm_seconds=0)
        if times[run.best_library(times)] < CLOSE * times["indexjit"]:
            far = [name for name in times if times[name] > 2 * times["indexjit"]]
            times = run.measure(case, options.skip + far, 15, batch_seconds=0.01, warm_seconds=0)
        best = run.best_library(times)
        ratios.append(times[best] / times["indexjit"])
        jobs.append(job)
        peer = f"{best:19} {times[best] * 1e6:10.1f} us"
        print(f"{number:3} {job!s:70} {peer} {ratios[-1]:7.2f} x", flush=True)
    print(f"geometric mean: {statistics.geometric_mean(ratios):.2f} x lib")
    print(f"under 0.9: {sum(ratio < 0.9 for ratio in ratios)} of {len(ratios)}")
    print(f"worst: {min(ratios):.2f} x lib, {jobs[ratios.index(min(ratios))]}")


if __name__ == "__main__":
    main()
