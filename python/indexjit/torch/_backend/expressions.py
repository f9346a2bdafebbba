"""Writes the nodes of a region as terms, and its accesses as subscripts."""

from collections.abc import Collection, Mapping

import torch
from torch.fx import Node

from indexjit.torch._backend import elementwise
from indexjit.torch._backend.accesses import Access, Index
from indexjit.torch._backend.nodes import Extent, Shape, fake, is_fixed, long_axes, same
from indexjit.torch._backend.text import Draft, Term, constant, subscript


class Translator:
    def __init__(
        self, draft: Draft, members: Collection[Node], accesses: Mapping[Node, Access]
    ) -> None:
        self.draft = draft
        self._members = members
        self._accesses = accesses
        self._terms: dict[Node, Term] = {}

    def term(self, node: Node) -> Term:
        if node not in self._terms:
            self._terms[node] = self._translate(node)
        return self._terms[node]

    def _translate(self, node: Node) -> Term:
        if node not in self._members:
            return self.draft.tensor(node)
        if (value := elementwise.constant_value(node)) is not None:
            return constant(value, fake(node).dtype)
        if node in self._accesses:
            return self._read(self._accesses[node])
        if elementwise.is_view(node):
            return elementwise.viewed(node, self.term(node.all_input_nodes[0]))
        return elementwise.spell(node, self.term, self.draft)

    def _read(self, access: Access) -> Term:
        array = fake(access.array)
        inner = self.term(access.array) if access.array in self._accesses else None
        if inner and access.array in self._members and inner.axes == long_axes(array.shape):
            text = inner.exactly_over(range(array.ndim))
        else:
            text = self.draft.parameter(access.array)
        items, axes = self.key(access)
        return Term(self.draft.define(subscript(text, items)), axes, array.dtype)

    def key(self, access: Access) -> tuple[list[str], tuple[int, ...]]:
        """The items of the access's subscript, and the axes of its shape that they produce."""
        extents = fake(access.array).shape
        indices = {
            at: self._index(item, extents[at], access.wraps)
            for at, item in enumerate(access.key)
            if isinstance(item, Index)
        }
        coordinates = {
            at: item
            for at, item in enumerate(access.key)
            if isinstance(item, int) and not same(access.shape[item], 1)
        }
        # A coordinate is a slice, unless an index varies along it too, its end is a symbol, or the
        # axes of the subscript would then come in another order.
        block = {axis for term in indices.values() for axis in term.axes}
        for at, axis in coordinates.items():
            if not is_fixed(access.shape[axis]) and not same(access.shape[axis], extents[at]):
                block.add(axis)
        slices = {at: axis for at, axis in coordinates.items() if axis not in block}
        axes = tuple(sorted(block | set(slices.values())))
        arrays = [at for at in sorted({*indices, *coordinates}) if at not in slices]
        before = [axis for at, axis in slices.items() if at < arrays[0]]
        after = [axis for at, axis in slices.items() if at > arrays[-1]]
        if block and (*before, *sorted(block), *after) != axes:
            block, slices = set(axes), {}

        def item(at: int) -> str:
            if at in indices:
                term = indices[at]
                # A 0-d index would be applied first, and leave the others as neighbours.
                return term.exactly_over(sorted(block)) if term.axes else term.text
            if at not in coordinates:
                return "0"
            extent = access.shape[coordinates[at]]
            if at in slices:
                return ":" if same(extent, extents[at]) else f":{extent}"
            counter = Term(self.draft.arange(extent), (coordinates[at],), torch.int64)
            return counter.over(sorted(block))

        return [item(at) for at in range(len(extents))], axes

    def _index(self, index: Index, extent: Extent, wraps: bool) -> Term:
        term = self.term(index.node).shifted(index.start)
        if self.draft.wraps or not wraps:
            return term
        # The plan has an access that refuses negative indices, so this one wraps its own.
        i = term.cast(torch.int64).text
        n = self.draft.integer(self.draft.inserter.extent(extent)).text
        text = f"where(({i} < 0) & ({i} >= -{n}), {i} + {n}, {i})"
        return Term(self.draft.define(text), term.axes, torch.int64)

    def within(self, node: Node, shape: Shape) -> Term:
        """The node's term, with its last axes those of `shape`, and cut to those extents."""
        shift = len(shape) - fake(node).ndim
        term = self.term(node).shifted(shift)
        text, axes = term.text, list(term.axes)
        for axis in term.axes:
            extent, before = shape[axis], [":"] * axes.index(axis)
            if same(extent, 1):
                text = subscript(text, [*before, "0"])
                axes.remove(axis)
            elif not same(extent, fake(node).shape[axis - shift]):
                start = f":{extent}" if is_fixed(extent) else self.draft.arange(extent)
                text = subscript(text, [*before, start])
        return Term(text, tuple(axes), term.dtype)
