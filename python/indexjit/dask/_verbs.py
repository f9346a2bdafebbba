"""The public reads and writes. Their options are those of `indexjit.at`."""

from typing import Any, Literal

from dask.array.core import Array

from indexjit.dask._numbering import Rules
from indexjit.dask._read import read
from indexjit.dask._write import write

Mode = Literal["raise", "wrap", "clip", "fill"]


def get(
    x: Any,
    key: Any,
    *,
    mode: Mode = "raise",
    fill_value: Any = 0,
    wrap_negative: bool = True,
    padding: int | None = None,
) -> Array:
    """`x[key]`, under NumPy's rules. The options are those of `indexjit.at`."""
    return read(x, key, Rules.checked(mode, wrap_negative, padding), fill_value)


def set(
    x: Any,
    key: Any,
    values: Any,
    *,
    mode: Mode = "raise",
    fill_value: Any = 0,
    wrap_negative: bool = True,
    padding: int | None = None,
) -> Array:
    """`x` with `values` stored at `key`. Among duplicates, the last in C order wins."""
    return write("set", x, key, values, Rules.checked(mode, wrap_negative, padding), fill_value)


def add(
    x: Any,
    key: Any,
    values: Any,
    *,
    mode: Mode = "raise",
    fill_value: Any = 0,
    wrap_negative: bool = True,
    padding: int | None = None,
) -> Array:
    """`x` with `values` added at `key`. Duplicates accumulate."""
    return write("add", x, key, values, Rules.checked(mode, wrap_negative, padding), fill_value)


def min(
    x: Any,
    key: Any,
    values: Any,
    *,
    mode: Mode = "raise",
    fill_value: Any = 0,
    wrap_negative: bool = True,
    padding: int | None = None,
) -> Array:
    """`x` with each element at `key` lowered to the least of the `values` meant for it."""
    return write("min", x, key, values, Rules.checked(mode, wrap_negative, padding), fill_value)


def max(
    x: Any,
    key: Any,
    values: Any,
    *,
    mode: Mode = "raise",
    fill_value: Any = 0,
    wrap_negative: bool = True,
    padding: int | None = None,
) -> Array:
    """`x` with each element at `key` raised to the greatest of the `values` meant for it."""
    return write("max", x, key, values, Rules.checked(mode, wrap_negative, padding), fill_value)
