"""Reads the types of an ATen graph's nodes, and adds nodes that have theirs."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.fx import Node, map_arg
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.fx.operator_schemas import normalize_function

from indexjit._core import Plan

aten = torch.ops.aten
IOTA = torch.ops.prims.iota.default

Extent = int | torch.SymInt
Shape = Sequence[Extent]

# What a symbol that depends on data, such as the count of a mask, is taken to be in estimates.
_UNKNOWN_EXTENT = 8192
# A new node inherits these, which place it in a pass and under activation checkpointing.
_INHERITED = ("partitioner_tag", "recompute", "ac_graph_id", "stack_trace", "seq_nr", "custom")


class Refusal(Exception):
    """Why a node stays with Inductor. The message goes to the log."""


def fake(node: Node) -> torch.Tensor:
    """The node's tensor, which has a type but no elements."""
    return node.meta["val"]  # type: ignore[no-any-return]


def is_tensor(argument: object) -> bool:
    return isinstance(argument, Node) and isinstance(argument.meta.get("val"), torch.Tensor)


def has_typed_inputs(node: Node) -> bool:
    """A pass of the user's may have added nodes without types."""
    return all("val" in each.meta for each in node.all_input_nodes)


def is_backward(node: Node) -> bool:
    return node.meta.get("partitioner_tag") in ("is_backward", "must_be_in_backward")


def named_arguments(node: Node) -> dict[str, Any]:
    """The arguments by the names in the operator's schema, with defaults; `self` is `input`."""
    found = normalize_function(
        node.target,  # type: ignore[arg-type]
        node.args,
        node.kwargs,
        normalize_to_only_use_kwargs=True,
    )
    assert found is not None
    return found.kwargs


def is_fixed(extent: Extent) -> bool:
    return isinstance(extent, int) or bool(extent.node.expr.is_number)


def same(a: Extent, b: Extent) -> bool:
    """Whether two extents are equal in every call. It adds no guard."""
    return statically_known_true(a == b)


def same_shape(a: Shape, b: Shape) -> bool:
    return len(a) == len(b) and all(map(same, a, b))


def long_axes(shape: Shape) -> tuple[int, ...]:
    """The axes whose extent isn't 1."""
    return tuple(axis for axis, extent in enumerate(shape) if not same(extent, 1))


def elements(shape: Shape) -> int:
    """The number of elements in the call that is being compiled. It is only for estimates."""

    def estimate(extent: Extent) -> int:
        if isinstance(extent, int):
            return extent
        hint = extent.node.hint
        return _UNKNOWN_EXTENT if hint is None else int(hint)

    return math.prod(map(estimate, shape))


class Inserter:
    """Adds nodes in front of the one that they will replace."""

    def __init__(self, anchor: Node) -> None:
        self.anchor = anchor

    def call(self, target: Callable[..., Any], *args: Any, **kwargs: Any) -> Node:
        fakes, named = map_arg((args, kwargs), lambda node: node.meta["val"])
        anchored = self.anchor.meta["val"]
        with (anchored if is_tensor(self.anchor) else anchored[0]).fake_mode:
            value = target(*fakes, **named)
        with self.anchor.graph.inserting_before(self.anchor):
            node = self.anchor.graph.call_function(target, args, kwargs)
        node.meta.update({k: v for k, v in self.anchor.meta.items() if k in _INHERITED}, val=value)
        return node

    def extent(self, extent: Extent) -> int | Node:
        """An extent as an argument. A symbolic one comes from the first node that knows it."""
        if is_fixed(extent):
            return int(extent)
        assert isinstance(extent, torch.SymInt)

        def matches(other: object) -> bool:
            return isinstance(other, torch.SymInt) and other.node.expr == extent.node.expr

        for node in self.anchor.graph.nodes:
            if node is self.anchor:
                break
            if node.op == "placeholder" and node.name.startswith("tangents"):
                continue  # The forward pass can't read these.
            if matches(node.meta.get("val")):
                return node  # type: ignore[no-any-return]
            for axis, each in enumerate(fake(node).shape if is_tensor(node) else ()):
                if matches(each):
                    return self.call(aten.sym_size.int, node, axis)
        raise Refusal(f"no earlier node has the extent {extent}")

    def scalar(self, value: float | Node, dtype: torch.dtype) -> Node:
        return self.call(aten.scalar_tensor.default, value, dtype=dtype, device=torch.device("cpu"))

    def expand(self, node: Node, shape: Shape) -> Node:
        return self.call(aten.expand.default, node, [self.extent(each) for each in shape])

    def filled(self, value: float, dtype: torch.dtype, shape: Shape) -> Node:
        """One element of memory that stands for a whole tensor."""
        return self.expand(self.scalar(value, dtype), shape)

    def with_strides(self, node: Node, like: torch.Tensor) -> Node:
        """Later nodes were traced for the strides of `like`, and some depend on them."""
        if all(same(fake(node).stride(a), like.stride(a)) for a in long_axes(like.shape)):
            return node
        order = sorted(range(like.ndim), key=lambda axis: -elements([like.stride()[axis]]))
        ordered = self.call(aten.permute.default, node, order)
        ordered = self.call(aten.clone.default, ordered, memory_format=torch.contiguous_format)
        return self.call(aten.permute.default, ordered, [*map(order.index, range(like.ndim))])

    def run(self, plan: Plan, tensors: list[Node]) -> list[Node]:
        """Updated copies of what the plan writes to, and then its results."""
        arguments: tuple[Any, ...] = plan._key, "t" * len(tensors), tensors, [], []
        results = self.call(torch.ops.indexjit.run.default, *arguments)
        return [self.call(operator.getitem, results, at) for at in range(len(results.meta["val"]))]
