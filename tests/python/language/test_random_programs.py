"""Random programs, as text and as views, against NumPy and PyTorch. A failing one shrinks."""

import operator
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from reduction_model import REDUCTIONS, along, by_labels, labels_of

import indexjit as ij

seeded = settings(
    derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)

BINARY = {"+": operator.add, "-": operator.sub, "*": operator.mul}


@dataclass
class Term:
    text: str
    view: ij.View
    value: np.ndarray


class Program:
    """Draws terms with two axes. Each array that one needs becomes an argument."""

    def __init__(self, draw, special):
        self.draw, self.special, self.arguments, self.lines = draw, special, {}, []
        self.rng = np.random.default_rng(draw(st.integers(0, 99)))

    def name(self, array):
        self.arguments[name := f"a{len(self.arguments)}"] = array
        return name

    def extent(self):
        return self.draw(st.sampled_from([1, 2, 5, 17, 0]))

    def array(self, rows, width):
        x = self.rng.integers(-3, 4, (rows, width)) + (
            0 if self.special else self.rng.random((rows, width))
        )
        x = np.asarray(x, float, self.draw(st.sampled_from("CF")))
        if self.special and self.draw(st.booleans()):
            x[self.rng.random(x.shape) < 0.1] = np.nan
        return Term(self.name(x), ij.at(x), x)

    def binary(self, rows, width, depth):
        symbol = self.draw(st.sampled_from(list(BINARY)))
        a, b = (
            self.term(rows, width, depth),
            self.term(self.draw(st.sampled_from([rows, 1])), width, depth),
        )
        return Term(
            f"({a.text} {symbol} {b.text})",
            BINARY[symbol](a.view, b.view),
            BINARY[symbol](a.value, b.value),
        )

    def choice(self, rows, width, depth):
        c, a, b = self.array(rows, 1), self.term(rows, width, depth), self.term(rows, width, depth)
        return Term(
            f"where({c.text} > 0, {a.text}, {b.text})",
            ij.where(c.view > 0, a.view, b.view),
            np.where(c.value > 0, a.value, b.value),
        )

    def gather(self, rows, width, depth):
        table = self.term(self.extent() + 1, width, depth)
        i = self.rng.integers(-1, len(table.value), rows)
        return Term(f"{table.text}[{self.name(i)}]", table.view[i], table.value[i])

    def named(self, rows, width, depth):
        term = self.term(rows, width, depth)
        self.lines.append(f"{(name := f't{len(self.lines)}')} := {term.text}")
        return Term(f"({name} + {name})", term.view + term.view, term.value * 2)

    def grouping(self, count, size):
        if self.draw(st.booleans()):
            offsets = np.sort(self.rng.integers(0, count + 1, size + 1))
            return (
                f"segments({self.name(offsets)})",
                ij.segments(offsets),
                labels_of(offsets, count),
            )
        labels = self.rng.integers(-1, self.draw(st.sampled_from([size, min(size, 1)])), count)
        text, g = f"groups({self.name(labels)}, {size})", ij.groups(labels, size)
        return (
            (f"{text}.prepare()", g.prepare(), labels)
            if self.draw(st.booleans())
            else (text, g, labels)
        )

    def reduction(self, rows, width, depth):
        # Roundings could make and break ties of computed values.
        name = self.draw(
            st.sampled_from([each for each in REDUCTIONS if not each.startswith("arg")])
        )
        axis = self.draw(st.integers(0, 1))
        shape = [rows, width]
        size = shape[axis]
        shape[axis] = size if name == "softmax" else self.extent()
        v = self.term(*shape, depth)
        options, spelled = {} if name == "softmax" else {"empty": 1.0}, ""
        if self.draw(st.booleans()):
            options["where"] = self.rng.random(shape) < 0.8
            spelled = f", where={self.name(options['where'])}"
        spelled += "" if name == "softmax" else ", empty=1.0"
        if size == 1 and name != "softmax":
            return Term(
                f"{name}({v.text}, {axis}, keepdims=True{spelled})",
                getattr(ij, name)(v.view, axis, keepdims=True, **options),
                along(name, v.value, axis, keepdims=True, **options),
            )
        size = 3 if name == "softmax" else size
        text, g, labels = self.grouping(shape[axis], size)
        return Term(
            f"{name}({v.text}, {axis}, by={text}{spelled})",
            getattr(ij, name)(v.view, axis, by=g, **options),
            by_labels(name, v.value, labels, size, axis, **options),
        )

    def term(self, rows, width, depth):
        kinds = [
            None,
            self.reduction,
            self.gather,
            self.binary,
            self.reduction,
            self.choice,
            self.named,
        ]
        make = self.draw(st.sampled_from(kinds)) if depth > 0 else None
        return make(rows, width, depth - 1) if make else self.array(rows, width)

    def whole(self):
        term = self.reduction(self.extent(), self.draw(st.sampled_from([1, 3, 16, 70])), 2)
        return ij.compile("\n".join([*self.lines, term.text])), term


def check_values(data):
    program = Program(data.draw, special=True)
    plan, term = program.whole()
    result = plan(**program.arguments)
    np.testing.assert_allclose(result, term.value, 1e-9, 1e-9, strict=True)
    np.testing.assert_allclose(term.view.get(), term.value, 1e-9, 1e-9, strict=True)


@settings(seeded, max_examples=300)
@given(data=st.data())
def test_interpreted(interpreted, data):
    check_values(data)


@settings(seeded, max_examples=50)
@given(data=st.data())
def test_compiled(compiled, data):
    check_values(data)


@pytest.mark.parametrize("order", [1, 2])
@settings(seeded, max_examples=60)
@given(data=st.data())
def test_gradients_match_differences(interpreted, order, data):
    program = Program(data.draw, special=False)
    plan, _ = program.whole()
    given = [torch.tensor(program.arguments[name]) for name in plan.parameters]
    given = [each if each.numel() else each.new_empty(each.shape) for each in given]
    inputs = [each.requires_grad_() for each in given if each.is_floating_point()]

    def run(*floats):
        rest = iter(floats)
        return plan(*(next(rest) if each.is_floating_point() else each for each in given))

    check = torch.autograd.gradcheck if order == 1 else torch.autograd.gradgradcheck
    torch.manual_seed(0)
    assert check(run, inputs, fast_mode=True)
