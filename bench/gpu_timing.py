"""Checks and times each contender on a device, and keeps a record that outlives the process.

A contender may raise, hang, crash, or leave the CUDA context unusable. The last three end the
process, and one that is started with the same record goes on with the next contender.
"""

from __future__ import annotations

import faulthandler
import json
import statistics
import time
import traceback
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from cases import Call, Case, Setup
from run import is_right

if TYPE_CHECKING:
    from gpu_devices import Device

BATCHES, BATCH_SECONDS = 5, 0.02
SLOW_SECONDS = 0.25  # PyTorch can take seconds on duplicates. Such a call is timed only twice.
DATA = "data"  # The step that makes a workload's arrays. It has a result only if it fails.

Build = Callable[["Device", np.random.Generator], Case]
T = TypeVar("T")


@dataclass
class Record:
    machine: str
    # For each workload and contender, the seconds of a call, or what went wrong.
    workloads: dict[str, dict[str, float | str]]
    finished: list[str] = field(default_factory=list)
    running: tuple[str, str] | None = None  # A workload and a contender.


class WrongResultError(Exception):
    pass


def seconds_per_call(device: Device, call: Call) -> float:
    def batch(count: int) -> float:
        device.wait()
        start = time.perf_counter()
        for _ in range(count):
            call()
        device.wait()
        return (time.perf_counter() - start) / count

    once = batch(1)
    if device.is_stand_in:
        return once
    once = min(once, batch(1))  # The first may have compiled.
    if once > SLOW_SECONDS:
        return once
    return statistics.median(batch(max(1, int(BATCH_SECONDS / once))) for _ in range(BATCHES))


def check_and_time(device: Device, case: Case, contender: str, setup: Setup) -> float:
    with device.settings(contender):
        call = setup()
        if not is_right(case, device.fetch(call())):
            raise WrongResultError("the result is not the expected one")
        return seconds_per_call(device, call)


class Timer:
    def __init__(self, device: Device, builds: dict[str, Build], file: Path | None) -> None:
        self.device, self.builds, self.file = device, builds, file
        if file and file.exists():
            self.record = Record(**json.loads(file.read_text()) | {"running": None})
        else:
            self.record = Record(machine=device.name, workloads={name: {} for name in builds})

    def time_all(self) -> None:
        for workload in self.builds:
            if workload not in self.record.finished:
                self._time(workload)
                self.record.finished.append(workload)
                self._save()

    def _time(self, workload: str) -> None:
        results, rng = self.record.workloads[workload], np.random.default_rng(0)
        if DATA in results:
            return
        case = self._attempt(workload, DATA, self.builds[workload], self.device, rng)
        for contender, setup in case.contenders.items() if case else ():
            if contender not in results:
                job = check_and_time, self.device, case, contender, setup
                if (seconds := self._attempt(workload, contender, *job)) is not None:
                    results[contender] = seconds

    def _attempt(self, workload: str, step: str, job: Callable[..., T], *args: object) -> T | None:
        """The step is on record as failed until it returns."""
        results, patience = self.record.workloads[workload], self.device.patience
        results[step] = f"it crashed, or took more than {patience} s"
        self.record.running = workload, step
        self._save()
        faulthandler.dump_traceback_later(patience, exit=True)
        try:
            value = job(*args)
        except Exception as error:
            traceback.print_exc()
            results[step] = f"{type(error).__name__}: {error}".splitlines()[0]
            self.record.running = None
            self._save()
            self.device.wait()  # After an assertion on the device, this raises too.
            return None
        finally:
            faulthandler.cancel_dump_traceback_later()
        del results[step]
        self.record.running = None
        return value

    def _save(self) -> None:
        if self.file:
            draft = self.file.with_suffix(".draft")
            draft.write_text(json.dumps(asdict(self.record)))
            draft.replace(self.file)
