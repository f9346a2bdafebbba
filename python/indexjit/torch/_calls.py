"""Makes a call through the operators, when the extension finds that something traces it."""

from typing import Any

import torch

from indexjit._recipes import as_numpy, recipe_of, refuse_foreign_writes
from indexjit.torch._arguments import Tensor, pack, run
from indexjit.torch._destinations import run_and_copy_back
from indexjit.torch._operators import infer

_torch_c: Any = torch._C


def _write(key: str, arguments: list[Any], written: list[int]) -> None:
    kinds, _, integers, reals = pack(arguments)
    destinations = [arguments[place] for place in written]
    others = pack([each for place, each in enumerate(arguments) if place not in written])[1]
    torch.ops.indexjit.write.default(destinations, key, kinds, others, integers, reals)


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
    written = [] if copy else recipe.written
    # A transform would miss a write to a tensor from outside it, whereas it refuses `copy_`. And
    # torch.jit.trace drops an operator without results.
    by_copy = _torch_c._are_functorch_transforms_active() or _torch_c._is_tracing()
    if written and recipe.only_writes and not by_copy:
        _write(key, arguments, written)
        return [arguments[place] for place in written]
    results = run_and_copy_back(key, arguments, written)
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
