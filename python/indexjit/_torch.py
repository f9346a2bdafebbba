"""Runs a call that needs a gradient as one node of autograd's graph."""

import sys
from collections.abc import Callable
from typing import Any

import torch
from torch._compile import _disable_dynamo

from indexjit import _tape
from indexjit._gradients import Uses, find_uses, gradients, is_scalar, separate_target, stand_in
from indexjit._tape import Statement, Type, Verb

_ADVICE = "use torch.no_grad() or detach()"


def _untraced(function: Callable[..., Any]) -> Callable[..., Any]:
    """Hides a function from torch.compile, which traces whatever runs between its graphs."""
    disabled = _disable_dynamo(function)  # Its first call imports Dynamo, which is slow.
    return lambda *args: (disabled if "torch._dynamo" in sys.modules else function)(*args)


class Indexjit(torch.autograd.Function):
    """Its name shows in a result's `grad_fn`."""

    @staticmethod
    def forward(ctx: Any, statement: Statement, uses: Uses, *operands: Any) -> Any:
        result = statement.run(operands)
        check_result(result)
        if statement.in_place:
            ctx.mark_dirty(result)
        ctx.statement, ctx.wanted = statement, uses.differentiated
        ctx.saved = [slot for slot in uses.read if isinstance(operands[slot], torch.Tensor)]
        ctx.save_for_backward(*(operands[slot] for slot in ctx.saved))
        ctx.operands = [
            stand_in(each, each.shape) if isinstance(each, torch.Tensor) else each
            for each in operands
        ]
        return result

    @staticmethod
    @_untraced
    def backward(ctx: Any, upstream: torch.Tensor) -> Any:
        operands = list(ctx.operands)
        for slot, tensor in zip(ctx.saved, ctx.saved_tensors, strict=True):
            operands[slot] = tensor
        found = gradients(ctx.statement, operands, ctx.wanted, upstream)
        return None, None, *(found.get(slot) for slot in range(len(operands)))


def check_result(result: object) -> None:
    if not isinstance(result, torch.Tensor):
        kind = f"the result is a {type(result).__name__}, which"
    elif not (result.is_floating_point() or result.is_complex()):
        kind = f"the result has dtype {result.dtype}, which"
    else:
        return
    raise RuntimeError(f"an operand requires a gradient, but {kind} can't carry one: {_ADVICE}")


def _check_in_place(tensor: torch.Tensor) -> None:
    """Autograd makes these checks too, but only after the write, which must be all or nothing."""
    if tensor.is_inference():
        raise RuntimeError("an inference tensor can't be written with values that need a gradient")
    base = tensor._base
    if base is not None:
        autograd: Any = torch._C._autograd
        if autograd._get_creation_meta(tensor) != autograd.CreationMeta.DEFAULT:
            raise RuntimeError(
                "autograd can't record an in-place write to this view, which was made without "
                "gradients, by a custom function or as one of several: use copy=True or clone()"
            )
    if any(each is not None and each.requires_grad and each.is_leaf for each in (tensor, base)):
        raise RuntimeError(
            "a leaf tensor that requires a gradient, or a view of one, can't be written in place: "
            "use copy=True or torch.no_grad()"
        )


def _share_memory(a: torch.Tensor, b: torch.Tensor) -> bool:
    first, second = a.untyped_storage(), b.untyped_storage()
    return -second.nbytes() < second.data_ptr() - first.data_ptr() < first.nbytes()


def _preserved(value: Any, written: torch.Tensor | None) -> Any:
    """The value, or a copy where a change before the backward pass would go unnoticed."""
    if isinstance(value, torch.Tensor):
        exposed = value.is_inference() or (written is not None and _share_memory(value, written))
        return value.clone() if exposed else value
    return value if is_scalar(value) else Statement(_tape.operand(0)).run([value])


@_untraced
def run_with_gradient(fields: tuple[Any, ...], operands: list[Any], out: Any) -> Any:
    """The extension calls this when gradients are enabled and a tensor requires one."""
    statement = Statement.from_fields(fields)
    writes = statement.verb != Verb.GET
    if writes:
        target, _ = _tape.split(statement.tokens)
        if _tape.split_links(target)[0][-1].type == Type.ARITHMETIC:
            raise TypeError("only subscripts of an array can be written to or have a gradient")
        statement = separate_target(statement, len(operands))
        operands.append(operands[0])
    used = _tape.slots(statement.tokens)
    operands = [each if slot in used else None for slot, each in enumerate(operands)]
    wanted = frozenset(
        slot
        for slot in used
        if isinstance(operands[slot], torch.Tensor) and operands[slot].requires_grad
    )
    uses = find_uses(statement.tokens, statement.verb, wanted)
    if out is not None and (uses.differentiated or getattr(out, "requires_grad", False)):
        raise RuntimeError(f"a call with out= has no gradient, but one is required: {_ADVICE}")
    if not uses.differentiated:
        with torch.no_grad():
            return statement.run(operands, out)
    written = operands[0] if statement.in_place else None
    if written is not None:
        check_result(written)
        _check_in_place(written)
    for slot in uses.read:
        operands[slot] = _preserved(operands[slot], written)
    apply: Callable[..., Any] = Indexjit.apply  # Older PyTorch leaves it untyped.
    return apply(statement, uses, *operands)


def refuse_tangent(value: object) -> None:
    forward_ad: Any = torch.autograd.forward_ad
    if isinstance(value, torch.Tensor) and forward_ad.unpack_dual(value).tangent is not None:
        raise RuntimeError("forward-mode differentiation is not supported, only backward()")
