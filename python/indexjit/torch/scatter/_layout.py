"""Brings a call, of any rank and with any broadcasting, into one of the forms of `_plans`.

| Form | Elements | Totals |
|---|---|---|
| rows, segments | (length, ...) | (size, ...) |
| stacked rows, stacked segments | (stacks, length, ...) | (stacks, size, ...) |
| cells | (stacks, length, step, width) | (stacks * size * step, width) |

In the first four, one list of groups serves the whole tensor, so a kernel moves whole rows. Cells
are for an index that varies along other dimensions too. To *fold* a tensor is to give it the shape
in this table.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from indexjit.torch.scatter import _checks
from indexjit.torch.scatter._plans import COUNT, Job


class Layout:
    """How the elements of a tensor of `shape` fall into `size` groups along `dim`."""

    __slots__ = ("arguments", "dim", "form", "index", "shape", "size", "split")

    def __init__(
        self,
        form: str,
        arguments: tuple[Any, ...],
        shape: Sequence[int],
        dim: int,
        size: int,
        index: Tensor | None = None,
        split: int = 0,
    ) -> None:
        self.form = form
        self.arguments = arguments  # Those of the form's grouping.
        self.shape = shape
        self.dim = dim
        self.size = size
        self.index = index  # As the caller gave it, for error messages.
        self.split = split  # For cells, the index is the same along this dim and all later ones.

    def run(self, job: Job, *arguments: Any) -> Any:
        try:
            return job[self.form](*self.arguments, *arguments)
        except IndexError:
            # The plan's own message counts the axes of its form, not the caller's.
            bad = self.index is not None and _checks.first_outside(self.index, "index", self.size)
            if not bad:
                raise
            raise IndexError(
                f"index {bad} is out of bounds for dim {self.dim} with size {self.size}"
            ) from None

    def totals_shape(self) -> tuple[int, ...]:
        return _checks.with_extent(self.shape, self.dim, self.size)

    def fold_elements(self, elements: Tensor) -> Tensor:
        if self.form != "cells":
            return elements if self.dim < 2 else elements.flatten(0, self.dim - 1)
        return elements.reshape(_cell_extents(self.shape, self.dim, self.split))

    def fold_totals(self, totals: Tensor) -> Tensor:
        if self.form != "cells":
            return self.fold_elements(totals)
        stacks, _, step, width = _cell_extents(self.shape, self.dim, self.split)
        return totals.reshape(stacks * self.size * step, width)

    def unfold_elements(self, elements: Tensor) -> Tensor:
        return elements.view(self.shape) if self.is_folded() else elements

    def unfold_totals(self, totals: Tensor) -> Tensor:
        return totals.view(self.totals_shape()) if self.is_folded() else totals

    def is_folded(self) -> bool:
        return self.form == "cells" or self.dim >= 2

    def reduce(self, job: Job, src: Tensor) -> Tensor:
        return self.unfold_totals(self.run(job, self.fold_elements(src)))

    def counts(self) -> Tensor:
        """How many elements each group has, in a shape that broadcasts to the totals."""
        counts: Tensor = self.run(COUNT)
        if self.form != "cells":
            return counts.view(self.size, *[1] * (len(self.shape) - self.dim - 1))
        ones = [1] * (len(self.shape) - self.split)
        return counts.view(*self.totals_shape()[: self.split], *ones)

    def positions(self, device: torch.device) -> Tensor:
        """The numbers from 0 to the length along `dim`, shaped to lie along the folded elements."""
        length = self.shape[self.dim]
        later = 2 if self.form == "cells" else len(self.shape) - self.dim - 1
        # A vector holds twice as many of the narrow ones.
        dtype = torch.int32 if length < 2**31 - 1 else torch.int64
        return torch.arange(length + 1, dtype=dtype, device=device).view(length + 1, *[1] * later)


def _cell_extents(shape: Sequence[int], dim: int, split: int) -> tuple[int, int, int, int]:
    stacks, step = math.prod(shape[:dim]), math.prod(shape[dim + 1 : split])
    return stacks, shape[dim], step, math.prod(shape[split:])


def aligned(index: Tensor, shape: Sequence[int], dim: int) -> Tensor:
    """`index` with the rank of `shape`. One dimension lies along `dim`; several start at dim 0."""
    before = dim if index.dim() == 1 else 0
    extents = (*[1] * before, *index.shape, *[1] * (len(shape) - before - index.dim()))
    if not _checks.broadcasts(extents, shape):
        raise ValueError(
            f"`index` has shape {tuple(index.shape)}, which along dim {dim} stands for {extents}, "
            f"and that doesn't broadcast to {tuple(shape)}"
        )
    return index.view(extents)


def varying_dims(tensor: Tensor) -> list[int]:
    """The dimensions along which `tensor` is not just repeated."""
    shape = tensor.shape
    return [d for d, stride in enumerate(tensor.stride()) if stride != 0 and shape[d] > 1]


def _first_of_repeats(labels: Tensor, split: int) -> Tensor:
    """Drops the dimensions from `split` on, along which `labels` must not vary."""
    for _ in range(split, labels.dim()):
        labels = labels.select(-1, 0)
    return labels


def _needed_size(index: Tensor) -> int:
    return max(int(index.max()) + 1, 0) if index.numel() > 0 else 0


def of_labels(index: Tensor, shape: Sequence[int], dim: int, size: int | None) -> Layout:
    """The layout of elements of `shape`. Without a `size`, the largest label decides it."""
    labels = _checks.integers(index, "index")
    if labels.dim() != 1 or labels.shape[0] != shape[dim] or 0 in shape:
        if labels.shape != shape:
            labels = aligned(labels, shape, dim).expand(shape)
        varying = [d for d in varying_dims(labels) if d != dim]
        if 0 in shape:
            return _of_cells(index, labels, dim, len(shape), size)
        if varying:
            return _of_cells(index, labels, dim, max(dim, varying[-1]) + 1, size)
        labels = _first_of_repeats(labels, dim + 1)
        labels = labels[(0,) * dim] if dim else labels
    if size is None:
        size = _needed_size(labels)
    return Layout("stacked rows" if dim else "rows", (labels, size), shape, dim, size, index)


def _of_cells(index: Tensor, labels: Tensor, dim: int, split: int, size: int | None) -> Layout:
    """Gives every total before dim `split` a group of its own, numbered in C order."""
    shape = labels.shape
    stacks, length, step, _ = _cell_extents(shape, dim, split)
    labels = _first_of_repeats(labels, split).reshape(stacks, length, step)
    if size is None:
        size = _needed_size(labels)
    arguments = (size, labels, stacks, step, stacks * size * step)
    return Layout("cells", arguments, shape, dim, size, index, split)


def of_offsets(offsets: Tensor, shape: Sequence[int], dim: int) -> Layout:
    """The layout of elements of `shape` that one list of offsets divides."""
    form = "stacked segments" if dim else "segments"
    return Layout(form, (offsets, shape[dim]), shape, dim, offsets.shape[0] - 1)


def of_scatter(
    src: Tensor, index: Tensor, dim: int, out: Tensor | None, dim_size: int | None
) -> Layout:
    """The layout for the arguments that the scatter functions share."""
    _checks.require_tensor(src, "src")
    shape = src.shape
    dim = _checks.axis(dim, len(shape))
    if out is not None:
        dim_size = _checks.size_of_out(out, src, dim)
    elif dim_size is not None:
        dim_size = _checks.given_size(dim_size)
    return of_labels(index, shape, dim, dim_size)
