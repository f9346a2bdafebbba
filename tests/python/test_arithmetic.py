"""Casts, promotion and arithmetic, bit for bit between the interpreter, kernels and NumPy."""

import itertools
import operator
import os
import platform
import subprocess
import sys

import numpy as np
import pytest
import special_values
import torch
from arrays import BF16, NUMBERS, assert_same, numbered, random_array
from model import multiply

import indexjit as ij

OPERATORS = [
    operator.add,
    operator.sub,
    operator.mul,
    operator.truediv,
    operator.floordiv,
    operator.mod,
]
PYTHON_SCALARS = [True, 3, -3, 300, 2**63, 0.1, 1 + 2j]


@pytest.mark.parametrize("source", NUMBERS, ids=str)
def test_casts_of_special_values(source):
    for to in NUMBERS:
        special_values.check_cast(source, to)


@pytest.mark.parametrize("dtype", NUMBERS, ids=str)
def test_arithmetic_on_special_values(dtype):
    special_values.check_arithmetic(dtype)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="these are levels of x86-64")
@pytest.mark.parametrize("level", ["x86-64", "x86-64-v3"])
def test_older_cpu_levels_agree(level):
    run = subprocess.run(
        [sys.executable, special_values.__file__],
        env={**os.environ, "INDEXJIT_CPU": level},
        capture_output=True,
        text=True,
        check=False,
    )
    assert run.returncode == 0, run.stderr
    assert f"target: {level} with" in run.stdout


def test_promotion_follows_numpy(interpreted):
    rng = np.random.default_rng(0)
    arrays = [random_array(rng, (3,), dtype) for dtype in NUMBERS if dtype != BF16]
    others = arrays + [array[0] for array in arrays] + PYTHON_SCALARS
    for a, b, op, flipped in itertools.product(arrays, others, OPERATORS, [False, True]):
        order = slice(None, None, -1 if flipped else 1)
        view = op(*(ij.at(a, mode="clip"), b)[order])
        try:
            with np.errstate(all="ignore"):
                expected = (multiply if op is operator.mul else op)(*(a, b)[order])
        except (TypeError, OverflowError) as error:
            with pytest.raises(OverflowError if isinstance(error, OverflowError) else TypeError):
                view.get()
        else:
            assert_same(view.get(), expected, f"{a!r} {op} {b!r} {flipped}")


@pytest.mark.filterwarnings("ignore:ComplexHalf")
def test_promotion_follows_pytorch(interpreted):
    names = (
        "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64 complex64 complex128"
    )
    tensors = [torch.tensor([1, 2, 4]).to(getattr(torch, name)) for name in names.split()]
    scalars = [True, 2, 0.5, 2j, np.int64(2), np.float64(0.5)]
    others = tensors + [tensor[1] for tensor in tensors] + scalars
    compared = 0
    for a, b, op in itertools.product(tensors, others, OPERATORS):
        try:
            expected = op(a, b)
        except RuntimeError:  # Such as subtracting bools; the dialect decides only types.
            continue
        whole = not (expected.is_floating_point() or expected.is_complex())
        if (whole or op not in OPERATORS[-2:]) and expected.dtype.itemsize * 8 // (
            1 + expected.is_complex()
        ) > 16 * expected.is_complex():
            torch.testing.assert_close(op(ij.at(a), b).get(), expected, rtol=0, atol=0)
            compared += 1
    assert compared > 1000


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_halves_meet_python_scalars_as_in_pytorch(tier, dtype):
    x = torch.linspace(-9, 9, 500).to(dtype)
    for op in OPERATORS[:4]:
        assert torch.equal(op(ij.at(x), 0.1).get(), op(x, 0.1))
    assert torch.equal((0.1 * ij.at(x)).get(), 0.1 * x)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("scale", [131072.0, 131072, 0.1])
def test_halves_meet_tensors_without_axes_as_in_pytorch(tier, dtype, scale):
    x, scale = torch.linspace(0.01, 0.4, 50).to(dtype), torch.tensor(scale)
    for op in OPERATORS[:4]:
        assert torch.equal(op(ij.at(x), scale).get(), op(x, scale))
        assert torch.equal(op(ij.at(scale), x).get(), op(scale, x))
    assert (131072.0 / ij.at(x.new_tensor([256, 128]))).get().tolist() == [512, 1024]


