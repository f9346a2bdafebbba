"""Differentiates a statement by deriving further statements from its tape.

The gradient of a chain is a `grad` through the same links, and the upstream stays a lazy expression
on its way there, so `out[dst] += w[:, None] * h[src]` gives `h` one fused kernel too. The derived
statements are differentiable like any other, which gives every higher order.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from indexjit import _tape
from indexjit._tape import Expression, Op, Shape, Statement, Token, Type, Verb, arithmetic


class Uses(NamedTuple):
    """Sets of operands, by their slots."""

    differentiated: frozenset[int]  # those that get a gradient
    read: frozenset[int]  # those whose elements the backward pass reads


def separate_target(statement: Statement, count: int) -> Statement:
    """Makes the later uses of a write's array, operand 0, uses of a new operand `count`."""
    first, *rest = statement.tokens
    moved = (token._replace(value=count) if token == first else token for token in rest)
    return statement._replace(tokens=(first, *moved))


@functools.lru_cache(256)
def find_uses(tokens: Expression, verb: int, wanted: frozenset[int]) -> Uses:
    """`wanted` are the operands that require a gradient. Raises if one of them can't have it."""
    read: set[int] = set()
    stack: list[tuple[set[int], set[int]]] = []  # each expression's wanted values, and all operands
    for token in tokens:
        inputs = [stack.pop() for _ in range(token.inputs)][::-1]
        every = _tape.slots((token,)).union(*(used for _, used in inputs))
        values = set(every & wanted) if not inputs else inputs[0][0]
        if token.type == Type.AT and len(inputs) == 2 and inputs[1][0]:
            raise RuntimeError("fill_value has no gradient: detach() it")
        if token.type == Type.SUBSCRIPT:
            read.update(*(used for _, used in inputs[1:]))
        if token.type == Type.ARITHMETIC and len(inputs) == 2:
            (left, left_used), (right, right_used) = inputs
            values = left | right
            if token.detail in (Op.MULTIPLY, Op.DIVIDE):
                read |= (right_used if left else set()) | (left_used if right else set())
            if token.detail == Op.DIVIDE and right:
                read |= right_used
        stack.append((values, every))
    # `grad` takes only its array's shape.
    values = stack[-1][0] | (set() if verb == Verb.GRAD else stack[0][0])
    if values and verb in (Verb.MULTIPLY, Verb.MIN, Verb.MAX):
        raise RuntimeError(
            f"{Verb(verb).name.lower()} has no gradient, but an operand requires one: "
            "use torch.no_grad() or detach(); get, set, add and grad are differentiable"
        )
    return Uses(frozenset(values), frozenset(read))


def stand_in(like: torch.Tensor, shape: Sequence[int]) -> torch.Tensor:
    """A tensor for an operand of which only the type matters. It has one element of memory."""
    return like.new_empty(()).expand(shape)


def _numbered(shape: Shape, like: torch.Tensor) -> torch.Tensor:
    count = math.prod(shape)
    dtype = torch.int32 if count < 2**31 else torch.int64
    return torch.arange(count, dtype=dtype, device=like.device).reshape(shape)


def is_scalar(value: object) -> bool:
    return isinstance(value, int | float | complex | np.generic)


def _rules(expression: Expression, operands: Sequence[Any]) -> int:
    """The rules for links that follow the expression; see `Lineage` in compiler/frontend/lazy.h."""
    stack: list[tuple[int, int]] = []  # a priority and rules
    dialects = _tape.NUMPY_DIALECT | _tape.TORCH_DIALECT
    for token in expression:
        inputs = [stack.pop() for _ in range(token.inputs)][::-1]
        priority, rules = inputs[0] if inputs else (-1, 0)
        if token.type == Type.OPERAND:
            value = operands[token.value]
            weak = is_scalar(value) and not isinstance(value, np.generic)
            is_tensor = isinstance(value, torch.Tensor)
            dialect = _tape.TORCH_DIALECT if is_tensor else _tape.NUMPY_DIALECT
            priority, rules = -1 if weak else 0, _tape.WRAP_NEGATIVE | dialect
        elif token.type == Type.AT and priority >= 0:
            priority = 1 if token.value & _tape.IMPLICIT else 2
            rules = token.value | (0 if token.value & dialects else rules & dialects)
        elif token.type == Type.SUBSCRIPT:
            priority = 2
        elif token.type == Type.ARITHMETIC:
            priority, rules = max(inputs, key=lambda lineage: lineage[0])
        stack.append((priority, rules))
    return stack[0][1] & ~_tape.IMPLICIT


