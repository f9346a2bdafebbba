"""Runs a call that needs a gradient as one node of autograd's graph."""

import sys
from collections.abc import Callable
from typing import Any

import torch
from torch._compile import _disable_dynamo

from indexjit._core import GradientNode
from indexjit.torch._destinations import check_in_place

_ADVICE = "use torch.no_grad() or detach()"


def _untraced(function: Callable[..., Any]) -> Callable[..., Any]:
    """Hides a function from torch.compile, which traces whatever runs between its graphs."""
    disabled = _disable_dynamo(function)  # Its first call imports Dynamo, which is slow.
    return lambda *args: (disabled if "torch._dynamo" in sys.modules else function)(*args)


class Indexjit(torch.autograd.Function):
    """Its name shows in a result's `grad_fn`."""

    @staticmethod
    def forward(
        ctx: Any, call: tuple[GradientNode, tuple[Any, ...], Any, int], *inputs: Any
    ) -> Any:
        ctx.node, saved, written, further = call
        result = ctx.node.forward()
        if type(result) is tuple:
            for each in result:
                if each is not None and "int" not in str(each.dtype) and each.dtype != bool:
                    _check_result(each)
            ctx.set_materialize_grads(False)  # A result that is not used contributes nothing.
        elif type(result) is not torch.Tensor:
            _check_result(result)
        if written:
            ctx.mark_dirty(*written)
        ctx.others = (None,) * further
        ctx.save_for_backward(*saved)
        return result

    @staticmethod
    @_untraced
    def backward(ctx: Any, *upstreams: torch.Tensor) -> Any:
        # The first are for destinations that are inputs only because they are written. Autograd
        # takes the first input for the one that was written, if that is a view.
        return None, *ctx.others, *ctx.node.backward(ctx.saved_tensors, upstreams)


# `Function.apply` only adds a look for torch.func's transforms, whose calls never come here.
_apply: Callable[..., Any] = super(torch.autograd.Function, Indexjit).apply
# Autograd calls this, which would only look for `backward`.
Indexjit._backward_cls.apply = Indexjit.backward  # type: ignore[attr-defined]


def _check_result(result: object) -> None:
    if not isinstance(result, torch.Tensor):
        raise RuntimeError(
            f"an operand requires a gradient, but the result is a {type(result).__name__}, which "
            f"can't carry one: {_ADVICE}"
        )


def _share_memory(a: torch.Tensor, b: torch.Tensor) -> bool:
    first, second = a.untyped_storage(), b.untyped_storage()
    return -second.nbytes() < second.data_ptr() - first.data_ptr() < first.nbytes()


def _preserved(tensor: torch.Tensor, written: list[torch.Tensor]) -> torch.Tensor:
    """The tensor, or a copy where a change before the backward pass would go unnoticed."""
    exposed = tensor.is_inference() or (written and any(_share_memory(tensor, w) for w in written))
    return tensor.clone() if exposed else tensor


@_untraced
def record(
    node: GradientNode, inputs: tuple[Any, ...], saved: tuple[Any, ...], written: list[Any]
) -> Any:
    """The extension calls this with the tensors that get a gradient, and those that it reads."""
    further = 0
    for at, array in enumerate(written):
        _check_result(array)
        check_in_place(array)
        if any(_share_memory(array, other) for other in written[:at]):
            raise RuntimeError(
                "autograd can't record writes to two tensors that share memory: use one name for "
                "both, or copy=True"
            )
        if not any(array is each for each in inputs):
            inputs = (array, *inputs)
            further += 1
    if written or any(map(torch.Tensor.is_inference, saved)):
        saved = tuple([_preserved(tensor, written) for tensor in saved])
    return _apply((node, saved, written, further), *inputs)
