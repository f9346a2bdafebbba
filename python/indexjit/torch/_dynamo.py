"""What Dynamo traces in place of a plan's call. Only such a trace imports this.

Each name that the trace touches becomes a guard, which every run of the graph checks. So the trace
only puts one function into the graph, and that makes an ordinary call on whatever it is given.
"""

import functools
from typing import Any

import torch
import torch._inductor.config
from numpy import ndarray
from torch.autograd import forward_ad

from indexjit._core import Plan, version
from indexjit._pickle import plan_from_key

_plan = functools.lru_cache(256)(plan_from_key)


def call_plan(key: str, level: int, arguments: tuple[Any, ...], named: dict[str, Any]) -> Any:
    """A graph enters forward mode's `level` without telling Python, which is where we look."""
    if not any(isinstance(each, torch.Tensor) for each in (*arguments, *named.values())):
        raise TypeError("in torch.compile each result of a plan must come from a tensor")
    if level <= forward_ad._current_level:
        return _plan(key)(*arguments, **named)
    before, forward_ad._current_level = forward_ad._current_level, level
    try:
        return _plan(key)(*arguments, **named)
    finally:
        forward_ad._current_level = before


torch.compiler.allow_in_graph(call_plan)
# Its arguments decide all that it does, so graphs that have it may be cached on disk.
torch._inductor.config.unsafe_marked_cacheable_functions[f"{__name__}.call_plan"] = version


def trace_call(plan: Plan, arguments: tuple[Any, ...], named: dict[str, Any]) -> Any:
    """An error here breaks the graph, so that the call runs as it would outside torch.compile.

    Dynamo would pass a NumPy array as a tensor, which has other rules. And a list or `out` may come
    with a mask, whose result no graph can have.
    """
    for value in (*arguments, *named.values()):
        if isinstance(value, (ndarray, list)):
            raise TypeError("in torch.compile a plan takes only tensors and numbers")
    if "out" in named and "out" not in plan.parameters:
        raise TypeError("in torch.compile a plan takes no out=")
    return call_plan(plan._key, forward_ad._current_level, arguments, named)
