"""The elementwise functions and the reductions. Each records a call, and gives a lazy view."""

from typing import Any

from indexjit._core import View, call
from indexjit._groupings import Grouping

_Axis = int | tuple[int, ...] | None


def where(condition: Any, x: Any, y: Any) -> View:
    """x where the condition is true, and y elsewhere. The indices of both are checked."""
    return call("where", condition, x, y)


def minimum(x: Any, y: Any) -> View:
    """The lesser of each pair; NaN if either is."""
    return call("minimum", x, y)


def maximum(x: Any, y: Any) -> View:
    """The greater of each pair; NaN if either is."""
    return call("maximum", x, y)


def clip(x: Any, min: Any = None, max: Any = None) -> View:
    """x, raised to min and then lowered to max."""
    return call("clip", x, min, max)


def abs(x: Any) -> View:
    """The magnitude of each element."""
    return call("abs", x)


def floor(x: Any) -> View:
    """The greatest whole number that is not above each element."""
    return call("floor", x)


def ceil(x: Any) -> View:
    """The least whole number that is not below each element."""
    return call("ceil", x)


def round(x: Any) -> View:
    """The nearest whole number; of two, the even one."""
    return call("round", x)


def isnan(x: Any) -> View:
    """Whether each element is NaN, or NaT."""
    return call("isnan", x)


def sqrt(x: Any) -> View:
    """The square root, correctly rounded."""
    return call("sqrt", x)


def exp(x: Any) -> View:
    """The exponential, within 2 ulp and with the same bits on every device."""
    return call("exp", x)


def log(x: Any) -> View:
    """The natural logarithm, within 2 ulp and with the same bits on every device."""
    return call("log", x)


def arange(n: Any) -> View:
    """The int64s from 0 up to below n, which take no memory."""
    return call("arange", n)


def sum(
    v: Any,
    axis: _Axis = None,
    *,
    by: Grouping | None = None,
    where: Any = None,
    keepdims: bool = False,
    empty: Any = None,
    dtype: Any = None,
) -> View:
    """The sum over axis, or of each group of by. For no elements it is empty, or 0."""
    return call("sum", v, axis, by, where, keepdims, empty, dtype)


def mean(
    v: Any,
    axis: _Axis = None,
    *,
    by: Grouping | None = None,
    where: Any = None,
    keepdims: bool = False,
    empty: Any = None,
    dtype: Any = None,
) -> View:
    """The mean over axis, or of each group of by. For no elements it is empty, or NaN."""
    return call("mean", v, axis, by, where, keepdims, empty, dtype)


def var(
    v: Any,
    axis: _Axis = None,
    *,
    by: Grouping | None = None,
    where: Any = None,
    keepdims: bool = False,
    empty: Any = None,
    correction: float = 0,
) -> View:
    """The variance over axis, or of each group of by: squares over the count less correction."""
    return call("var", v, axis, by, where, keepdims, empty, correction)


def min(
    v: Any,
    axis: _Axis = None,
    *,
    by: Grouping | None = None,
    where: Any = None,
    keepdims: bool = False,
    empty: Any = None,
) -> View:
    """The least over axis, or of each group of by. For no elements it is empty, or the highest."""
    return call("min", v, axis, by, where, keepdims, empty)


def max(
    v: Any,
    axis: _Axis = None,
    *,
    by: Grouping | None = None,
    where: Any = None,
    keepdims: bool = False,
    empty: Any = None,
) -> View:
    """The greatest over axis, or of each group of by. No elements give empty, or the lowest."""
    return call("max", v, axis, by, where, keepdims, empty)


def argmin(
    v: Any,
    axis: _Axis = None,
    *,
    by: Grouping | None = None,
    where: Any = None,
    keepdims: bool = False,
    empty: Any = None,
) -> View:
    """The flat position, among the reduced axes, of the first least element; or empty, or -1."""
    return call("argmin", v, axis, by, where, keepdims, empty)


def argmax(
    v: Any,
    axis: _Axis = None,
    *,
    by: Grouping | None = None,
    where: Any = None,
    keepdims: bool = False,
    empty: Any = None,
) -> View:
    """The flat position, among the reduced axes, of the first greatest element; or empty, or -1."""
    return call("argmax", v, axis, by, where, keepdims, empty)


def logsumexp(
    v: Any,
    axis: _Axis = None,
    *,
    by: Grouping | None = None,
    where: Any = None,
    keepdims: bool = False,
    empty: Any = None,
) -> View:
    """log(sum(exp(v))) without overflow. For no elements it is empty, or minus infinity."""
    return call("logsumexp", v, axis, by, where, keepdims, empty)


def softmax(v: Any, axis: _Axis = None, *, by: Grouping | None = None, where: Any = None) -> View:
    """exp(v) over its sum along axis, or in each group of by. An element that is left out is 0."""
    return call("softmax", v, axis, by, where)
