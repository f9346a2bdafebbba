"""Makes a call through the operators: for the extension, and for Dynamo."""

from collections.abc import Sequence
from typing import Any

import torch

from indexjit._core import Plan
from indexjit._recipes import as_numpy, recipe_of, refuse_foreign_writes
from indexjit.torch._arguments import Tensor, pack, run
from indexjit.torch._derivatives import in_dual_level
from indexjit.torch._operators import infer

_core: Any = torch._C


def _apply(key: str, arguments: list[Any], written: Sequence[int], only_writes: bool) -> list[Any]:
    """Writes in place to the arguments at `written`, and gives those and the other results."""
    destinations = [arguments[place] for place in written]
    dual = in_dual_level()
    # A transform would miss a write to a tensor from outside it, whereas `copy_` is refused.
    if only_writes and destinations and not dual and not _core._are_functorch_transforms_active():
        kinds, _, integers, reals = pack(arguments)
        others = pack([each for place, each in enumerate(arguments) if place not in written])[1]
        torch.ops.indexjit.write.default(destinations, key, kinds, others, integers, reals)
        return destinations
    results = list(
        torch.ops.indexjit.run_dual(key, *pack(arguments)) if dual else run(key, arguments)
    )
    for place, destination in enumerate(destinations):
        results[place] = destination.copy_(results[place])
    return results


def trace_call(plan: Plan, args: tuple[Any, ...], named: dict[str, Any]) -> Any:
    """Dynamo traces this in place of a plan's call, so it keeps to simple Python."""
    names = plan.parameters
    if len(args) > len(names) or sorted(named) != sorted(names[len(args) :]):
        raise TypeError(f"in torch.compile this plan takes exactly the arguments {names}")
    arguments = [*args, *(named[name] for name in names[len(args) :])]
    for name, value in zip(names, arguments, strict=True):
        if not isinstance(value, (Tensor, int, float, complex)):
            raise TypeError(f"in torch.compile a plan takes tensors and numbers, unlike '{name}'")
    if not all(isinstance(arguments[place], Tensor) for place in plan._written):
        raise TypeError("the destination must be an array")
    if not any(isinstance(value, Tensor) for value in arguments):
        raise TypeError("in torch.compile each result of a plan must come from a tensor")
    written = () if plan._copies else plan._written
    returned = _apply(plan._key, arguments, written, plan._expressions == 0)[-plan._expressions :]
    return returned[0] if len(returned) == 1 else tuple(returned)


def _converted(arguments: list[Any], foreign: list[bool]) -> list[Any]:
    pairs = zip(arguments, foreign, strict=True)
    return [torch.from_numpy(as_numpy(each)) if other else each for each, other in pairs]


def call(key: str, arguments: list[Any], foreign: list[bool], copy: bool, out: Any) -> list[Any]:
    """All that the call writes, and then its other results."""
    recipe = recipe_of(key)
    if not copy:
        refuse_foreign_writes(recipe, foreign)
    arguments = _converted(arguments, foreign)
    if not any(isinstance(each, Tensor) for each in arguments):
        raise TypeError("a traced call needs a tensor among its arrays")
    results = _apply(key, arguments, () if copy else recipe.written, recipe.only_writes)
    return results if out is None else [_store(results[0], out)]


def _store(result: Tensor, out: Any) -> Tensor:
    if not isinstance(out, Tensor):
        raise TypeError(f"a traced result can't go into a {type(out).__name__}")
    if out.dtype != result.dtype:
        raise TypeError(f"out has dtype {out.dtype}, but the result has {result.dtype}")
    if out.shape != result.shape:
        raise ValueError(f"out has shape {(*out.shape,)}, but the result has {(*result.shape,)}")
    if torch.is_grad_enabled() and (result.requires_grad or out.requires_grad):
        raise RuntimeError(
            "a call with out= has no gradient, but one is required: use torch.no_grad() or detach()"
        )
    return out.copy_(result)


def describe(key: str, arguments: list[Any], foreign: list[bool]) -> tuple[Any, torch.dtype]:
    """The shape and the dtype of a read's result."""
    arguments = _converted(arguments, foreign)
    try:
        dtype, shape = infer(key, arguments)[0]
    except (TypeError, ValueError):  # It may depend on elements that a wrapper does have.
        result = run(key, arguments)[0]
        dtype, shape = result.dtype, tuple(result.shape)
    return shape, dtype
