"""The arithmetic of reductions whose elements meet in several steps.

Elements and partial results have one form, `Totals`, so that one step reduces any mix of them.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from indexjit import _functions as ij
from indexjit._core import View, at, get
from indexjit._groupings import Grouping
from indexjit.dask._operands import Array
from indexjit.dask._selection import along

_NO_POSITION = np.iinfo(np.int64).max
_EXTREMES = {"min": ij.min, "max": ij.max, "argmin": ij.min, "argmax": ij.max}


class Totals(NamedTuple):
    """Entries along one axis, each for an element or for the reduction of several.

    On the other axes, every column broadcasts to `values`.
    """

    values: Any  # The sum, the best value, or for `var` a centre that is near the mean.
    counts: Any = None  # How many elements; an entry of none is ignored. None counts each as one.
    positions: Any = None  # For `argmin` and `argmax`: where the best value first occurs.
    # For `var`: the sum of the deviations from the centre, and of their squares. None is zero.
    residuals: Any = None
    squares: Any = None

    def mapped(self, function: Callable[[Any], Any]) -> "Totals":
        return Totals(*(None if column is None else function(column) for column in self))


def concatenated(parts: Sequence[Totals], axis: int) -> Totals:
    if len(parts) == 1:
        return parts[0]
    columns: list[Array | None] = []
    for field, pieces in zip(Totals._fields, zip(*parts, strict=True), strict=True):
        given = [piece for piece in pieces if piece is not None]
        if not given:
            columns.append(None)
            continue
        shape = np.broadcast_shapes(*(_resized(piece.shape, axis, 1) for piece in given))
        whole = [
            np.broadcast_to(
                field == "counts" if piece is None else piece,
                _resized(shape, axis, part.values.shape[axis]),
            )
            for piece, part in zip(pieces, parts, strict=True)
        ]
        columns.append(np.concatenate(whole, axis))
    return Totals(*columns)


def _resized(shape: tuple[int, ...], axis: int, extent: int) -> tuple[int, ...]:
    return (*shape[:axis], extent, *shape[axis + 1 :])


@dataclasses.dataclass(frozen=True)
class Reduction:
    name: str
    axis: int  # The axis of the entries.
    dtype: Any  # The result's.
    empty: bytes | None  # The result for no elements, unless the arithmetic gives that anyway.
    correction: float

    @property
    def finds_positions(self) -> bool:
        return self.name.startswith("arg")

    @property
    def _wide(self) -> Any:
        """The type that sums are carried in."""
        return np.dtype(np.float32) if self.dtype.name in ("float16", "bfloat16") else self.dtype

    def entry_bytes(self, given: Any) -> int:
        """About how much a partial result takes, for data of the given dtype."""
        value = given.itemsize if self.name in _EXTREMES else self._wide.itemsize
        has_integer = self.finds_positions or self.empty is not None
        return int(value * (3 if self.name == "var" else 1) + 8 * has_integer)

    def elements(self, values: Array, kept: Array | None, positions: Array | None) -> Totals:
        """An entry for each element. Casts stay lazy."""
        if self.name in _EXTREMES:
            return Totals(values, kept, positions)
        if self.name != "var":
            cast = at(values).astype(self.dtype).astype(self._wide)
            return Totals(values if values.dtype == self._wide == self.dtype else cast, kept)
        # The variance of complex numbers is the sum of their parts', which get a last axis.
        is_complex = values.dtype.kind == "c"
        parts = np.stack([values.real, values.imag], -1) if is_complex else values[..., None]
        wide = parts if parts.dtype == self._wide else at(parts).astype(self._wide)
        return Totals(wide, None if kept is None else kept[..., None])

    def reduce(self, totals: Totals, by: Grouping) -> Totals:
        """One entry for each group. One of no elements holds a value that changes no other."""
        totals = totals.mapped(_as_view)
        if self.name == "var":
            return self._moments(totals, by)
        kept = _kept(totals)
        if self.name in _EXTREMES:
            values = _EXTREMES[self.name](totals.values, self.axis, by=by, where=kept)
        else:
            values = ij.sum(totals.values, self.axis, by=by, where=kept, dtype=self._wide)
        if self.finds_positions:
            best = values.get()
            return Totals(best, positions=self._first_positions(totals, best, by))
        if self.empty is None:
            return Totals(values.get())
        return Totals(*get(values, self._counts(totals, by)))

    def _counts(self, totals: Totals, by: Grouping) -> View:
        if totals.counts is not None:
            return ij.sum(totals.counts, self.axis, by=by)
        after = totals.values.ndim - self.axis - 1
        return by.counts[(*[None] * self.axis, slice(None), *[None] * after)]

    def _first_positions(self, totals: Totals, best: Array, by: Grouping) -> Any:
        # If any value of a group is NaN, then so is its best.
        wins = (totals.values == at(best)[along(self.axis, by)]) | ij.isnan(totals.values)
        kept = _kept(totals)
        candidates = ij.where(wins if kept is None else wins & kept, totals.positions, _NO_POSITION)
        return ij.min(candidates, self.axis, by=by).get()

    def _moments(self, totals: Totals, by: Grouping) -> Totals:
        """Two passes: one finds each group's centre, and one moves every entry to that centre.

        An entry's own centre is only near its mean. Keeping the residual makes the move exact but
        for rounding, so that a large mean costs no accuracy.
        """
        values, residuals, kept = totals.values, totals.residuals, _kept(totals)

        def total(view: View) -> View:
            return ij.sum(view, self.axis, by=by, where=kept)

        weights: Any = 1 if totals.counts is None else totals.counts.astype(self._wide)
        sums = total(values if residuals is None else values * weights + residuals)
        sums, counts = get(sums, self._counts(totals, by))
        centres = (at(sums) / ij.maximum(counts, 1).astype(self._wide)).get()
        shift = values - at(centres)[along(self.axis, by)]
        if residuals is None:
            deviations, squares = shift, shift * shift
        else:
            deviations = residuals + weights * shift
            squares = _grown(totals.squares, shift * (residuals + deviations))
        return Totals(centres, counts, None, *get(total(deviations), total(squares)))

    def finish(self, totals: Totals) -> Any:
        """The result, from one entry for each group."""
        if self.name in ("sum", "min", "max") and totals.counts is None:
            same = totals.values.dtype == self.dtype
            return totals.values if same else at(totals.values).get(dtype=self.dtype)
        totals = totals.mapped(_as_view)
        if self.finds_positions:
            result, is_empty = totals.positions, totals.positions == _NO_POSITION
        elif self.name == "var":
            result, is_empty = self._variances(totals), totals.counts[..., 0] == 0
        else:
            result, is_empty = totals.values, totals.counts == 0
        if self.name == "mean":
            exact = np.float64 if self._wide.kind in "biu" else self._wide
            result = result.astype(exact) / ij.maximum(totals.counts, 1).astype(exact)
        if result.dtype != self.dtype:
            result = result.astype(self.dtype)
        if self.empty is not None:
            result = ij.where(is_empty, np.frombuffer(self.empty, self.dtype).reshape(()), result)
        return result.get()

    def _variances(self, totals: Totals) -> View:
        counts = totals.counts.astype(self._wide)
        squares = _grown(totals.squares, -totals.residuals * (totals.residuals / counts))
        return ij.sum(ij.maximum(squares, 0), -1) / ij.maximum(counts[..., 0] - self.correction, 0)


def _as_view(column: Any) -> View:
    return column if isinstance(column, View) else at(column)


def _kept(totals: Totals) -> Any:
    if totals.counts is None or totals.counts.dtype == bool:
        return totals.counts
    return totals.counts > 0


def _grown(squares: View, change: View) -> View:
    """Their sum, except that squares which have overflowed stay infinite."""
    return squares + ij.maximum(change, float(np.finfo(change.dtype).min))
