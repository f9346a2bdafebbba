"""The derivatives of the operator `run`, in both modes. Each is that operator again.

A node serves one level of `torch.func`'s transforms, as those of PyTorch's own operators do.
"""

import contextlib
import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd.function import _SingleLevelFunction
from torch.utils._python_dispatch import _disable_infra_mode

from indexjit._recipes import recipe_of
from indexjit.torch._arguments import NOT_JAX, Tensor, run, tensor_places, types_of, unpack

_torch_c: Any = torch._C
_forward_ad: Any = torch.autograd.forward_ad
_without_mode: Any = contextlib.contextmanager(_disable_infra_mode)


def _is_inexact(tensor: Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def in_dual_level() -> bool:
    """A graph of Dynamo's enters one without telling Python, so there this is false."""
    return bool(_forward_ad._current_level >= 0)


def has_tangent(tensors: Sequence[Any]) -> bool:
    inexact = (each for each in tensors if isinstance(each, Tensor) and _is_inexact(each))
    # Each look makes a view. Inductor traces a write twice, and refuses graphs that then differ.
    with _without_mode(_torch_c._TorchDispatchModeKey.PROXY):
        return any(_forward_ad.unpack_dual(each, level=0).tangent is not None for each in inexact)


def _base(tensor: Tensor) -> Tensor:
    return tensor if tensor._base is None else tensor._base


def _blank(like: Tensor, dtype: torch.dtype, shape: Sequence[int]) -> Tensor:
    """Stands for a tensor of which only the type matters."""
    return torch.empty((), dtype=dtype, device=like.device).expand(shape)


def _save(ctx: Any, tensors: Sequence[Tensor], used: list[bool]) -> None:
    """Saves those tensors that the backward pass reads."""
    key, kinds, *numbers = ctx.call
    recipe, places = recipe_of(key), tensor_places(kinds)
    arguments = unpack(kinds, tensors, *numbers)
    ctx.wanted = [place for place in places if arguments[place].requires_grad]
    ctx.types = types_of(arguments)
    reads = []
    if ctx.wanted:
        reads = recipe.gradient(ctx.wanted, used).reads(ctx.types + ctx.result_types, NOT_JAX)
    # A result may be about to be copied over what was written to.
    written = [_base(arguments[place]) for place in recipe.written]

    def kept(tensor: Tensor) -> Tensor:
        with torch.enable_grad(), _forward_ad._set_fwd_grad_enabled(True):
            exposed = tensor.is_inference() or any(_base(tensor) is each for each in written)
            return tensor.clone() if exposed else tensor

    # Integers all stay, since a prepared grouping's must be laid out as they were.
    needed = [place in reads or not _is_inexact(arguments[place]) for place in places]
    ctx.save_for_backward(*(kept(t) if n else None for t, n in zip(tensors, needed, strict=True)))


class IndexjitOperator(_SingleLevelFunction):
    """Its name shows in a result's `grad_fn`."""

    @staticmethod
    def forward(ctx: Any, keys: Any, call: tuple[Any, ...], *tensors: Tensor) -> Any:
        key, kinds, *numbers = ctx.call = call
        below = functools.partial(
            torch.ops.indexjit.run.default.redispatch, keys & _torch_c._after_autograd_keyset
        )
        # Outer transforms differentiate what runs here.
        with (
            torch.enable_grad(),
            _forward_ad._set_fwd_grad_enabled(True),
            _torch_c._AutoDispatchBelowAutograd(),
        ):
            results = tuple(below(key, kinds, list(tensors), *numbers))
        ctx.set_materialize_grads(False)  # What is not used contributes nothing.
        ctx.inexact = [_is_inexact(result) for result in results]
        ctx.result_types = types_of([result for result in results if _is_inexact(result)])
        _save(ctx, tensors, ctx.inexact)
        ctx.save_for_forward(*tensors)
        return results

    @staticmethod
    def backward(ctx: Any, *upstreams: Tensor | None) -> Any:
        key, kinds, *numbers = ctx.call
        used = [up is not None and each for up, each in zip(upstreams, ctx.inexact, strict=True)]
        given = [up for up, each in zip(upstreams, used, strict=True) if each and up is not None]
        places, found = tensor_places(kinds), {}
        if given:
            tensors = [
                _blank(given[0], *ctx.types[place]) if saved is None else saved
                for place, saved in zip(places, ctx.saved_tensors, strict=True)
            ]
            backward = recipe_of(key).gradient(ctx.wanted, used)
            gradients = run(backward.key, [*unpack(kinds, tensors, *numbers), *given])
            found = dict(zip(ctx.wanted, gradients, strict=True))
        return None, None, *(found.get(place) for place in places)

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> Any:
        key, kinds, *numbers = ctx.call
        given = {
            place: tangent
            for place, tangent in zip(tensor_places(kinds), tangents[2:], strict=True)
            if tangent is not None
        }
        # An outer level differentiates this in turn, but this level must not.
        with _forward_ad._set_fwd_grad_enabled(True):
            primals = [
                _forward_ad.unpack_dual(tensor, level=0).primal if _is_inexact(tensor) else tensor
                for tensor in ctx.saved_tensors
            ]
            arguments = [*unpack(kinds, primals, *numbers), *given.values()]
            wanted = any(ctx.inexact)
            found = iter(run(recipe_of(key).tangent(list(given)).key, arguments) if wanted else ())
        return tuple(next(found) if inexact else None for inexact in ctx.inexact)


def run_as_node(keys: Any, key: str, kinds: str, tensors: list[Tensor], *numbers: Any) -> Any:
    node: Any = IndexjitOperator
    with enable_single_level_autograd_function():
        return list(node.apply(keys, (key, kinds, *numbers), *tensors))
