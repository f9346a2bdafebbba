"""Times indexjit on a GPU beside PyTorch: python gpu.py [PREFIX ...]

Each contender's first result is checked. A time is the median over batches of calls, by the host's
clock, with one wait for the device after each batch. scripts/check_gpu.py runs this, and judges
the times.
"""

from __future__ import annotations

import argparse
import sys
import warnings
from functools import partial
from pathlib import Path

sys.modules.update(jax=None, numba=None)  # They are peers on the CPU only, and slow to import.

import gpu_cases  # noqa: E402
import gpu_specialists  # noqa: E402
from cases import Case  # noqa: E402
from gpu_devices import Device, Gpu, StandIn  # noqa: E402
from gpu_timing import Build, Timer  # noqa: E402
from workloads import Rng  # noqa: E402

# Calls so small that the wait to learn of a bad index may be most of their time.
TINY = ("call/", "backward/all-of-4x4", "backward/8-of-32x32", "serving/write-k-and-v")


def also_deferred(build: Build, device: Device, rng: Rng) -> Case:
    case = build(device, rng)
    case.enter("indexjit.deferred", case.contenders["indexjit"])
    return case


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefixes", nargs="*")
    parser.add_argument("--record", type=Path, help="go on from this JSON file, and write to it")
    parser.add_argument("--rehearse", action="store_true", help="tiny sizes, on the stand-in")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "Sparse CSR tensor support")
    builds = gpu_cases.builds() | gpu_specialists.builds()
    builds |= {n: partial(also_deferred, b) for n, b in builds.items() if n.startswith(TINY)}
    wanted = tuple(options.prefixes) or ""
    builds = {name: build for name, build in builds.items() if name.startswith(wanted)}
    timer = Timer(StandIn() if options.rehearse else Gpu(), builds, options.record)
    timer.time_all()
    if options.record is None:
        for workload, results in timer.record.workloads.items():
            for contender, result in results.items():
                shown = result if isinstance(result, str) else f"{result * 1e6:10.1f} us"
                print(f"{workload:34} {contender:30} {shown}")


if __name__ == "__main__":
    main()
