"""Spells ATen's elementwise operators, constants and broadcasting views in a plan's text."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Node

from indexjit.torch._backend.nodes import (
    aten,
    fake,
    has_typed_inputs,
    is_tensor,
    long_axes,
    same_shape,
)
from indexjit.torch._backend.text import DTYPES, FLOATS, Draft, Term, dtype_name, literal

CAST = torch.ops.prims.convert_element_type.default

_NUMBERS = (*FLOATS, torch.int64)
_BOOL = (torch.bool,)


@dataclass(frozen=True)
class _Spelling:
    text: str
    dtypes: tuple[torch.dtype, ...]  # What it may compute in.


_SPELLINGS: dict[Any, _Spelling] = {
    aten.add: _Spelling("{} + {}", _NUMBERS),
    aten.sub: _Spelling("{} - {}", _NUMBERS),
    aten.mul: _Spelling("{} * {}", _NUMBERS),
    aten.div: _Spelling("{} / {}", FLOATS),
    aten.neg: _Spelling("-{}", _NUMBERS),
    aten.abs: _Spelling("abs({})", _NUMBERS),
    aten.reciprocal: _Spelling("1 / {}", FLOATS),
    aten.relu: _Spelling("maximum({}, 0)", _NUMBERS),
    aten.minimum: _Spelling("minimum({}, {})", _NUMBERS),
    aten.maximum: _Spelling("maximum({}, {})", _NUMBERS),
    aten.clamp_min: _Spelling("maximum({}, {})", _NUMBERS),
    aten.clamp_max: _Spelling("minimum({}, {})", _NUMBERS),
    aten.pow: _Spelling("{} ** {}", FLOATS),
    aten.remainder: _Spelling("{} % {}", (torch.int64,)),
    aten.sqrt: _Spelling("sqrt({})", FLOATS),
    aten.rsqrt: _Spelling("1 / sqrt({})", FLOATS),
    aten.exp: _Spelling("exp({})", FLOATS),
    aten.log: _Spelling("log({})", FLOATS),
    aten.sigmoid: _Spelling("1 / (1 + exp(-{}))", FLOATS),
    aten.bitwise_and: _Spelling("{} & {}", _BOOL),
    aten.bitwise_or: _Spelling("{} | {}", _BOOL),
    aten.bitwise_not: _Spelling("~{}", _BOOL),
    aten.logical_and: _Spelling("{} & {}", _BOOL),
    aten.logical_or: _Spelling("{} | {}", _BOOL),
    aten.logical_not: _Spelling("~{}", _BOOL),
    aten.where: _Spelling("where({}, {}, {})", DTYPES),
}
_COMPARISONS = {
    aten.eq: "==", aten.ne: "!=", aten.lt: "<", aten.le: "<=", aten.gt: ">", aten.ge: ">=",
}  # fmt: skip
_SPELLINGS |= {op: _Spelling(f"{{}} {sign} {{}}", _NUMBERS) for op, sign in _COMPARISONS.items()}
_FLOOR_DIVIDE = _Spelling("{} // {}", (torch.int64,))

# These keep every element in its place if they keep the extents other than 1.
_RESHAPES = (
    aten.view, aten._unsafe_view, aten.reshape, aten.unsqueeze, aten.squeeze, aten.alias,
    aten.clone, aten.slice, aten.select,
)  # fmt: skip


def _packet(node: Node) -> Any:
    return getattr(node.target, "overloadpacket", None)


def _is_number(argument: object) -> bool:
    if isinstance(argument, Node):
        return isinstance(argument.meta.get("val"), torch.SymInt)
    return isinstance(argument, int | float)


def constant_value(node: Node) -> float | None:
    """The number that fills the node's tensor, if one does."""
    if node.target is aten.full.default:
        value = node.args[1]
    elif node.target is aten.scalar_tensor.default:
        value = node.args[0]
    else:
        return constant_value(node.all_input_nodes[0]) if is_view(node) else None
    return value if isinstance(value, int | float) else None


def is_view(node: Node) -> bool:
    """Whether the node has its input's elements, and at most adds, drops or broadcasts axes."""
    if node.target is not aten.expand.default and _packet(node) not in _RESHAPES:
        return False
    if not is_tensor(node) or not is_tensor(node.args[0]):
        return False
    before, after = fake(node.all_input_nodes[0]), fake(node)
    extents = [[each.shape[axis] for axis in long_axes(each.shape)] for each in (before, after)]
    return before.dtype == after.dtype and (_packet(node) is aten.expand or same_shape(*extents))


