"""Lazy reads and writes for tables and indices that are spread over a Dask cluster.

`x`, the index arrays and the values may each be a Dask or a NumPy array, chunked in any way. The
results are those of `indexjit.at(x)[key]` on one machine; writes return an updated copy of `x`.
"""

import typing as _typing

try:
    import dask.array as _da
    import dask.task_spec as _task_spec  # noqa: F401
except ImportError as error:
    raise ImportError(
        "indexjit.dask needs Dask 2025.1 or later; install it with: pip install 'dask[array]'"
    ) from error

from indexjit.dask import _read, _write

__all__ = ["add", "get", "max", "min", "set"]


def get(x: _typing.Any, key: _typing.Any) -> _da.Array:
    """`x[key]`, under NumPy's rules."""
    return _read.read(x, key)


def set(x: _typing.Any, key: _typing.Any, values: _typing.Any) -> _da.Array:
    """`x` with `values` stored at `key`. Among duplicates, the last in C order wins."""
    return _write.write("set", x, key, values)


def add(x: _typing.Any, key: _typing.Any, values: _typing.Any) -> _da.Array:
    """`x` with `values` added at `key`. Duplicates accumulate."""
    return _write.write("add", x, key, values)


def min(x: _typing.Any, key: _typing.Any, values: _typing.Any) -> _da.Array:
    """`x` with each element at `key` lowered to the least of the `values` meant for it."""
    return _write.write("min", x, key, values)


def max(x: _typing.Any, key: _typing.Any, values: _typing.Any) -> _da.Array:
    """`x` with each element at `key` raised to the greatest of the `values` meant for it."""
    return _write.write("max", x, key, values)
