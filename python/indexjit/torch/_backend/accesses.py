"""Describes each of ATen's indexing operators as one read or write through a key."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.fx import Node

from indexjit.torch._backend.nodes import (
    Shape,
    aten,
    fake,
    has_typed_inputs,
    is_tensor,
    named_arguments,
)


@dataclass(frozen=True)
class Index:
    """A tensor of positions. Its first axis is the axis `start` of the access's shape."""

    node: Node
    start: int


@dataclass(frozen=True)
class Access:
    """For each point `p` of `shape`, the element `array[key[0](p), key[1](p), ...]`.

    An integer in the key is an axis of `shape`, and stands for the coordinate along it.
    """

    array: Node
    key: tuple[int | Index, ...]
    shape: Shape
    wraps: bool  # Whether a negative index counts from the end, or is an error.
    # The rest is for writes.
    combine: str | None = None  # "set", "sum", "mean", "prod", "amin" or "amax"
    value: Any = None  # A node or a number. Its last axes line up with those of `shape`.
    include_self: bool = True

    @property
    def indices(self) -> list[Node]:
        return [each.node for each in self.key if isinstance(each, Index)]

    @property
    def operands(self) -> list[Node]:
        """What it reads once for each point."""
        return self.indices + ([self.value] if is_tensor(self.value) else [])


# Inductor turns these into `index` and `index_put`, which take negative indices as they don't.
_WITHOUT_NEGATIVES = (aten.index_select, aten.index_add, aten.index_copy, aten.index_reduce)

_SCATTERS = (
    aten.scatter.src,
    aten.scatter.value,
    aten.scatter.reduce,
    aten.scatter.value_reduce,
    aten.scatter_add.default,
    aten.scatter_reduce.two,
)
_PUTS = (aten.index_put.default, aten._unsafe_index_put.default)
_ROW_WRITES = (aten.index_add.default, aten.index_reduce.default)
_READS = (aten.index.Tensor, aten.embedding.default, aten.gather.default)

OPERATORS = frozenset((*_READS, *_SCATTERS, *_PUTS, *_ROW_WRITES))


def origin(node: Node) -> Any:
    """The operator that the program called, of whose decomposition this node is a part."""
    return getattr(node.meta.get("original_aten", node.target), "overloadpacket", None)


def describe(node: Node) -> Access | None:
    """None if the node isn't an access, or is one through a mask or to a 0-d tensor."""
    if node.target not in OPERATORS or not is_tensor(node) or not has_typed_inputs(node):
        return None
    named = named_arguments(node)
    array: Any = named.get("input", named.get("weight"))
    given: Any = named.get("indices", named.get("index"))
    indices = list(given) if isinstance(given, list | tuple) else [given]
    dtypes = {fake(each).dtype for each in indices if each is not None}
    if fake(array).ndim == 0 or not dtypes or not dtypes <= {torch.int32, torch.int64}:
        return None
    axis = named.get("dim", 0) % fake(array).ndim

    if node.target is aten.gather.default:
        return _along_axis(array, axis, given)
    if node.target is aten.embedding.default:
        return _subscripted(array, indices, wraps=False)
    wraps = origin(node) not in _WITHOUT_NEGATIVES
    if node.target is aten.index.Tensor:
        return _subscripted(array, indices, wraps=wraps)
    if node.target in _PUTS:
        combine = "sum" if named["accumulate"] else "set"
        access = _subscripted(array, indices, wraps=wraps)
        return replace(access, combine=combine, value=named["values"])

    found: Access | None
    if node.target in _ROW_WRITES:
        if named.get("alpha", 1) != 1 or fake(given).ndim != 1:
            return None
        found, value = _subscripted(array, [None] * axis + indices, wraps=False), named["source"]
    else:
        found, value = _along_axis(array, axis, given), named.get("src", named.get("value"))
    adds = node.target in (aten.scatter_add.default, aten.index_add.default)
    combine = named.get("reduce", "sum" if adds else "set")
    return found and replace(
        found,
        combine={"add": "sum", "multiply": "prod", "max": "amax", "min": "amin"}.get(
            combine, combine
        ),
        value=value,
        include_self=named.get("include_self", True),
    )


def _along_axis(array: Node, axis: int, index: Node) -> Access | None:
    rank = fake(array).ndim
    if fake(index).ndim != rank:
        return None
    key = tuple(Index(index, 0) if each == axis else each for each in range(rank))
    return Access(array=array, key=key, shape=fake(index).shape, wraps=False)


def _subscripted(array: Node, indices: list[Node | None], *, wraps: bool) -> Access:
    """The indices broadcast together. Their axes stay in place if they are neighbours."""
    extents = fake(array).shape
    given = {axis: each for axis, each in enumerate(indices) if each is not None}
    block = torch.broadcast_shapes(*(fake(each).shape for each in given.values()))
    start = min(given) if max(given) - min(given) + 1 == len(given) else 0
    others = [axis for axis in range(len(extents)) if axis not in given]
    shape = [extents[axis] for axis in others]
    shape[start:start] = block

    def item(axis: int) -> int | Index:
        if axis in given:
            return Index(given[axis], start + len(block) - fake(given[axis]).ndim)
        place = others.index(axis)
        return place if place < start else place + len(block)

    return Access(array=array, key=tuple(map(item, range(len(extents)))), shape=shape, wraps=wraps)
