"""Collects the lines and the arguments of one plan."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode, statically_known_true

from indexjit._core import compile
from indexjit.torch._backend.nodes import (
    IOTA,
    Extent,
    Inserter,
    Refusal,
    fake,
    is_fixed,
    long_axes,
    same,
)

FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
INTEGERS = (torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)
DTYPES = (torch.bool, *INTEGERS, *FLOATS)


@dataclass(frozen=True)
class Term:
    """An expression that stands for a tensor, without the axes along which that is constant.

    `i.view(-1, 1).expand(-1, 64)` is the text `i` with the axes `(0,)`. So a view that only adds,
    drops or broadcasts axes changes `axes`, and nothing else.
    """

    text: str
    axes: tuple[int, ...]  # For each axis of the text, the tensor's axis; ascending.
    dtype: torch.dtype

    def over(self, axes: Sequence[int]) -> str:
        """Text that broadcasts against an array with these axes, which include its own."""
        items = [":" if axis in self.axes else "None" for axis in axes]
        return subscript(self.text, items[items.index(":") :]) if self.axes else self.text

    def exactly_over(self, axes: Sequence[int]) -> str:
        """The same with the leading axes too."""
        return subscript(self.text, [":" if axis in self.axes else "None" for axis in axes])

    def shifted(self, by: int) -> "Term":
        return Term(self.text, tuple(axis + by for axis in self.axes), self.dtype)

    def cast(self, dtype: torch.dtype) -> "Term":
        if dtype == self.dtype:
            return self
        return Term(f"{self.text}.astype({dtype_name(dtype)})", self.axes, dtype)


def subscript(text: str, items: Sequence[str]) -> str:
    items = list(items)
    while items and items[-1] == ":":
        items.pop()
    return f"{text}[{', '.join(items)}]" if items else text


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def literal(value: float) -> str:
    if math.isnan(value):
        return "(1e999 * 0.0)"
    text = repr(value).replace("inf", "1e999")
    return f"({text})" if text.startswith("-") else text


def converted(value: float, dtype: torch.dtype) -> float:
    """A Python number of the dtype's kind."""
    return bool(value) if dtype == torch.bool else float(value) if dtype in FLOATS else int(value)


def constant(value: float, dtype: torch.dtype) -> Term:
    return Term(f"({literal(converted(value, dtype))}).astype({dtype_name(dtype)})", (), dtype)


class Draft:
    """A plan that is being written. `wraps` says whether it takes negative indices."""

    def __init__(self, inserter: Inserter, *, wraps: bool) -> None:
        self.inserter = inserter
        self.wraps = wraps
        self.lines: list[str] = []
        self._arguments: dict[str, Node] = {}
        self._names: dict[Node | str, str] = {}

    @property
    def text(self) -> str:
        return "; ".join(self.lines)

    def destination(self, node: Node) -> str:
        """A parameter of its own, because a plan can't read a name that it has written."""
        name = f"out{len(self._arguments)}"
        self._arguments[name] = node
        return name

    def parameter(self, node: Node) -> str:
        if node not in self._names:
            self._names[node] = f"x{len(self._arguments)}"
            self._arguments[self._names[node]] = node
        return self._names[node]

    def tensor(self, node: Node) -> Term:
        tensor = fake(node)
        axes = tuple(
            axis
            for axis in long_axes(tensor.shape)
            if not (same(tensor.stride(axis), 0) and statically_known_true(tensor.shape[axis] > 0))
        )
        items = [":" if axis in axes else "0" for axis in range(tensor.ndim)]
        return Term(subscript(self.parameter(node), items), axes, tensor.dtype)

    # Tracing may fix the value of a plan's integer argument, so symbols go in as tensors.

    def integer(self, number: int | Node) -> Term:
        if isinstance(number, int):
            return constant(number, torch.int64)
        return self.tensor(self.inserter.scalar(number, torch.int64))

    def arange(self, extent: Extent) -> str:
        if is_fixed(extent):
            return f"arange({int(extent)})"
        like = {"dtype": torch.int64, "device": torch.device("cpu"), "requires_grad": False}
        length = self.inserter.extent(extent)
        return self.parameter(self.inserter.call(IOTA, length, start=0, step=1, **like))

    def define(self, text: str) -> str:
        """A name for an expression, so that using it twice doesn't double the text."""
        if text not in self._names:
            self._names[text] = f"t{len(self.lines)}"
            self.lines.append(f"{self._names[text]} := {text}")
        return self._names[text]

    def run(self) -> list[Node]:
        """Puts the plan in the graph."""
        try:
            plan = compile(self.text, dialect="torch", wrap_negative=self.wraps)
            return self.inserter.run(plan, [self._arguments[name] for name in plan.parameters])
        except GuardOnDataDependentSymNode:
            raise Refusal("the shapes of its plan depend on data") from None
        except (ValueError, TypeError, IndexError, ArithmeticError) as error:
            raise Refusal(f"indexjit refuses `{self.text}`: {error}") from None
