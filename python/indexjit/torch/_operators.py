"""Registers plans as PyTorch operators, for torch.compile. Importing this module registers them.

An operator takes a plan as its key, and its arguments sorted by type into lists, with one letter
for each in `kinds`: `t`ensor, `i`nteger, `b`ool, `f`loat or `c`omplex. A bool is one of the
integers, and a complex number two of the reals.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch

from indexjit import _core
from indexjit._core import Plan
from indexjit._pickle import plan_from_key

Tensor = torch.Tensor

_plan = functools.lru_cache(256)(plan_from_key)


def _written(plan: Plan) -> tuple[int, ...]:
    return plan._lines[0] if plan._lines is not None else (0,) * plan._writes


def _unpack(
    kinds: str, tensors: Sequence[Any], integers: Sequence[Any], reals: Sequence[float]
) -> list[Any]:
    tensor, integer, real = (iter(each).__next__ for each in (tensors, integers, reals))
    take: dict[str, Callable[[], Any]] = {
        "t": tensor,
        "i": integer,
        "b": lambda: bool(integer()),
        "f": real,
        "c": lambda: complex(real(), real()),
    }
    return [take[kind]() for kind in kinds]


@torch.library.custom_op("indexjit::evaluate", mutates_args=())
def evaluate(
    key: str, kinds: str, tensors: list[Tensor], integers: list[int], reals: list[float]
) -> Tensor:
    """An expression's result, or a copy of a statement's destination with the update in it."""
    arguments = _unpack(kinds, tensors, integers, reals)
    return _core.run_traced(_plan(key), tuple(arguments))  # type: ignore[no-any-return]


@torch.library.custom_op("indexjit::evaluate_lines", mutates_args=())
def evaluate_lines(
    key: str, kinds: str, tensors: list[Tensor], integers: list[int], reals: list[float]
) -> list[Tensor]:
    """Updated copies of what a plan of several lines writes to, and then its results."""
    plan, arguments = _plan(key), _unpack(kinds, tensors, integers, reals)
    for slot in _written(plan):
        arguments[slot] = arguments[slot].clone(memory_format=torch.contiguous_format)
    return list(_core.run_traced(plan, tuple(arguments)))


@torch.library.custom_op("indexjit::update", mutates_args=("destination",))
def update(
    destination: Tensor,
    key: str,
    kinds: str,
    tensors: list[Tensor],
    integers: list[int],
    reals: list[float],
) -> None:
    """A statement in place; `tensors` are those after the destination."""
    _plan(key)(*_unpack(kinds, [destination, *tensors], integers, reals))


@torch.library.custom_op("indexjit::differentiate", mutates_args=())
def differentiate(
    upstream: Tensor,
    wanted: list[int],
    key: str,
    kinds: str,
    tensors: list[Tensor],
    integers: list[int],
    reals: list[float],
) -> list[Tensor]:
    """The gradients of `evaluate` for the arguments at the positions `wanted`."""
    return _gradients([upstream], wanted, key, _unpack(kinds, tensors, integers, reals))


@torch.library.custom_op("indexjit::differentiate_lines", mutates_args=())
def differentiate_lines(
    upstreams: list[Tensor],
    wanted: list[int],
    key: str,
    kinds: str,
    tensors: list[Tensor],
    integers: list[int],
    reals: list[float],
) -> list[Tensor]:
    """The same for `evaluate_lines`."""
    return _gradients(upstreams, wanted, key, _unpack(kinds, tensors, integers, reals))


def _gradients(
    upstreams: list[Tensor], wanted: list[int], key: str, arguments: list[Any]
) -> list[Tensor]:
    found = _core.gradients(_plan(key), tuple(arguments), wanted, upstreams)

    def own(gradient: Tensor | None, argument: Tensor) -> Tensor:
        """An operator's results can't share memory with its arguments."""
        if gradient is None:
            return argument.new_zeros(argument.shape)
        shared = any(gradient is upstream for upstream in upstreams)
        return gradient.clone(memory_format=torch.contiguous_format) if shared else gradient

    return [own(gradient, arguments[slot]) for gradient, slot in zip(found, wanted, strict=True)]


# What the compiler's formulas are made of. A comparison becomes a guard of the graph.
_OPERATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "add": operator.add,
    "multiply": operator.mul,
    "floor_divide": lambda a, b: 0 if b == 0 else a // b,
    "min": torch.sym_min,
    "max": torch.sym_max,
    "less": lambda a, b: 1 if a < b else 0,
    "equal": lambda a, b: 1 if a == b else 0,
}


def _types(arguments: list[Any], symbolic: bool = True) -> tuple[Any, ...]:
    """The arguments as the extension takes them while they have no elements."""

    def type_of(each: Any) -> Any:
        if isinstance(each, Tensor):
            return each.dtype, [size if symbolic else int(size) for size in each.shape]
        if isinstance(each, torch.SymInt):
            return (None, each) if symbolic else int(each)
        return each

    return tuple(map(type_of, arguments))


@evaluate_lines.register_fake
def _empty_results(
    key: str, kinds: str, tensors: list[Tensor], integers: list[int], reals: list[float]
) -> list[Tensor]:
    plan, arguments = _plan(key), _unpack(kinds, tensors, integers, reals)
    found = _core.infer_results(plan, _types(arguments), _OPERATIONS)
    # Symbolic extents never broadcast, so plain numbers settle whether this is an error.
    found = found or _core.infer_results(plan, _types(arguments, symbolic=False), _OPERATIONS)
    assert found is not None
    if any(origin < 0 or kinds[origin] != "t" for _, _, origin in found):
        raise TypeError("in torch.compile each result of a plan must come from a tensor")
    return [arguments[origin].new_empty(shape, dtype=dtype) for dtype, shape, origin in found]


@evaluate.register_fake
def _(key: str, kinds: str, tensors: list[Tensor], integers: list[int], reals: list[float]) -> Any:
    if _plan(key)._writes:
        return tensors[0].new_empty(tensors[0].shape)
    return _empty_results(key, kinds, tensors, integers, reals)[0]


@differentiate.register_fake
@differentiate_lines.register_fake
def _(
    upstream: Any,
    wanted: list[int],
    key: str,
    kinds: str,
    tensors: list[Tensor],
    integers: list[int],
    reals: list[float],
) -> Any:
    arguments = _unpack(kinds, tensors, integers, reals)
    return [arguments[slot].new_empty(arguments[slot].shape) for slot in wanted]


def _save(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    key, kinds, tensors, integers, reals = inputs
    ctx.slots = [slot for slot, kind in enumerate(kinds) if kind == "t"]
    ctx.wanted = [s for s, tensor in zip(ctx.slots, tensors, strict=True) if tensor.requires_grad]
    ctx.arguments = key, kinds, integers, reals
    plan, arguments = _plan(key), _unpack(kinds, tensors, integers, reals)
    read = _core.saved_arguments(plan, _types(arguments), ctx.wanted)
    # Of the others only the type matters, so each gives way to one element of memory.
    saved = [
        tensor if slot in read else tensor.new_empty(()).expand(tensor.shape)
        for slot, tensor in zip(ctx.slots, tensors, strict=True)
    ]
    for at, slot in enumerate(ctx.slots):
        if slot in _written(plan) and slot in read:
            saved[at] = tensors[at].clone()  # The result is about to be copied over it.
    ctx.save_for_backward(*saved)


def _backward(ctx: Any, upstream: Tensor | list[Tensor]) -> Any:
    key, kinds, integers, reals = ctx.arguments
    operation = differentiate if isinstance(upstream, Tensor) else differentiate_lines
    found = operation(upstream, ctx.wanted, key, kinds, list(ctx.saved_tensors), integers, reals)
    by_slot = dict(zip(ctx.wanted, found, strict=True))
    # PyTorch wants the arguments' structure back, in which only an empty list is no leaf.
    scalars: list[Any] = [None if each else [] for each in (integers, reals)]
    return None, None, [by_slot.get(slot) for slot in ctx.slots], *scalars


evaluate.register_autograd(_backward, setup_context=_save)
evaluate_lines.register_autograd(_backward, setup_context=_save)


def trace_call(plan: Plan, args: tuple[Any, ...], named: dict[str, Any]) -> Any:
    """Calls a plan through the operators. Dynamo traces this, so it keeps to simple Python."""
    names = plan.parameters
    if len(args) > len(names) or sorted(named) != sorted(names[len(args) :]):
        raise TypeError(f"in torch.compile this plan takes exactly the arguments {names}")
    kinds = ""
    tensors, integers, reals = [], [], []
    for name, value in zip(names, [*args, *(named[n] for n in names[len(args) :])], strict=True):
        if isinstance(value, Tensor):
            kinds += "t"
            tensors.append(value)
        elif isinstance(value, bool):
            kinds += "b"
            integers.append(int(value))
        elif isinstance(value, int):
            kinds += "i"
            integers.append(value)
        elif isinstance(value, float):
            kinds += "f"
            reals.append(value)
        elif isinstance(value, complex):
            kinds += "c"
            reals += [value.real, value.imag]
        else:
            raise TypeError(f"in torch.compile a plan takes tensors and numbers, unlike '{name}'")
    for slot in _written(plan):
        if kinds[slot] != "t":
            raise TypeError("the destination must be an array")
    if plan._lines is not None:
        results = torch.ops.indexjit.evaluate_lines(plan._key, kinds, tensors, integers, reals)
        results, (written, expressions) = list(results), plan._lines
        for at, slot in enumerate(() if plan._copies else written):
            results[at] = tensors[kinds[:slot].count("t")].copy_(results[at])
        returned = results[-expressions:]
        return returned[0] if len(returned) == 1 else tuple(returned)
    if not plan._writes or plan._copies:
        return torch.ops.indexjit.evaluate(plan._key, kinds, tensors, integers, reals)
    if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors):
        # An operator that writes to its argument can't have a gradient.
        return tensors[0].copy_(
            torch.ops.indexjit.evaluate(plan._key, kinds, tensors, integers, reals)
        )
    torch.ops.indexjit.update(tensors[0], plan._key, kinds, tensors[1:], integers, reals)
    return tensors[0]
