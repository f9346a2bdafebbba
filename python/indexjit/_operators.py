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

from indexjit import _core, _tape
from indexjit._core import Plan
from indexjit._gradients import find_uses, gradients, separate_target, stand_in
from indexjit._pickle import plan_from_key
from indexjit._tape import Statement, Type, Verb
from indexjit._torch import check_result

Tensor = torch.Tensor
_GET = int(Verb.GET)

_plan = functools.lru_cache(256)(plan_from_key)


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


def _bind(key: str, arguments: list[Any]) -> tuple[Statement, list[Any]]:
    fields, constants = _plan(key)._statement
    return Statement.from_fields(fields), arguments + constants


def _bind_for_gradient(key: str, arguments: list[Any]) -> tuple[Statement, list[Any]]:
    statement, operands = _bind(key, arguments)
    if statement.verb == Verb.GET:
        return statement, operands
    return separate_target(statement, len(operands)), [*operands, operands[0]]


def _wanted_slots(
    statement: Statement, operands: list[Any], wanted: Sequence[int]
) -> frozenset[int]:
    """The arguments' slots, and the one for a destination's other uses."""
    again = statement.verb != Verb.GET and 0 in wanted
    return frozenset([*wanted, len(operands) - 1] if again else wanted)


@torch.library.custom_op("indexjit::evaluate", mutates_args=())
def evaluate(
    key: str, kinds: str, tensors: list[Tensor], integers: list[int], reals: list[float]
) -> Tensor:
    """An expression's result, or a copy of a statement's destination with the update in it."""
    arguments = _unpack(kinds, tensors, integers, reals)
    plan = _plan(key)
    if plan._verb != Verb.GET:
        statement, operands = _bind(key, arguments)
        return statement._replace(copy=True).run(operands)  # type: ignore[no-any-return]
    return plan(*arguments)  # type: ignore[no-any-return]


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
    statement, operands = _bind_for_gradient(key, _unpack(kinds, tensors, integers, reals))
    slots = find_uses(statement.tokens, statement.verb, _wanted_slots(statement, operands, wanted))
    with torch.no_grad():
        found = gradients(statement, operands, slots.differentiated, upstream)
    if statement.verb != Verb.GET and 0 in found:
        # An operator's results can't share memory with its arguments, as the upstream would.
        again = found.get(len(operands) - 1)
        found[0] = found[0].clone() if again is None else found[0] + again
    return [found[slot].contiguous() for slot in wanted]


def _apply(op: int, a: Any, b: Any) -> Any:
    """`Formula::Op` of compiler/ir/integer.h. A comparison becomes a guard of the graph."""
    operations: dict[int, Callable[[Any, Any], Any]] = {
        1: operator.add,
        2: operator.mul,
        3: lambda a, b: 0 if b == 0 else a // b,
        4: torch.sym_min,
        5: torch.sym_max,
        6: lambda a, b: 1 if a < b else 0,
        7: lambda a, b: 1 if a == b else 0,
    }
    return operations[op](a, b)


def _value_slots(tokens: _tape.Expression) -> set[int]:
    """The operands that are used outside all subscripts."""
    stack: list[set[int]] = []
    for token in tokens:
        inputs = [stack.pop() for _ in range(token.inputs)]
        kept = inputs[-1:] if token.type == Type.SUBSCRIPT else inputs
        stack.append(_tape.slots((token,)).union(*kept))
    return stack[0]


def _infer(tokens: _tape.Expression, operands: list[Any], extent: Callable[[Any], Any]) -> Any:
    """Folds the expression over types alone. None if two symbolic extents turn out to differ."""
    values = _value_slots(tokens)
    types = []
    for slot, each in enumerate(operands):
        if isinstance(each, Tensor):
            types.append((each.dtype, [extent(size) for size in each.shape]))
        elif isinstance(each, torch.SymInt):
            # A symbol is a typed scalar to the folder, and in a value would promote as one.
            types.append(int(each) if slot in values or extent is int else (None, each))  # type: ignore[arg-type]
        else:
            types.append(each)
    tape, order = _tape.pack(tokens, range(len(operands)))
    found = _core.infer_tape(tape, tuple(types[slot] for slot in order), _apply)
    return found and operands[order[found[2]]].new_empty(found[1], dtype=found[0])


@evaluate.register_fake
def _(key: str, kinds: str, tensors: list[Tensor], integers: list[int], reals: list[float]) -> Any:
    statement, operands = _bind(key, _unpack(kinds, tensors, integers, reals))
    if statement.verb != Verb.GET:
        return tensors[0].new_empty(tensors[0].shape)
    result = _infer(statement.tokens, operands, lambda size: size)
    # Symbolic extents never broadcast, so plain numbers settle whether this is an error.
    return _infer(statement.tokens, operands, int) if result is None else result


@differentiate.register_fake
def _(
    upstream: Tensor,
    wanted: list[int],
    key: str,
    kinds: str,
    tensors: list[Tensor],
    integers: list[int],
    reals: list[float],
) -> Any:
    arguments = _unpack(kinds, tensors, integers, reals)
    return [arguments[slot].new_empty(arguments[slot].shape) for slot in wanted]


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    key, kinds, tensors, integers, reals = inputs
    check_result(output)
    ctx.slots = [slot for slot, kind in enumerate(kinds) if kind == "t"]
    ctx.wanted = [s for s, tensor in zip(ctx.slots, tensors, strict=True) if tensor.requires_grad]
    ctx.arguments = key, kinds, integers, reals
    statement, operands = _bind_for_gradient(key, _unpack(kinds, tensors, integers, reals))
    wanted = _wanted_slots(statement, operands, ctx.wanted)
    read = find_uses(statement.tokens, statement.verb, wanted).read
    saved = [
        tensor if slot in read else stand_in(tensor, tensor.shape)
        for slot, tensor in zip(ctx.slots, tensors, strict=True)
    ]
    if statement.verb != Verb.GET and len(operands) - 1 in read:
        saved[0] = tensors[0].clone()  # The result is about to be copied over it.
    ctx.save_for_backward(*saved)


def _backward(ctx: Any, upstream: Tensor) -> Any:
    key, kinds, integers, reals = ctx.arguments
    found = differentiate(
        upstream, ctx.wanted, key, kinds, list(ctx.saved_tensors), integers, reals
    )
    by_slot = dict(zip(ctx.wanted, found, strict=True))
    # PyTorch wants the arguments' structure back, in which only an empty list is no leaf.
    scalars: list[Any] = [None if each else [] for each in (integers, reals)]
    return None, None, [by_slot.get(slot) for slot in ctx.slots], *scalars


evaluate.register_autograd(_backward, setup_context=_save)


def trace_call(plan: Plan, args: tuple[Any, ...], named: dict[str, Any]) -> Tensor:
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
    if plan._verb == _GET:
        return torch.ops.indexjit.evaluate(plan._key, kinds, tensors, integers, reals)  # type: ignore[no-any-return]
    if kinds[0] != "t":
        raise TypeError("the destination must be an array")
    if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors):
        # An operator that writes to its argument can't have a gradient.
        return tensors[0].copy_(
            torch.ops.indexjit.evaluate(plan._key, kinds, tensors, integers, reals)
        )
    torch.ops.indexjit.update(tensors[0], plan._key, kinds, tensors[1:], integers, reals)
    return tensors[0]
