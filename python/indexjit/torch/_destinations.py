"""Writes in place by way of copies, which is how a write gets its derivatives and batches."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import torch

from indexjit.torch._arguments import Tensor, run

_torch_c: Any = torch._C


def check_in_place(tensor: Tensor) -> None:
    """Autograd makes these checks too, but only after a write, which must be all or nothing."""
    if tensor.is_inference():
        raise RuntimeError("an inference tensor can't be written with values that need a gradient")
    base = tensor._base
    autograd = _torch_c._autograd
    if base is not None and autograd._get_creation_meta(tensor) != autograd.CreationMeta.DEFAULT:
        raise RuntimeError(
            "autograd can't record an in-place write to this view, which was made without "
            "gradients, by a custom function or as one of several: use copy=True or clone()"
        )
    if any(each is not None and each.requires_grad and each.is_leaf for each in (tensor, base)):
        raise RuntimeError(
            "a leaf tensor that requires a gradient, or a view of one, can't be written in place: "
            "use copy=True or torch.no_grad()"
        )


def _unwrapped(tensor: Tensor) -> Tensor:
    while _torch_c._functorch.is_functorch_wrapped_tensor(tensor):
        tensor = _torch_c._functorch.get_unwrapped(tensor)
    return tensor


def _span(tensor: Tensor) -> tuple[Any, Any]:
    """Its first byte and its end; as addresses if it has any, and otherwise within its storage."""
    plain = type(tensor) in (Tensor, torch.nn.Parameter)
    first = tensor.data_ptr() if plain else tensor.storage_offset() * tensor.itemsize
    steps = sum((n - 1) * stride for n, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return first, first + (steps + 1) * tensor.itemsize


def _may_overlap(a: Tensor, b: Tensor) -> bool:
    a, b = _unwrapped(a), _unwrapped(b)
    plain = {type(a), type(b)} <= {Tensor, torch.nn.Parameter}
    if a.numel() == 0 or b.numel() == 0 or not (plain or _torch_c._is_alias_of(a, b)):
        return False
    (first, end), (other_first, other_end) = _span(a), _span(b)
    return bool(first < other_end and other_first < end)


def run_and_copy_back(key: str, arguments: list[Any], written: Sequence[int]) -> list[Tensor]:
    """Gives the arguments at `written`, which it has updated, and then the other results."""
    destinations = [arguments[place] for place in written]
    if any(_may_overlap(a, b) for a, b in combinations(destinations, 2)):
        raise RuntimeError(
            "writes to two tensors that may share memory can't be differentiated, batched or "
            "traced: use one name for both, or copy=True"
        )
    results = list(run(key, arguments))
    if len(written) > 1 and torch.is_grad_enabled() and any(r.requires_grad for r in results):
        for destination in destinations:
            check_in_place(destination)
    for at, destination in enumerate(destinations):
        _ = destination.grad_fn  # A view learns only so that a write has given its base a history.
        results[at] = destination.copy_(results[at])
    return results