def viewed(node: Node, term: Term) -> Term:
    """The term of a view, from that of its input."""
    before, after = fake(node.all_input_nodes[0]), fake(node)
    if node.target is aten.expand.default:
        return term.shifted(after.ndim - before.ndim)
    moved = dict(zip(long_axes(before.shape), long_axes(after.shape), strict=True))
    return Term(term.text, tuple(moved[axis] for axis in term.axes), term.dtype)


def _spelling(node: Node) -> _Spelling | None:
    packet, options = _packet(node), dict(node.kwargs)
    if packet in (aten.add, aten.sub) and _is_number(options.get("alpha")):
        del options["alpha"]
    second = node.args[1] if len(node.args) > 1 else None
    divides_safely = type(second) is int and second > 0
    if packet is aten.div and options == {"rounding_mode": "floor"}:
        return _FLOOR_DIVIDE if divides_safely else None
    if packet is aten.remainder and not divides_safely:
        return None
    if packet is aten.pow and not (type(second) is int and second in (2, 3)):
        return None
    found = _SPELLINGS.get(packet)
    return found if found and not options and found.text.count("{}") == len(node.args) else None


def _computed_in(node: Node) -> torch.dtype:
    """The dtype that ATen converts the operands to."""
    if _packet(node) not in _COMPARISONS:
        return fake(node).dtype
    a, b = (each.meta["val"] if isinstance(each, Node) else each for each in node.args)
    return torch.result_type(a, 0 if isinstance(b, torch.SymInt) else b)  # type: ignore[arg-type]


def is_elementwise(node: Node) -> bool:
    """Whether `spell` takes the node."""
    if node.op != "call_function" or not is_tensor(node) or not has_typed_inputs(node):
        return False
    if node.target is CAST:  # What a NaN or a huge float becomes as an integer is undefined.
        before, after = fake(node.all_input_nodes[0]).dtype, fake(node).dtype
        return after in FLOATS or (before not in FLOATS and after == torch.int64)
    spelling = _spelling(node)
    if spelling is None:
        return False
    if fake(node).dtype == torch.bool and any(map(_is_number, node.args)):
        return _packet(node) in _COMPARISONS and _computed_in(node) in _NUMBERS
    operands_fit = all(is_tensor(each) or _is_number(each) for each in node.args)
    return operands_fit and _computed_in(node) in spelling.dtypes


def spell(node: Node, term_of: Callable[[Node], Term], draft: Draft) -> Term:
    result = fake(node)
    if node.target is CAST:
        return term_of(node.all_input_nodes[0]).cast(result.dtype)
    spelling, dtype = _spelling(node), _computed_in(node)
    assert spelling is not None
    # ATen does the arithmetic of halves in float32, and rounds the result.
    widened = dtype in (torch.float16, torch.bfloat16) and _packet(node) not in _COMPARISONS
    terms = {
        each: term_of(each).shifted(result.ndim - fake(each).ndim)
        for each in node.all_input_nodes
        if is_tensor(each)
    }
    axes = tuple(sorted({axis for term in terms.values() for axis in term.axes}))

    def operand(argument: Any, is_condition: bool = False) -> str:
        if not isinstance(argument, Node):
            return literal(argument)
        if argument not in terms:
            return draft.integer(argument).cast(torch.float32 if widened else dtype).text
        term = terms[argument]
        if not is_condition:
            # A 0-d tensor is like a Python number, and isn't rounded to a half first.
            term = term if widened and fake(argument).ndim == 0 else term.cast(dtype)
            term = term.cast(torch.float32) if widened else term
        return term.over(axes)

    operands = [
        operand(each, is_condition=at == 0 and _packet(node) is aten.where)
        for at, each in enumerate(node.args)
    ]
    alpha = node.kwargs.get("alpha", 1)
    if isinstance(alpha, Node) or alpha != 1:
        operands[1] += f" * {operand(alpha)}"
    text = spelling.text.format(*operands)
    if widened:
        text = f"({text}).astype({dtype_name(dtype)})"
    return Term(draft.define(text), axes, result.dtype)
