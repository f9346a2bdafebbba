"""Lazy reads, writes and reductions by labels, for arrays that are spread over a Dask cluster.

Each operand may be a Dask or a NumPy array, chunked in any way. The results are those of indexjit
on one machine; writes return an updated copy of `x`.
"""

import inspect as _inspect
import typing as _typing

try:
    import dask.array as _da
    import dask.task_spec as _task_spec  # noqa: F401
except ImportError as error:
    raise ImportError(
        "indexjit.dask needs Dask 2025.1 or later; install it with: pip install 'dask[array]'"
    ) from error

from indexjit.dask import _reductions, _verbs
from indexjit.dask._groups import groups
from indexjit.dask._reductions import argmax, argmin, mean, var
from indexjit.dask._reductions import sum as sum
from indexjit.dask._verbs import add, get, set

# `sum` is left out, so that importing `*` leaves Python's own in place.
__all__ = ["add", "argmax", "argmin", "get", "groups", "max", "mean", "min", "set", "var"]


def min(*args: _typing.Any, **named: _typing.Any) -> _da.Array:
    """A write, or with `by` a reduction.

    `min(x, key, values, *, mode="raise", fill_value=0, wrap_negative=True, padding=None)` is `x`
    with each element at `key` lowered to the least of the `values` meant for it.

    `min(v, axis=None, *, by, where=None, empty=None)` is the least of each group of `by`.
    """
    return _write_or_reduce("min", args, named)


def max(*args: _typing.Any, **named: _typing.Any) -> _da.Array:
    """A write, or with `by` a reduction.

    `max(x, key, values, *, mode="raise", fill_value=0, wrap_negative=True, padding=None)` is `x`
    with each element at `key` raised to the greatest of the `values` meant for it.

    `max(v, axis=None, *, by, where=None, empty=None)` is the greatest of each group of `by`.
    """
    return _write_or_reduce("max", args, named)


def _write_or_reduce(
    name: str, args: tuple[_typing.Any, ...], named: dict[str, _typing.Any]
) -> _da.Array:
    function = getattr(_reductions if "by" in named else _verbs, name)
    try:
        _inspect.signature(function).bind(*args, **named)
    except TypeError as error:
        raise TypeError(
            f"{name}() is the write {name}(x, key, values), or the reduction "
            f"{name}(v, axis, by=groups(labels, size)): {error}"
        ) from None
    result: _da.Array = function(*args, **named)
    return result
