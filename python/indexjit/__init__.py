"""A JIT compiler for array indexing: fast, exact, and the same on every run."""

import builtins as _builtins
import operator as _operator
import sys as _sys
import typing as _typing

from indexjit import _core
from indexjit._core import Plan, View, at, compile, get
from indexjit._functions import abs as abs
from indexjit._functions import (
    arange,
    argmax,
    argmin,
    ceil,
    clip,
    exp,
    floor,
    isnan,
    log,
    logsumexp,
    maximum,
    mean,
    minimum,
    softmax,
    sqrt,
    var,
    where,
)
from indexjit._functions import max as max
from indexjit._functions import min as min
from indexjit._functions import round as round
from indexjit._functions import sum as sum
from indexjit._groupings import Grouping, groups, segments, unique

# The functions that would shadow builtins are left out, but for `compile`.
__all__ = [
    "Grouping",
    "Plan",
    "View",
    "arange",
    "argmax",
    "argmin",
    "at",
    "cache_clear",
    "cache_info",
    "ceil",
    "clip",
    "compile",
    "deferred_errors",
    "exp",
    "floor",
    "get",
    "get_num_threads",
    "groups",
    "isnan",
    "log",
    "logsumexp",
    "maximum",
    "mean",
    "minimum",
    "segments",
    "set_num_threads",
    "softmax",
    "sqrt",
    "unique",
    "var",
    "where",
]
__version__: str = _core.version


def _is_traced() -> bool:
    # Dynamo runs this untraced, where PyTorch 2.10's `is_compiling` would be false.
    guards = _sys.modules.get("torch._guards")
    return guards is not None and guards.TracingContext.try_get() is not None


# As `torch.compiler.assume_constant_result` does, which spares a graph a guard for each name above.
_is_traced._dynamo_marked_constant = True  # type: ignore[attr-defined]


def _call_plan(self: Plan, /, *args: _typing.Any, **named: _typing.Any) -> _typing.Any:
    """Runs the plan. Arguments come in the order of `parameters`, or by name."""
    # `plan(...)` goes straight to the extension. torch.compile reads this function instead, and
    # registers the operators as it follows the import.
    if _is_traced():
        from indexjit.torch._dynamo import trace_call

        return trace_call(self, args, named)
    return self(*args, **named)


_core.set_traceable_call(_call_plan)


class _CacheInfo(_typing.NamedTuple):
    hits: int
    compiles: int
    disk_hits: int
    kernels: int


def cache_info() -> _CacheInfo:
    """Counts for this process: `hits`, `compiles`, `disk_hits`, and `kernels` now in memory."""
    return _CacheInfo(*_core.cache_counts())


def cache_clear(disk: bool = False) -> None:
    """Drops the kernels in memory and resets the counts; with `disk`, empties the disk cache."""
    _core.cache_clear(bool(disk))


class deferred_errors:
    """Within `with ij.deferred_errors():`, CUDA calls don't wait to learn of a bad index.

    The end of the outermost block waits for the device, and raises the first error. A write that
    fails writes nothing, and a CUDA graph can capture the calls. On the CPU nothing changes.
    """

    def __enter__(self) -> None:
        _core.begin_deferred_errors()

    def __exit__(self, *exception: object) -> None:
        _core.end_deferred_errors()


def set_num_threads(n: int) -> None:
    """Sets how many threads a call may use. Results don't depend on it."""
    _core.set_num_threads(_builtins.max(-(2**31), _builtins.min(_operator.index(n), 2**31 - 1)))


def get_num_threads() -> int:
    """How many threads a call may use; by default, what OMP_NUM_THREADS and the system allow."""
    return _core.get_num_threads()
