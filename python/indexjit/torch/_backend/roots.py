"""Turns the root of a region into a plan, and gives the node that takes its place."""

import math

import torch
from torch.fx import Node

from indexjit.torch._backend import elementwise
from indexjit.torch._backend.accesses import Access
from indexjit.torch._backend.expressions import Translator
from indexjit.torch._backend.nodes import Refusal, aten, fake, is_tensor, long_axes, named_arguments
from indexjit.torch._backend.regions import REDUCTIONS
from indexjit.torch._backend.text import FLOATS, Term, constant, subscript

_OPERATORS = {"set": "=", "sum": "+=", "mean": "+=", "prod": "*=", "amin": "min=", "amax": "max="}


def expression(root: Node, translator: Translator) -> Node:
    return _result(root, translator.term(root), translator)


def reduction(root: Node, translator: Translator) -> Node:
    named, result = named_arguments(root), fake(root)
    shape = fake(named["input"]).shape
    reduced = {axis % max(len(shape), 1) for axis in named.get("dim") or range(len(shape))}
    if result.dtype not in (*FLOATS, torch.int64):
        raise Refusal(f"it gives {result.dtype}")
    term = translator.term(named["input"])
    if term.dtype in FLOATS and result.dtype not in FLOATS:
        raise Refusal("it casts floats to integers")
    places = [at for at, axis in enumerate(term.axes) if axis in reduced]
    if term.axes != long_axes(shape) or not places:
        raise Refusal("it reduces a broadcast, or only axes of extent 1")
    along = places[0] if len(places) == 1 else tuple(places)
    text = f"{REDUCTIONS[root.target]}({term.cast(result.dtype).text}, axis={along})"
    return _result(root, Term(text, long_axes(result.shape), result.dtype), translator)


def _result(root: Node, term: Term, translator: Translator) -> Node:
    if term.axes != long_axes(fake(root).shape):
        raise Refusal("its result is a broadcast")
    translator.draft.lines.append(term.exactly_over(range(fake(root).ndim)))
    return translator.draft.run()[0]


def write(access: Access, translator: Translator) -> Node:
    assert access.combine is not None
    draft, inserter, array = translator.draft, translator.draft.inserter, fake(access.array)
    if array.dtype == torch.bool and access.combine != "set":
        raise Refusal("it combines booleans")
    if array.dtype not in FLOATS and access.combine == "mean":
        raise Refusal("it takes a mean of integers")
    items, axes = translator.key(access)
    if axes != long_axes(access.shape):
        raise Refusal("its index is broadcast along the axis that it indexes")

    if not access.include_self:
        start = inserter.filled(_identity(access.combine, array.dtype), array.dtype, array.shape)
    elif (fill := elementwise.constant_value(access.array)) is not None:
        start = inserter.filled(fill, array.dtype, array.shape)
    else:
        start = access.array
    value = _value(access, translator).over(axes)
    operator = _OPERATORS[access.combine]
    draft.lines.append(f"{subscript(draft.destination(start), items)} {operator} {value}")
    if access.include_self and access.combine != "mean":
        return draft.run()[0]

    # All the elements of a row get the same number of updates, so one count serves them.
    shape = [1 if item == ":" else n for item, n in zip(items, array.shape, strict=True)]
    counts = draft.destination(inserter.filled(0, torch.int64, shape))
    draft.lines.append(f"{subscript(counts, items)} += 1")
    result, count = draft.run()
    if access.combine == "mean":
        divisor = inserter.call(aten.add.Tensor, count, int(access.include_self))
        result = inserter.call(aten.div.Tensor, result, divisor)
    if access.include_self:
        return result
    return inserter.call(
        aten.where.self, inserter.call(aten.gt.Scalar, count, 0), result, access.array
    )


def _value(access: Access, translator: Translator) -> Term:
    dtype = fake(access.array).dtype
    if is_tensor(access.value) and fake(access.value).dtype == dtype:
        return translator.within(access.value, access.shape)
    if isinstance(access.value, int | float) and (dtype in FLOATS or math.isfinite(access.value)):
        return constant(access.value, dtype)
    raise Refusal("its value is neither a constant nor a tensor of the destination's dtype")


def _identity(combine: str, dtype: torch.dtype) -> float:
    if combine not in ("amin", "amax"):
        return int(combine == "prod")
    if dtype in FLOATS:
        return math.inf if combine == "amin" else -math.inf
    return torch.iinfo(dtype).max if combine == "amin" else torch.iinfo(dtype).min