@pytest.mark.parametrize("dtype", ["u4", "i4", "i8", "u8", "f8"])
def test_a_bfloat16_is_rounded_once_unless_pytorch_would_twice(tier, dtype):
    source = np.full(70, 660602851, dtype)
    assert set(ij.at(source).get(dtype=BF16).astype("f8")) == {658505728}
    tensor = torch.from_numpy(source)
    # PyTorch 2.10 still rounds a float64 twice, and 2.16 once.
    expected = [658505728] * 70 if dtype == "f8" else tensor.to(torch.bfloat16).tolist()
    assert ij.at(tensor).get(dtype=torch.bfloat16).tolist() == expected


def test_a_bfloat16_sees_the_last_digit_of_any_source(tier):
    just_over = 2**62 + 2**54 + 1
    for source, expected in [
        (np.array([just_over, -just_over]), [2.0**62 + 2**55, -(2.0**62) - 2**55]),
        (np.array([2 * just_over - 1], "u8"), [2.0**63 + 2**56]),
        (np.array([2.0**-134 * (1 + 2**-40)]), [2.0**-133]),
    ]:
        assert ij.at(source).get(dtype=BF16).astype("f8").tolist() == expected


def test_bfloat16_promotes_like_a_half():
    view = ij.at(np.ones(1, BF16))
    others = [2.5, np.ones(1, "i1"), np.ones(1, "i2"), np.ones(1, "f2"), np.ones(1, "f8")]
    assert [(view * other).dtype for other in others] == [BF16, BF16, "f4", "f4", "f8"]


def test_multiplies_and_adds_are_not_contracted(tier):
    a, b, c = np.random.default_rng(0).standard_normal((3, 1000), "f4")
    assert_same((ij.at(a) * b + c).get(), a * b + c)
    assert_same(ij.at(c.copy()).add(ij.at(a) * b), a * b + c)


@pytest.mark.parametrize("divisor", [1, -1, 2, 3, -3, 16, -16, 2**62, -(2**63)])
def test_constant_divisors_round_as_in_python(tier, divisor):
    numbers = [*range(-40, 40), 2**63 - 1, 1 - 2**63]
    view = ij.at(np.array(numbers))
    assert (view // divisor).get().tolist() == [n // divisor for n in numbers]
    assert (view % divisor).get().tolist() == [n % divisor for n in numbers]


@pytest.mark.parametrize("op", OPERATORS[-2:])
@pytest.mark.parametrize("zero", [0, np.int8(0), np.array([1, 0])])
def test_a_zero_divisor_raises_only_in_raise_mode(tier, op, zero):
    x = np.array([0, 5])
    for view in (op(ij.at(x), zero), op(ij.at(x), zero)[:1], ij.at(x)[op(ij.at(x), zero)]):
        with pytest.raises(ZeroDivisionError):
            view.get()
    for mode in ("wrap", "clip", "fill"):
        assert op(ij.at(x, mode=mode), zero).get().tolist() == [0, 0]


def test_arithmetic_wraps_in_a_value_but_is_int64_in_an_index(tier):
    small = ij.at(np.array([200], "u1"))
    assert (small + 100).get().tolist() == [44]
    assert ij.at(numbered(400))[small + 100].get().tolist() == [300]
    assert ij.at(numbered(400))[small - np.array([201], "u8")].get().tolist() == [399]
    with pytest.raises(IndexError, match="float64"):
        ij.at(numbered(400))[small / 2].get()


def test_operands_must_broadcast():
    with pytest.raises(ValueError, match=r"shapes \(2,\) and \(3,\)"):
        (ij.at(numbered(2)) + numbered(3)).get()


def test_any_kind_of_operand_may_come_first():
    view = ij.at(numbered(3))[[2, 1]]
    for left in (np.array([5, 5]), torch.tensor([5, 5]), [5, 5], np.int8(5), 5):
        assert (left - view).get().tolist() == [3, 4]
        assert (left // view).get().tolist() == [2, 5]
