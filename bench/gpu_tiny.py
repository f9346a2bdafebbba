"""Cuts the workloads of workloads.py down to sizes that the stand-in driver runs at once."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any
from unittest import mock

import cases
import numpy as np
import workloads
from cases import Case
from workloads import WORKLOADS, Rng

EXTENT = 16


def cut(array: np.ndarray, first_axis: int = 0) -> np.ndarray:
    key = (slice(None),) * first_axis + (slice(EXTENT),) * (array.ndim - first_axis)
    return array[key].copy()


def cut_index(array: np.ndarray) -> np.ndarray:
    return cut(array) if array.dtype == bool else cut(array) % EXTENT


def gather(expression: Callable, x: np.ndarray, *indices: np.ndarray, **named: Any) -> Case:
    return cases.gather(expression, cut(x), *map(cut_index, indices), **named)


def gather_every_row(expression: Callable, x: np.ndarray, *rest: np.ndarray, **named: Any) -> Case:
    return cases.gather(expression, cut(x, first_axis=1), *rest, **named)


def update(
    op: str,
    x: np.ndarray,
    key: tuple[np.ndarray, ...],
    values: np.ndarray,
    rows: np.ndarray | None = None,
    tuned: dict[str, Callable] | None = None,
) -> Case:
    key = tuple(map(cut_index, key))
    if op == "set":  # PyTorch leaves open which of several duplicates wins.
        key = tuple(index.argsort() for index in key)
    rows = None if rows is None else cut_index(rows)
    return cases.update(op, cut(x), key, cut(values), rows, tuned)


def tiny(name: str, rng: Rng) -> Case:
    """The workload's own code, which names its sizes, hands its arrays to the builders above."""
    build = WORKLOADS[name]
    if isinstance(build, partial) and build.func is workloads.duplicates:
        distinct, shape = build.args
        return workloads.duplicates(min(distinct, 3), (2,) * (len(shape) - 1) + (3,), rng)
    # That one's expression has the number of rows in it.
    read = gather_every_row if name == "fused/expert-combine" else gather
    with mock.patch.multiple(workloads, gather=read, update=update):
        return build(rng)
