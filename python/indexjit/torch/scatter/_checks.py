"""Checks a call's arguments, and words what is wrong with them."""

import operator
from collections.abc import Sequence

import torch
from torch import Tensor

_NARROW_INTEGERS = (torch.uint8, torch.int8, torch.int16)


def require_tensor(value: object, name: str) -> None:
    if not isinstance(value, Tensor):
        raise TypeError(f"`{name}` must be a tensor, but got {type(value).__name__}")


def require_floats(src: Tensor, function: str) -> None:
    require_tensor(src, "src")
    if not src.is_floating_point():
        raise ValueError(f"{function} needs floating-point numbers, but `src` has {src.dtype}")


def integers(index: Tensor, name: str) -> Tensor:
    """`index` as int32 or int64. A plan would take uint8 for a mask."""
    require_tensor(index, name)
    dtype = index.dtype
    if dtype is torch.int64 or dtype is torch.int32:
        return index
    if dtype in _NARROW_INTEGERS:
        return index.long()
    raise TypeError(f"`{name}` must hold integers, but has {dtype}")


def axis(dim: int, rank: int) -> int:
    """`dim` counted from the front."""
    if not -rank <= dim < rank:
        raise IndexError(f"dim {dim} is out of range for `src`, which has {rank} dimensions")
    return dim + rank if dim < 0 else dim


def last_axis(index: Tensor, name: str, src: Tensor) -> int:
    """The dimension that the segment and gather functions work along."""
    require_tensor(src, "src")
    require_tensor(index, name)
    if not 1 <= index.dim() <= src.dim():
        raise ValueError(
            f"`{name}` has {index.dim()} dimensions, but needs at least 1, and at most the "
            f"{src.dim()} of `src`"
        )
    return index.dim() - 1


def with_extent(shape: Sequence[int], dim: int, extent: int) -> tuple[int, ...]:
    return (*shape[:dim], extent, *shape[dim + 1 :])


def broadcasts(shape: Sequence[int], target: Sequence[int]) -> bool:
    if len(shape) != len(target):
        return False
    return all(own == 1 or own == other for own, other in zip(shape, target, strict=True))


def given_size(dim_size: int) -> int:
    """`dim_size` as an integer. Callers often pass a tensor, such as `index.max() + 1`."""
    size = dim_size if isinstance(dim_size, int | torch.SymInt) else operator.index(dim_size)
    if size < 0:
        raise ValueError(f"`dim_size` can't be negative, but is {size}")
    return size


def size_of_out(out: Tensor, src: Tensor, dim: int, expected: int | None = None) -> int:
    """The extent of `out` along `dim`. In every other way `out` must be like `src`."""
    require_tensor(out, "out")
    if out.dtype != src.dtype:
        raise TypeError(f"`out` has {out.dtype}, but `src` has {src.dtype}")
    if out.dim() != src.dim() or out.shape != with_extent(src.shape, dim, out.shape[dim]):
        raise ValueError(
            f"`out` has shape {tuple(out.shape)} and `src` has {tuple(src.shape)}, but they may "
            f"differ only in dim {dim}"
        )
    if expected is not None and out.shape[dim] != expected:
        raise ValueError(f"`out` has size {out.shape[dim]} in dim {dim}, but needs {expected}")
    return out.shape[dim]


def first_outside(tensor: Tensor, name: str, bound: int) -> str | None:
    """The first entry below 0 or from `bound` up, as in "7 (at position 2 of `index`)"."""
    outside = ((tensor < 0) | (tensor >= bound)).nonzero()
    if len(outside) == 0:
        return None
    position = tuple(outside[0].tolist())
    where = position[0] if len(position) == 1 else position
    return f"{int(tensor[position])} (at position {where} of `{name}`)"


def unknown_reduction(reduce: object, known: str) -> ValueError:
    return ValueError(f"`reduce` must be one of {known}, but got {reduce!r}")
