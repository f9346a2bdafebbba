"""Finds which nodes each plan evaluates.

A *root* is a node that a plan replaces: a write, a reduction, or a read with the arithmetic
that follows it. Its *region* is the root
with the nodes that the plan works out on the way. Whatever those read is an argument.

Reads, views and constants are exact, so any number of plans may repeat them, beside Inductor.
Arithmetic isn't: two compilers may round `exp` differently, while the gradient of a maximum looks
for the elements that equal it. So arithmetic is *absorbed* only if nothing but plans need it.
"""

import operator
from typing import Any

import torch
from torch.fx import Graph, Node
from torch.multiprocessing.reductions import StorageWeakRef

from indexjit.torch._backend import accesses, bags, elementwise
from indexjit.torch._backend.nodes import Extent, aten, elements, fake, is_tensor, long_axes, same
from indexjit.torch._backend.text import DTYPES

REDUCTIONS: dict[Any, str] = {
    aten.sum.default: "sum",
    aten.sum.dim_IntList: "sum",
    aten.mean.default: "mean",
    aten.mean.dim: "mean",
    aten.amin.default: "min",
    aten.amax.default: "max",
}


def has_plain_tensors(node: Node) -> bool:
    """Whether the node takes and gives only non-empty CPU tensors of real numbers."""

    def is_plain(extent: Extent) -> bool:
        """A formula such as `n // 8` that is 1 in this call may be broadcast, without showing."""
        return elements([extent]) > 1 or same(extent, 1)

    inputs = node.all_input_nodes
    if node.target in bags.OPERATORS:  # Some of the forward pass's results are empty.
        inputs = [each for each in inputs if not bags.is_bookkeeping(each)]
    tensors = [fake(each) for each in (node, *inputs) if is_tensor(each)]
    return not any(map(_has_false_strides, inputs)) and all(
        each.device.type == "cpu"
        and each.layout == torch.strided
        and each.dtype in DTYPES
        and all(map(is_plain, each.shape))
        for each in tensors
    )


def _has_false_strides(node: Node) -> bool:
    """Only a view's zero strides can be trusted.

    `slice_scatter` and its like keep a broadcast's while they are traced, but not when they run.
    """
    while getattr(node.target, "is_view", False) or (
        node.target is operator.getitem
        and getattr(node.all_input_nodes[0].target, "is_view", False)
    ):
        node = node.all_input_nodes[0]
    if node.op != "call_function" or not is_tensor(node) or fake(node).layout != torch.strided:
        return False
    return any(same(fake(node).stride(axis), 0) for axis in long_axes(fake(node).shape))


def _storage(node: Node) -> StorageWeakRef | None:
    strided = is_tensor(node) and fake(node).layout == torch.strided
    return StorageWeakRef(fake(node).untyped_storage()) if strided else None


class Regions:
    def __init__(self, graph: Graph) -> None:
        self.nodes: list[Node] = list(graph.nodes)
        self.accesses = {node: found for node in self.nodes if (found := accesses.describe(node))}
        self.roots: set[Node] = set()
        self.kept: set[Node] = set()  # Arguments, though a plan could evaluate them.
        self.absorbed: set[Node] = set()
        self._inputs = {_storage(node) for node in self.nodes if node.op == "placeholder"} - {None}
        self._mutated = {
            _storage(each)
            for node in self.nodes
            if isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable
            for each in node.all_input_nodes[: 1 if node.target is aten.copy_.default else None]
        } - {None}
        # Inductor drops such a clone after this pass, so it is as mutated as its input.
        self._mutated |= {
            _storage(node)
            for node in self.nodes
            if node.target is aten.clone.default
            and _storage(node.all_input_nodes[0]) in self._inputs
        } - {None}
        self._movable = set(filter(self._is_movable, self.nodes))
        self._gathered: set[Node] = set()  # The reads, and what plans could make of them.
        for node in filter(self.can_move, self.nodes):
            if self.is_read(node) or self.follows_a_read(node):
                self._gathered.add(node)

    def is_read(self, node: Node) -> bool:
        return node in self.accesses and self.accesses[node].combine is None

    def points(self, node: Node) -> int:
        """How many times the node's loop runs."""
        if node in self.accesses:
            return elements(self.accesses[node].shape)
        return elements(fake(node.all_input_nodes[0] if node.target in REDUCTIONS else node).shape)

    def follows_a_read(self, node: Node) -> bool:
        return not self._gathered.isdisjoint(node.all_input_nodes)

    def can_move(self, node: Node) -> bool:
        """Whether a plan may evaluate the node, later than the graph does."""
        return node in self._movable and node not in self.kept

    def _is_movable(self, node: Node) -> bool:
        if node.op != "call_function" or not is_tensor(node) or not has_plain_tensors(node):
            return False
        storages = set(map(_storage, node.all_input_nodes))
        # AOTAutograd clones an input that it will overwrite between the two passes.
        if node.target is aten.clone.default and storages & self._inputs:
            return False
        return not storages & self._mutated and (
            self._is_exact(node) or elementwise.is_elementwise(node)
        )

    def _is_exact(self, node: Node) -> bool:
        return (
            self.is_read(node)
            or elementwise.is_view(node)
            or elementwise.constant_value(node) is not None
        )

    def _operands(self, node: Node) -> list[Node]:
        """The inputs that a plan may evaluate in the node's loop."""
        access = self.accesses.get(node)
        if node.target in bags.OPERATORS:
            return []
        if access is None:
            return [each for each in node.all_input_nodes if is_tensor(each)]
        # `x[i][j]` is one read. Any other array that is indexed has to exist.
        if self.is_read(node) and self.is_read(access.array) and len(access.array.users) == 1:
            return [*access.operands, access.array]
        return [each for each in access.operands if each is not access.array]

    def absorb(self) -> None:
        """Finds the nodes that are of no use once the roots are plans."""
        self.absorbed = set()
        loop: dict[Node, int] = {}  # The most points of a plan that evaluates the node.
        for node in reversed(self.nodes):
            users = list(node.users)
            if (
                self.can_move(node)
                and users
                and all(user in loop and node in self._operands(user) for user in users)
            ):
                points = max(loop[user] for user in users)
                # What is broadcast, such as a weight for each row, is faster to work out first,
                # in whole vectors. Arithmetic on an index costs little beside its lookup.
                is_broadcast = elements(fake(node).shape) < points
                is_index = len(users) == 1 and fake(node).dtype == torch.int64
                if self._is_exact(node) or is_index or not is_broadcast:
                    self.absorbed.add(node)
                    loop[node] = max(points, self.points(node))
                    continue
            if node in self.roots and node.target not in bags.OPERATORS:
                loop[node] = self.points(node)

    def members(self, root: Node) -> list[Node]:
        """The root's region without the root, nearest first."""
        found = [root]
        for node in found:
            for each in self._operands(node):
                is_shared = self.can_move(each) and self._is_exact(each)
                if each not in found and (each in self.absorbed or is_shared):
                    found.append(each)
        return found[1:]
