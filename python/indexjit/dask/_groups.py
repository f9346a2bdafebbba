"""Groupings by labels that may be spread over a cluster."""

import dataclasses
from typing import Any, Literal, final

import numpy as np

from indexjit import _functions, _groupings
from indexjit._core import at
from indexjit.dask._grids import Region
from indexjit.dask._numbering import VOID, first_of
from indexjit.dask._operands import Array, checked, is_dask, stand_in


@dataclasses.dataclass(frozen=True)
class LabelRules:
    """What a label means."""

    size: int
    mode: Literal["raise", "fill"]

    def grouping(self, labels: Array) -> _groupings.Grouping:
        """One machine's grouping. Its errors give positions within `labels`."""
        return _groupings.groups(labels, self.size, mode=self.mode)

    def number(self, region: Region, labels: Array) -> Array:
        """The group of each label of one block, as a flat list of int64; or VOID."""
        low, high = (int(labels.min()), int(labels.max())) if labels.size else (0, -1)
        if high >= self.size and self.mode == "raise":
            label = first_of(labels, labels >= self.size, region)
            raise IndexError(f"label {label} is out of bounds for {self.size} groups") from None
        numbers = labels.reshape(-1).astype(np.int64, copy=False)
        if low < 0 or high >= self.size:
            view = at(numbers)
            numbers = _functions.where((view >= 0) & (view < self.size), view, VOID).get()
        return numbers


@final
class Grouping:
    """Assigns elements to numbered groups; see `groups`."""

    def __init__(self, labels: Any, rules: LabelRules) -> None:
        self._labels, self._rules = labels, rules

    @property
    def size(self) -> int:
        """The number of groups."""
        return self._rules.size

    def __repr__(self) -> str:
        return f"<indexjit.dask grouping of shape {self._labels.shape} into {self.size} groups>"


def groups(labels: Any, size: Any = None, *, mode: Literal["raise", "fill"] = "raise") -> Grouping:
    """Groups by integer labels of any shape, in any order. A negative label is in no group.

    One of size or more is an IndexError, or with mode="fill" in no group. Dask labels need a size;
    for others the default is the largest label plus one.
    """
    if isinstance(labels, list | tuple | range) and np.size(labels) == 0:
        labels = np.asarray(labels, np.intp)
    labels = checked(labels, "the labels")
    if is_dask(size):
        raise TypeError("size must be known at the call, but is a Dask array: compute it first")
    if size is None and is_dask(labels):
        raise ValueError(
            "Dask labels need a size, as a result's shape must be known before it is computed: "
            "give size, such as int(labels.max()) + 1"
        )
    form = stand_in(labels) if is_dask(labels) else labels
    return Grouping(labels, LabelRules(_groupings.groups(form, size, mode=mode).size, mode))
