"""Enters indexjit and PyTorch for each of the specialists' jobs, on arrays that are on a GPU.

The result that both must give is indexjit's on the CPU, which specialists.py checks.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from cases import Call, Case, bind
from gpu_devices import Device
from gpu_jobs import JOBS, Job, Upload
from gpu_timing import Build
from workloads import Rng

import indexjit as ij


def arguments(job: Job, names: Iterable[str], upload: Upload) -> list[Any]:
    """Each contender gets its own copies, since some write to them."""

    def own(value: Any) -> Any:
        if callable(value):
            return value(upload)
        return upload(value) if isinstance(value, np.ndarray) else value

    return [own(job.arguments[name]) for name in names]


def with_indexjit(job: Job, upload: Upload) -> Call:
    plan = ij.compile(job.text, padding=job.padding)
    given = arguments(job, plan.parameters, upload)
    return lambda: result[-1] if isinstance(result := plan(*given), tuple) else result


def with_torch(job: Job, peer: Callable, upload: Upload) -> Call:
    return bind(peer, *arguments(job, inspect.signature(peer).parameters, upload))


def shrunk(size: int) -> int:
    return max(8, round(size ** (1 / 3)))


def build(name: str, device: Device, rng: Rng) -> Case:
    job = JOBS[name](rng, shrunk if device.is_stand_in else int)
    case = Case(with_indexjit(job, np.copy)(), tolerance=job.tolerance)
    case.enter("indexjit", partial(with_indexjit, job, device.ours))
    for contender, peer in job.peers.items():
        case.enter(contender, partial(with_torch, job, peer, device.theirs))
    return case


def builds() -> dict[str, Build]:
    return {name: partial(build, name) for name in JOBS}
