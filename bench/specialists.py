"""Times the jobs for which people leave for a specialist: python specialists.py [PREFIX ...]

The lead is the time of the fastest peer of all, hand-written loops included, over indexjit's.
Whatever stays the same from call to call, such as a CSR matrix, is prepared outside the timing.
"""

from __future__ import annotations

import argparse
import json
import statistics
import warnings
from pathlib import Path

import grouped_jobs  # noqa: F401  # Each of these two adds its jobs to the list.

# isort: split
import applied_jobs  # noqa: F401
import numpy as np
import report
import run
from contest import JOBS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefixes", nargs="*")
    parser.add_argument("--skip", nargs="*", default=[], metavar="PEER")
    parser.add_argument("--json", type=Path, help="write every contender's seconds here")
    parser.add_argument("--report", action="store_true", help="rewrite the table in docs/")
    options = parser.parse_args()
    if options.report and (options.prefixes or options.skip):
        parser.error("--report needs every job and peer")
    warnings.filterwarnings("ignore", "Sparse CSR tensor support")
    results = {}
    for name, build in JOBS.items():
        if name.startswith(tuple(options.prefixes) or ""):
            results[name] = run.measure(build(np.random.default_rng(0)), options.skip)
            print(f"{name:26} {run.against_all(results[name])}", flush=True)
    if options.json:
        options.json.write_text(json.dumps(results, indent=1))
    if options.report:
        report.write_specialists(results)
    leads = [run.lead_over_all(times) for times in results.values()]
    print(f"geometric mean: {statistics.geometric_mean(leads):.2f} x, worst {min(leads):.2f} x")


if __name__ == "__main__":
    main()