class _Backward:
    """One backward pass. Derived expressions number their operands after the statement's own."""

    def __init__(self, statement: Statement, operands: Sequence[Any], wanted: frozenset[int]):
        self.statement = statement
        self.operands = list(operands)
        self.wanted = wanted
        self.totals: dict[int, torch.Tensor] = {}

    def add_operand(self, value: object) -> int:
        self.operands.append(value)
        return len(self.operands) - 1

    def chain_on(self, array: torch.Tensor, expression: Expression) -> Expression:
        """The expression's links on another array. What they void reads as zero."""
        base, links = _tape.split_links(expression)
        return _tape.view(self.add_operand(array), _rules(base, self.operands)) + links

    def get(self, expression: Expression) -> Any:
        return Statement(expression).run(self.operands)

    def set_copy(self, target: Expression, values: Expression) -> Any:
        return Statement(target + values, Verb.SET, copy=True).run(self.operands)

    def conjugate(self, expression: Expression) -> Expression:
        moved = {}
        for slot in _tape.slots(expression):
            value = self.operands[slot]
            if isinstance(value, torch.Tensor):
                if value.is_complex():
                    moved[slot] = self.add_operand(value.conj())
            elif np.iscomplexobj(value):
                conjugate = value.conjugate() if is_scalar(value) else np.conj(value)
                moved[slot] = self.add_operand(conjugate)
        return tuple(
            t._replace(value=moved.get(t.value, t.value)) if t.type == Type.OPERAND else t
            for t in expression
        )

    def survivors(self, target: Expression, like: torch.Tensor) -> torch.Tensor:
        """Which elements of a `set` are not overwritten by a later duplicate."""
        order = _numbered(_tape.shape_of(target, self.operands), like)
        last = self.chain_on(like.new_empty(like.shape, dtype=order.dtype), target)
        Statement(last + _tape.operand(self.add_operand(order)), Verb.SET).run(self.operands)
        return torch.eq(self.get(last), order)

    def grad(self, chain: Expression, upstream: Expression, hint: int) -> Any:
        statement = Statement(chain + upstream, Verb.GRAD, self.statement.ordered, hint)
        return statement.run(self.operands)

    def sum_to(self, shape: Shape, upstream: Expression, like: torch.Tensor) -> Expression:
        """Sums the upstream over the axes along which an input of `shape` was broadcast."""
        full = _tape.shape_of(upstream, self.operands)
        rank = max(len(full), len(shape))
        full, small = ((1,) * (rank - len(each)) + each for each in (full, shape))
        if full == small:
            return upstream
        # Broadcasting is a read with repeated indices, so its gradient is one more `grad`. Indexing
        # all the outer axes, not only the broadcast ones, keeps the loops in the upstream's order.
        outer = max(axis for axis in range(rank) if full[axis] != small[axis]) + 1
        count = math.prod(small[:outer])
        index = _numbered(small[:outer], like).expand(full[:outer])
        sums = _tape.view(self.add_operand(stand_in(like, (count, *small[outer:]))))
        chain = sums + _tape.subscript(_tape.operand(self.add_operand(index)))
        return _tape.view(self.add_operand(self.grad(chain, upstream, _tape.SORTED).reshape(shape)))

    def scatter(
        self, expression: Expression, shape: Shape, upstream: Expression, like: torch.Tensor
    ) -> Any:
        """The gradient of what the chain starts from, whose shape is `shape`."""
        chain = self.chain_on(stand_in(like, shape), expression)
        upstream = self.sum_to(_tape.shape_of(chain, self.operands), upstream, like)
        if not _tape.split_links(chain)[1]:
            return self.get(upstream).reshape(shape)
        # A write's hint is about its target, and these are the indices of its values.
        hint = self.statement.duplicates if self.statement.verb == Verb.GET else _tape.AUTO
        return self.grad(chain, upstream, hint)

    def inputs_upstreams(
        self, base: Expression, upstream: Expression
    ) -> list[tuple[Expression, Expression]]:
        """Each input of an arithmetic step, with its upstream at the full, broadcast shape."""
        op = base[-1].detail
        a, b = _tape.split(base[:-1])
        if op == Op.NEGATE:
            return [(a, arithmetic(Op.NEGATE, upstream))]
        if op in (Op.ADD, Op.SUBTRACT):
            return [
                (a, upstream),
                (b, upstream if op == Op.ADD else arithmetic(Op.NEGATE, upstream)),
            ]
        left, right = self.conjugate(a), self.conjugate(b)
        if op == Op.MULTIPLY:
            return [
                (a, arithmetic(Op.MULTIPLY, upstream, right)),
                (b, arithmetic(Op.MULTIPLY, upstream, left)),
            ]
        slope = arithmetic(Op.DIVIDE, arithmetic(Op.DIVIDE, left, right), right)
        return [
            (a, arithmetic(Op.DIVIDE, upstream, right)),
            (b, arithmetic(Op.MULTIPLY, arithmetic(Op.NEGATE, upstream), slope)),
        ]

    def propagate(self, values: Expression, upstream: Expression, like: torch.Tensor) -> None:
        pending = [(values, upstream)]
        while pending:
            expression, upstream = pending.pop()
            if self.wanted.isdisjoint(_tape.slots(expression)):
                continue
            base, links = _tape.split_links(expression)
            if base[-1].type != Type.ARITHMETIC:
                slot = base[0].value
                gradient = self.scatter(expression, self.operands[slot].shape, upstream, like)
                self.totals[slot] = (
                    self.totals[slot] + gradient if slot in self.totals else gradient
                )
                continue
            if links:
                shape = _tape.shape_of(base, self.operands)
                gradient = self.scatter(expression, shape, upstream, like)
                upstream = _tape.view(self.add_operand(gradient))
            pending += self.inputs_upstreams(base, upstream)

    def run(self, upstream: torch.Tensor) -> None:
        verb = self.statement.verb
        if verb == Verb.GET:
            whole = _tape.view(self.add_operand(upstream))
            return self.propagate(self.statement.tokens, whole, upstream)
        target, values = _tape.split(self.statement.tokens)
        gathered = self.chain_on(upstream, target)
        if 0 in self.wanted:
            zero = (Token(Type.INTEGER),)
            self.totals[0] = self.set_copy(gathered, zero) if verb == Verb.SET else upstream
        if verb == Verb.SET and self.wanted - {0}:
            kept = torch.where(self.survivors(target, upstream), self.get(gathered), 0)
            gathered = _tape.view(self.add_operand(kept))
        return self.propagate(values, gathered, upstream)


def gradients(
    statement: Statement, operands: Sequence[Any], wanted: frozenset[int], upstream: torch.Tensor
) -> dict[int, torch.Tensor]:
    """The gradient of each wanted operand. A write's array must be operand 0 and used only once."""
    dtypes = {slot: operands[slot].dtype for slot in wanted}
    # The result may be narrower than an operand, whose gradient must not be summed as narrowly.
    widest = functools.reduce(torch.promote_types, dtypes.values(), upstream.dtype)
    backward = _Backward(statement, operands, wanted)
    backward.run(upstream.to(widest))
    return {
        slot: (total if dtypes[slot].is_complex else torch.real(total)).to(dtypes[slot])
        for slot, total in backward.totals.items()
    }
