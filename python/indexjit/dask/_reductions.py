"""The public reductions by labels. Their arguments are those of `indexjit.sum` and the rest."""

from typing import Any

from dask.array.core import Array

from indexjit.dask._groups import Grouping
from indexjit.dask._reduce import reduce


def sum(
    v: Any,
    axis: int | None = None,
    *,
    by: Grouping,
    where: Any = None,
    empty: Any = None,
    dtype: Any = None,
) -> Array:
    """The sum of each group of by. For no elements it is empty, or 0."""
    return reduce("sum", v, axis, by, where, empty=empty, dtype=dtype)


def mean(
    v: Any,
    axis: int | None = None,
    *,
    by: Grouping,
    where: Any = None,
    empty: Any = None,
    dtype: Any = None,
) -> Array:
    """The mean of each group of by. For no elements it is empty, or NaN."""
    return reduce("mean", v, axis, by, where, empty=empty, dtype=dtype)


def var(
    v: Any,
    axis: int | None = None,
    *,
    by: Grouping,
    where: Any = None,
    empty: Any = None,
    correction: float = 0,
) -> Array:
    """The variance of each group of by: squares over the count less correction."""
    return reduce("var", v, axis, by, where, empty=empty, correction=correction)


def min(
    v: Any, axis: int | None = None, *, by: Grouping, where: Any = None, empty: Any = None
) -> Array:
    """The least of each group of by. For no elements it is empty, or the highest."""
    return reduce("min", v, axis, by, where, empty=empty)


def max(
    v: Any, axis: int | None = None, *, by: Grouping, where: Any = None, empty: Any = None
) -> Array:
    """The greatest of each group of by. For no elements it is empty, or the lowest."""
    return reduce("max", v, axis, by, where, empty=empty)


def argmin(
    v: Any, axis: int | None = None, *, by: Grouping, where: Any = None, empty: Any = None
) -> Array:
    """The flat position, among the labels, of each group's first least; or empty, or -1."""
    return reduce("argmin", v, axis, by, where, empty=empty)


def argmax(
    v: Any, axis: int | None = None, *, by: Grouping, where: Any = None, empty: Any = None
) -> Array:
    """The flat position, among the labels, of each group's first greatest; or empty, or -1."""
    return reduce("argmax", v, axis, by, where, empty=empty)
