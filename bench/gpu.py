"""Times indexjit on a GPU beside PyTorch and a device copy, and reports against the H100 targets.

Each contender's first result is checked. A time is the median over batches of calls, by the host's
clock, with one wait for the device after each batch. scripts/check_gpu.py runs this.
"""

from __future__ import annotations

import argparse
import re
import statistics
import sys
import time

sys.modules.update(jax=None, numba=None)  # They are peers on the CPU only, and slow to import.

import numpy as np  # noqa: E402
import torch  # noqa: E402
import torch.utils.deterministic  # noqa: E402
from cases import Call, Case  # noqa: E402
from gpu_cases import Device, Gpu, StandIn, contenders, workloads  # noqa: E402

BATCHES, BATCH_SECONDS = 5, 0.02
SLOW_SECONDS = 0.25  # PyTorch can take seconds on duplicates. Such a call is timed only once.
DETERMINISTIC = ("torch.autograd", "torch.index_add.deterministic")
FEW_DISTINCT = 16
Times = dict[str, float]


def seconds_per_call(device: Device, call: Call) -> float:
    def batch(count: int) -> float:
        device.wait()
        start = time.perf_counter()
        for _ in range(count):
            call()
        device.wait()
        return (time.perf_counter() - start) / count

    once = batch(1)
    if once > SLOW_SECONDS:
        return once
    return statistics.median(batch(max(1, int(BATCH_SECONDS / once))) for _ in range(BATCHES))


def is_right(case: Case, result: object) -> bool:
    on_host = result.cpu() if isinstance(result, torch.Tensor) else result
    return np.array_equal(on_host.numpy().reshape(case.expected.shape), case.expected)


def measure(device: Device, name: str, case: Case) -> Times:
    times = {}
    for contender, setup in contenders(device, name, case).items():
        torch.use_deterministic_algorithms(contender.endswith(".deterministic"))
        call = setup()
        if is_right(case, call()):
            times[contender] = seconds_per_call(device, call)
        elif contender == "indexjit":
            raise SystemExit(f"{name}: indexjit returned a wrong result")
        else:
            print(f"  {contender} left out: its result is off")
    torch.use_deterministic_algorithms(False)
    return times


def copy_bandwidth(device: Device, size: int) -> float:
    """Bytes per second, read and written together."""
    source = device.theirs(np.ones(size // 4, np.float32))
    target = torch.empty_like(source)
    return 2 * size / seconds_per_call(device, lambda: target.copy_(source))


def row(name: str, times: Times) -> str:
    ours = times["indexjit"]
    peers = [f"{peer} {t / ours:.2f} x" for peer, t in times.items() if peer != "indexjit"]
    return f"{name:34} {ours * 1e6:10.1f} us   " + ", ".join(peers)


def targets(results: dict[str, Times], share: float) -> list[tuple[str, float, float]]:
    """Each target's description, what was reached, and what it asks for."""
    leads, few = [], []
    for name, times in results.items():
        if distinct := re.match(r"backward/(\w+)-of", name):
            leads.append(min(times[n] for n in DETERMINISTIC if n in times) / times["indexjit"])
            if distinct[1] != "all" and int(distinct[1]) <= FEW_DISTINCT:
                few.append(leads[-1])
    over = "over PyTorch's deterministic path"
    return [
        (f"worst backward row with at most {FEW_DISTINCT} distinct indices, {over}", min(few), 10),
        (f"worst backward row, {over}", min(leads), 1),
        ("gather/wide-rows, as a share of copy bandwidth", share, 0.85),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=420, help="start no workload after this")
    parser.add_argument("--rehearse", action="store_true", help="tiny sizes, on the stand-in")
    options = parser.parse_args()
    deadline = time.monotonic() + options.seconds
    device = StandIn() if options.rehearse else Gpu()
    torch.utils.deterministic.fill_uninitialized_memory = False  # It would only slow the peers.

    bandwidth = copy_bandwidth(device, 1 << (16 if options.rehearse else 29))
    print(f"On {device.name}, with PyTorch {torch.__version__}")
    print(f"device copy: {bandwidth / 1e9:.0f} GB/s")
    print("Each row has indexjit's time, and each peer's time over it.")
    results, share = {}, 0.0
    planned = workloads(tiny=options.rehearse)
    for name, build in planned.items():
        if time.monotonic() > deadline:
            break
        case = build(np.random.default_rng(0))
        results[name] = times = measure(device, name, case)
        print(row(name, times), flush=True)
        if name == "gather/wide-rows":
            share = 2 * case.expected.nbytes / times["indexjit"] / bandwidth

    left = [name for name in planned if name not in results]
    if not any(name.startswith("backward/") for name in left):
        print("\nTargets, which are set for an H100:")
        for description, reached, wanted in targets(results, share):
            verdict = "not judged" if options.rehearse else "met" if reached >= wanted else "MISSED"
            print(f"  {description}: {reached:.2f}, wanted {wanted}: {verdict}")
    if options.rehearse:
        print("This was a rehearsal: the times say nothing about any GPU.")
    if left:
        raise SystemExit(f"out of time before: {', '.join(left)}")


if __name__ == "__main__":
    main()
