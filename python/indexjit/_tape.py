"""The postfix tapes of compiler/frontend/tape.h, for Python code that derives one from another.

An expression is a tuple of tokens, so joining expressions is concatenation. Nothing here recurses,
since a chain can have more links than Python has frames.
"""

import enum
import functools
import struct
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from indexjit import _core


class Type(enum.IntEnum):
    OPERAND = 0
    INTEGER = 1
    NONE = 2
    ELLIPSIS = 3
    COLON = 4
    SLICE = 5
    AT = 6
    SUBSCRIPT = 7
    PERMUTE = 8
    TRANSPOSE = 9
    ARITHMETIC = 10


class Op(enum.IntEnum):
    NEGATE = 7
    ADD = 9
    SUBTRACT = 10
    MULTIPLY = 11
    DIVIDE = 12


class Verb(enum.IntEnum):
    GET = 0
    SET = 1
    ADD = 2
    MULTIPLY = 3
    MIN = 4
    MAX = 5
    GRAD = 6


class Token(NamedTuple):
    type: int
    detail: int = 0
    inputs: int = 0
    value: int = 0


Expression = tuple[Token, ...]
Shape = tuple[int, ...]

_LAYOUT = struct.Struct("=BBxxIq")
AUTO, SORTED = 0, 3  # hints about duplicates
# The bits of an `AT` token's value.
NUMPY_DIALECT, TORCH_DIALECT, WRAP_NEGATIVE, IMPLICIT = 4, 8, 16, 32


def operand(slot: int) -> Expression:
    return (Token(Type.OPERAND, value=slot),)


def view(slot: int, rules: int = WRAP_NEGATIVE) -> Expression:
    return (Token(Type.OPERAND, value=slot), Token(Type.AT, inputs=1, value=rules))


def subscript(index: Expression) -> Expression:
    """The link `[index]`."""
    return (*index, Token(Type.SUBSCRIPT, inputs=2))


def arithmetic(op: Op, a: Expression, b: Expression = ()) -> Expression:
    return (*a, *b, Token(Type.ARITHMETIC, op, 2 if b else 1))


def slots(expression: Expression) -> set[int]:
    return {token.value for token in expression if token.type == Type.OPERAND}


def _spine(tokens: Expression) -> Iterator[int]:
    """The tokens that yield the first expression as it grows: its array, then each step on it."""
    depth = 0
    for at, token in enumerate(tokens):
        depth += 1 - token.inputs
        if depth == 1:
            yield at


def split(tokens: Expression) -> tuple[Expression, Expression]:
    """The first of two expressions and the second, which is empty if there is only one."""
    end = max(_spine(tokens)) + 1
    return tokens[:end], tokens[end:]


def split_links(expression: Expression) -> tuple[Expression, Expression]:
    """The array or the arithmetic that a chain starts from, and the links that follow."""
    links = (Type.SUBSCRIPT, Type.PERMUTE, Type.TRANSPOSE)
    end = max(at for at in _spine(expression) if expression[at].type not in links) + 1
    return expression[:end], expression[end:]


@functools.lru_cache(256)
def _pack(tokens: Expression) -> tuple[bytes, tuple[int, ...]]:
    """The tape with its operands renumbered in order of appearance, and their old numbers."""
    order: dict[int, int] = {}
    packed = bytearray()
    for kind, detail, inputs, value in tokens:
        number = order.setdefault(value, len(order)) if kind == Type.OPERAND else value
        packed += _LAYOUT.pack(kind, detail, inputs, number)
    return bytes(packed), tuple(order)


@functools.lru_cache(256)
def _unpack(tape: bytes) -> Expression:
    return tuple(Token(*fields) for fields in _LAYOUT.iter_unpack(tape))


def pack(tokens: Expression, operands: Sequence[Any]) -> tuple[bytes, tuple[Any, ...]]:
    tape, order = _pack(tokens)
    return tape, tuple(operands[slot] for slot in order)


def shape_of(expression: Expression, operands: Sequence[Any]) -> Shape:
    return _core.describe_tape(*pack(expression, operands))


class Statement(NamedTuple):
    """The runtime's `Request` without its operands."""

    tokens: Expression
    verb: int = Verb.GET
    ordered: bool = False
    duplicates: int = AUTO
    copy: bool = False
    dtype: Any = None
    names: tuple[str, ...] = ()

    @classmethod
    def from_fields(cls, fields: tuple[Any, ...]) -> "Statement":
        return cls(_unpack(fields[0]), *fields[1:])

    @property
    def in_place(self) -> bool:
        return self.verb not in (Verb.GET, Verb.GRAD) and not self.copy

    def run(self, operands: Sequence[Any], out: Any = None) -> Any:
        """Like any call, this joins autograd's graph if an operand needs a gradient."""
        tape, order = _pack(self.tokens)
        known = len(self.names)
        names = tuple(self.names[s] if s < known else "" for s in order) if known else ()
        used = tuple(operands[slot] for slot in order)
        options = (self.verb, self.ordered, self.duplicates, self.copy, self.dtype)
        return _core.run_tape(tape, *options, names, used, out)
