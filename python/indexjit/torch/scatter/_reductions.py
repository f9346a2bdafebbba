"""The reductions, for any layout. Where one takes `out`, it starts from the values there."""

import math
from typing import Any

import torch
from torch import Tensor

from indexjit.torch.scatter import _plans
from indexjit.torch.scatter._layout import Layout


def _as_dtype_of(src: Tensor, result: Tensor) -> Tensor:
    """A plan sums integers as int64. Cutting that down gives what a narrow sum wraps to."""
    return result if result.dtype == src.dtype else result.to(src.dtype)


def _may_be_differentiated(tensor: Tensor) -> bool:
    """In forward mode and under torch.func, a tensor has a derivative without `requires_grad`."""
    forward_ad: Any = torch.autograd.forward_ad
    return (tensor.requires_grad and torch.is_grad_enabled()) or (
        (forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active())
        and (tensor.is_floating_point() or tensor.is_complex())
    )


def _update(layout: Layout, job: _plans.Job, src: Tensor, out: Tensor) -> Tensor:
    """Runs a plan that writes to `out`; to a copy, if `out` has no folded view."""
    elements, totals = layout.fold_elements(src), layout.fold_totals(out)
    if not layout.is_folded() or out.is_contiguous():
        layout.run(job, totals, elements)
        return out
    updated = layout.run(job, totals.clone(memory_format=torch.contiguous_format), elements)
    return out.copy_(layout.unfold_totals(updated))


def add(layout: Layout, src: Tensor, out: Tensor | None = None) -> Tensor:
    if out is not None:
        return _update(layout, _plans.ADD_TO, src, out)
    return _as_dtype_of(src, layout.reduce(_plans.SUM, src))


def multiply(layout: Layout, src: Tensor, out: Tensor | None = None) -> Tensor:
    if out is None:
        out = src.new_ones(layout.totals_shape())
    return _update(layout, _plans.MULTIPLY_INTO, src, out)


def mean(layout: Layout, src: Tensor, out: Tensor | None = None, *, rounding: str) -> Tensor:
    """`rounding` is "floor" or "trunc", for integers. The old value in `out` joins the sum only."""
    inexact = src.is_floating_point() or src.is_complex()
    if inexact and out is None:
        return layout.reduce(_plans.MEAN, src)
    counts = layout.counts().clamp_min_(1)
    if inexact:
        return add(layout, src, out).div_(counts)
    sums = layout.reduce(_plans.SUM, src)
    means = torch.div(sums if out is None else sums + out, counts, rounding_mode=rounding)
    return _as_dtype_of(src, means) if out is None else out.copy_(means)


def _pick(layout: Layout, src: Tensor, arg: Tensor) -> Tensor:
    dim = layout.dim
    stacks, width = math.prod(src.shape[:dim]), math.prod(src.shape[dim + 1 :])
    elements = src.reshape(stacks, src.shape[dim], width)
    picked: Tensor = _plans.PICK(elements, stacks, arg.view(stacks, layout.size, width), width)
    return picked.view(arg.shape)


def extreme_and_arg(
    layout: Layout, best: str, src: Tensor, out: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Each group's "min" or "max", and the position of the first element that has it."""
    job = _plans.EXTREME[best, src.is_floating_point(), True]
    values, arg = layout.run(job, layout.fold_elements(src.detach()), layout.positions(src.device))
    values, arg = layout.unfold_totals(values), layout.unfold_totals(arg)
    if _may_be_differentiated(src):
        # The language shares a gradient among ties. Reading the winner again gives it all of it.
        values = _pick(layout, src, arg)
    if out is None:
        return values, arg
    none = src.shape[layout.dim]
    wins = (arg < none) & (values < out if best == "min" else values > out)
    return out.copy_(torch.where(wins, values, out)), torch.where(wins, arg, none)


def extreme(layout: Layout, best: str, src: Tensor, out: Tensor | None = None) -> Tensor:
    """The values of `extreme_and_arg`, in one pass where nothing depends on the positions."""
    if out is not None or _may_be_differentiated(src):
        return extreme_and_arg(layout, best, src, out)[0]
    return layout.reduce(_plans.EXTREME[best, src.is_floating_point(), False], src)


def gather(layout: Layout, totals: Tensor) -> Tensor:
    """Gives each element its group's entry of `totals`, or 0 if it is in no group."""
    return layout.unfold_elements(layout.run(_plans.GATHER, layout.fold_totals(totals)))
