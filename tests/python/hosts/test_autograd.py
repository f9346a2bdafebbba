"""Gradients of views and plans, against finite differences and PyTorch's own."""

from pathlib import Path

import numpy as np
import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck

import indexjit as ij

ROWS = torch.tensor([3, 0, 3, -1, 1])
OTHERS = torch.tensor([1, 1, 2, 0, 3])
OUTSIDE = torch.tensor([5, -1, 2, -7, 2])
MASK = torch.tensor([True, False, True, True])
STEP = ij.compile("out[dst] += w[:, None] * h[src]")


def leaves(*shapes, dtype=torch.float64):
    """Away from zero, so that they can be divisors."""
    generator = torch.Generator().manual_seed(0)
    return [(torch.rand(s, dtype=dtype, generator=generator) + 1).requires_grad_() for s in shapes]


def fill(x, **options):
    return ij.at(x, mode="fill", **options)


CASES = {
    "rows": (lambda x: ij.at(x)[ROWS].get(), (4, 3)),
    "whole": (lambda x: ij.at(x).get(), (4, 3)),
    "one element": (lambda x: ij.at(x)[1, -1].get(), (4, 3)),
    "chain": (lambda x: ij.at(x)[ROWS][::-2].T[None, [0, 0, 2]].get(), (4, 3)),
    "permute": (lambda x: ij.at(x).permute(2, 0, 1)[..., [0, 0]].get(), (2, 2, 3)),
    "outer": (lambda x: ij.at(x).oindex[ROWS, [2, 2]].get(), (4, 3)),
    "vectorised": (lambda x: ij.at(x).vindex[:, ROWS].get(), (2, 4)),
    "numpy dialect": (lambda x: ij.at(x, dialect="numpy")[1, :, [2, 0]].get(), (2, 2, 3)),
    "mask": (lambda x: ij.at(x)[MASK].get(), (4, 3)),
    "inner mask": (lambda x: ij.at(x)[MASK][[0, 0], 1:].get(), (4, 3)),
    "numpy index": (lambda x: ij.at(x)[ROWS.numpy()].get(), (4,)),
    "view as index": (lambda x: ij.at(x)[ij.at(OTHERS)[ROWS] // 2].get(), (4, 3)),
    "wrap": (lambda x: ij.at(x, mode="wrap")[OUTSIDE].get(), (4, 3)),
    "clip": (lambda x: ij.at(x, mode="clip")[OUTSIDE].get(), (4, 3)),
    "fill": (lambda x: fill(x, fill_value=7.5)[OUTSIDE].get(), (4, 3)),
    "padding": (lambda x: fill(x, wrap_negative=False)[OUTSIDE].get(), (4, 3)),
    "filled factor": (lambda x, y: (fill(x, fill_value=3)[OUTSIDE] * y).get(), (4,), (5,)),
    "arithmetic": (lambda x, y: (1 - ij.at(x)[ROWS] / -ij.at(y) + y).get(), (4, 3), (3,)),
    "square": (lambda x: (ij.at(x)[ROWS] * ij.at(x)[OTHERS] * 0.5).get(), (4, 2)),
    "outer product": (lambda x, y: (ij.at(x)[:, None] * y).get(), (4,), (3,)),
    "middle axis": (lambda x, y: (ij.at(x)[[1, 1]] * y).get(), (2, 1, 2), (3, 1)),
    "indexed product": (lambda x, y: (y * fill(x)[ROWS])[OUTSIDE].get(), (4, 3), (3,)),
    "grad": (lambda x, g: ij.at(x)[ROWS].grad(g), (4, 3), (5, 3)),
    "set": (lambda x, v: ij.at(x * 1)[ROWS].set(v), (4, 3), (5, 3)),
    "set a copy": (lambda x, v: ij.at(x)[ROWS].set(v, copy=True), (4, 3), (3,)),
    "set 0-d": (lambda x, v: ij.at(x * 1)[MASK].set(v), (4, 3), ()),
    "set a number": (lambda x: ij.at(x * 1)[ROWS, 1].set(2.0), (4, 3)),
    "set extra axes": (lambda x, v: ij.at(x * 1)[ROWS].set(v), (4,), (1, 1, 5)),
    "set with voids": (lambda x, v: fill(x * 1, fill_value=9)[OUTSIDE].set(v), (4, 3), (5, 1)),
    "set from itself": (lambda x: ij.at(y := x * 1)[ROWS].set(ij.at(y)[OTHERS]), (4, 3)),
    "add": (lambda x, v: ij.at(x * 1)[ROWS].add(v), (4, 3), (5, 3)),
    "add with voids": (lambda x, v: fill(x, fill_value=9)[OUTSIDE].add(v, copy=True), (4,), (5,)),
    "add to a view": (lambda x, v: ij.at((x * 1).T[1:])[:, ROWS].add(v)._base, (4, 3), (2, 5)),
    "add nothing": (lambda x, v: ij.at(x * 1)[ROWS[:0]].add(v), (4, 3), (3,)),
    "add to a constant": (lambda v: ij.at(v.new_zeros(4))[ROWS].add(v), (5,)),
    "plan": (lambda x: ij.compile("x[[0, 0, 2], k:] * 2.5 - 1")(x, 1), (4, 3)),
    "plan with fill": (lambda x: ij.compile("x[i]", mode="fill", fill_value=2)(x, OUTSIDE), (4,)),
    "fused": (lambda o, w, h: STEP(o * 1, ROWS, w, h, OTHERS), (4, 3), (5,), (4, 3)),
    "fused in itself": (lambda o, w: STEP(y := o * 1, ROWS, w, y, OTHERS), (4, 3), (5,)),
}


@pytest.mark.parametrize("name", CASES)
def test_first_and_second_order_match_finite_differences(name):
    function, *shapes = CASES[name]
    assert gradcheck(function, leaves(*shapes))
    assert gradgradcheck(function, leaves(*shapes), fast_mode=True)


@pytest.mark.parametrize("name", ["rows", "arithmetic", "set", "fused"])
def test_complex_gradients_are_conjugated(name):
    function, *shapes = CASES[name]
    assert gradcheck(function, leaves(*shapes, dtype=torch.complex128), fast_mode=True)
    assert gradgradcheck(function, leaves(*shapes, dtype=torch.complex128), fast_mode=True)


def test_a_real_operand_of_a_complex_result():
    factors = np.array([1j, 2, 3 - 1j])
    assert gradcheck(lambda x: (ij.at(x)[ROWS] * factors * 2j).get(), leaves((4, 3)))


def message_passing(nodes, edges, width):
    generator = torch.Generator().manual_seed(1)
    dst, src = torch.randint(nodes, (2, edges), generator=generator)
    out, w, h, upstream = (
        torch.randn(shape, generator=generator)
        for shape in [(nodes, width), (edges,), (nodes, width), (nodes, width)]
    )
    return (out.requires_grad_(), w.requires_grad_(), h.requires_grad_()), dst, src, upstream


def test_fused_gradients_match_pytorch(tier):
    (out, w, h), dst, src, upstream = message_passing(300, 5000, 24)
    ours = torch.autograd.grad(STEP(out.clone(), dst, w, h, src), (out, w, h), upstream)
    theirs = torch.autograd.grad(out.index_add(0, dst, w[:, None] * h[src]), (out, w, h), upstream)
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-4)


def test_fused_gradients_have_the_same_bits_on_any_threads():
    (out, w, h), dst, src, upstream = message_passing(2000, 60_000, 32)
    before, results = ij.get_num_threads(), []
    try:
        for threads in (1, 2, 7):
            ij.set_num_threads(threads)
            results.append(torch.autograd.grad(STEP(out.clone(), dst, w, h, src), (w, h), upstream))
    finally:
        ij.set_num_threads(before)
    for result in results[1:]:
        torch.testing.assert_close(result, results[0], rtol=0, atol=0)


def peak_bytes():
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024


def test_a_fused_step_never_holds_the_gathered_rows():
    def step(edges):
        (out, w, h), dst, src, upstream = message_passing(100, edges, 1024)
        Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
        before = peak_bytes()
        STEP(out.clone(), dst, w, h, src).backward(upstream)
        return peak_bytes() - before

    step(2000)  # Loads the compiler.
    assert step(100_000) < 100_000 * 1024 * 4 / 10


def test_an_overwritten_duplicate_gets_no_gradient(tier):
    x, v = leaves((3,), (2,))
    ij.at(x)[[1, 1]].set(v, copy=True).sum().backward()
    assert v.grad.tolist() == [0, 1]
    assert x.grad.tolist() == [1, 0, 1]


@pytest.mark.parametrize(
    ("dtype", "result"), [(torch.float16, None), (torch.float32, torch.bfloat16)]
)
def test_a_narrow_type_does_not_stall_the_sum(dtype, result):
    x = torch.ones(2, dtype=dtype, requires_grad=True)
    y = ij.at(x)[torch.zeros(3002, dtype=torch.int64)].get(dtype=result)
    y.backward(torch.ones_like(y))
    assert (x.grad.dtype, x.grad.tolist()) == (dtype, [3002, 0])


def test_an_ordered_plan_has_an_ordered_backward_pass():
    (_, w, _), _, index, _ = message_passing(3, 200_000, 1)
    x, expected = torch.zeros(3, requires_grad=True), np.zeros(3, np.float32)
    ij.compile("x[i]", ordered=True)(x, index).backward(w.detach())
    np.add.at(expected, index.numpy(), w.detach().numpy())
    assert x.grad.tolist() == expected.tolist()


def test_a_skipped_element_gives_nothing_even_if_its_slope_is_not_finite(tier):
    step = ij.compile("out[dst] += h[src] / deg[dst]", mode="fill", wrap_negative=False)
    h, deg = (torch.tensor(each, requires_grad=True) for each in ([1.0, 2], [2.0, 4]))
    step(torch.zeros(2), torch.tensor([0, 1, -1]), h, torch.tensor([1, 0, 0]), deg).sum().backward()
    assert (h.grad.tolist(), deg.grad.tolist()) == ([0.25, 0.5], [-0.5, -1 / 16])

    (v,), scale = leaves((2,)), torch.tensor([torch.inf, 3])
    ij.at(torch.zeros(1))[[0, 0]].set(ij.at(v) * scale).sum().backward()
    assert v.grad.tolist() == [0, 3]
    (v,) = leaves((1,))
    ij.at(torch.zeros(2))[torch.tensor([False, False])].add(ij.at(v) * torch.inf).sum().backward()
    assert v.grad.tolist() == [0]


def test_a_derived_pipeline_is_not_held_to_the_limits_of_a_statement(interpreted):
    tables = leaves(*[(4,)] * 63)
    product, expected = ij.at(tables[0])[ROWS], tables[0][ROWS]
    for table in tables[1:]:
        product, expected = product * ij.at(table)[ROWS], expected * table[ROWS]
    torch.testing.assert_close(
        *(torch.autograd.grad(each.sum(), tables) for each in (product.get(), expected))
    )


@pytest.mark.parametrize("name", ["rows", "fused", "set", "set from itself", "outer product"])
def test_gradients_do_not_depend_on_layouts(tier, name):
    function, *shapes = CASES[name]

    def gradients(layout):
        inputs = leaves(*shapes)
        result = function(*map(layout, inputs))
        return torch.autograd.grad(result, inputs, layout(leaves(result.shape)[0]))

    for layout in [
        lambda t: t.permute(*range(t.ndim)[::-1]).contiguous().permute(*range(t.ndim)[::-1]),
        lambda t: torch.stack([t, t], -1)[..., 0],
        lambda t: torch._neg_view(-t),
    ]:
        torch.testing.assert_close(gradients(layout), gradients(lambda t: t))


def test_a_third_derivative_and_an_empty_operand():
    (x,) = leaves((4,))
    value = (ij.at(x)[ROWS] * ij.at(x)[ROWS] * ij.at(x)[ROWS]).get()
    for _ in range(3):
        (value,) = torch.autograd.grad(value.sum(), x, create_graph=True)
    assert value.tolist() == [6, 6, 0, 18]
    (empty,) = leaves((0, 2))
    fill(empty)[OUTSIDE].get().sum().backward()
    assert empty.grad.shape == (0, 2)


def test_the_longest_chain_has_a_gradient():
    (x,) = leaves((3,))
    view = ij.at(x)
    for _ in range(1023):
        view = view[::-1]
    view[[0]].get().sum().backward()
    assert x.grad.tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, y: ij.at(x)[:].get(out=y), "out= has no gradient"),
        (lambda x, y: ij.at(y)[:].get(out=x), "out= has no gradient"),
        (lambda x, y: ij.at(y)[:].grad(x, out=y), "out= has no gradient"),
        (lambda x, y: fill(y, fill_value=x[0])[[9]].get(), "fill_value has no gradient"),
        (lambda x, y: np.asarray(ij.at(x)[:]), "can't carry a gradient"),
        (lambda x, y: ij.at(y.numpy())[:].set(x), "ndarray, which can't carry"),
        (lambda x, y: (ij.at(y.numpy())[:] * x).get(), "ndarray, which can't carry"),
        (lambda x, y: ij.at(x)[:].get(dtype=torch.int32), "int32, which can't carry"),
        (lambda x, y: ij.at(y.view(torch.int64))[:].set(x), "int64, which can't carry"),
        (lambda x, y: ij.at(x)[[0]].add(1.0), "leaf tensor"),
        (lambda x, y: ij.at(x[1:])[[0]].set(1.0), "leaf tensor"),
        (lambda x, y: ij.at(y.split(2)[0])[:].set(x[:2]), "one of several"),
    ],
)
def test_what_has_no_gradient_is_refused_and_writes_nothing(call, message):
    (x,), y = leaves((3,)), torch.full((3,), 5.0, dtype=torch.float64)
    before = x.tolist()
    with pytest.raises(RuntimeError, match=message):
        call(x, y)
    assert (x.tolist(), y.tolist(), y.requires_grad) == (before, [5, 5, 5], False)


@pytest.mark.parametrize("text", ["out[i] += v", "t := v * 1; out[i] += t; other[i] = t"])
def test_a_write_to_a_view_reaches_the_gradient_of_its_base(text):
    v, base = torch.ones(3, requires_grad=True), torch.zeros(4)
    given = {"out": base[1:], "i": torch.tensor([0, 0, 1]), "v": v, "other": torch.zeros(2)}
    plan = ij.compile(text)
    plan(*(given[name] for name in plan.parameters))
    assert torch.autograd.grad(base @ torch.arange(4.0), v)[0].tolist() == [1, 1, 2]


def test_grad_needs_only_the_shape_of_its_array():
    (x,), out = leaves((4,)), torch.empty(4)
    assert ij.at(x)[ROWS].grad(torch.ones(5), out=out).tolist() == [1, 1, 0, 3]
    assert not out.requires_grad


def test_errors_are_those_of_a_call_without_gradients():
    x, v = leaves((4,), (5,))
    y = x * 1
    history = y.grad_fn
    with pytest.raises(IndexError, match="`rows`"):
        ij.compile("y[rows] += v")(y, OUTSIDE, v)
    with pytest.raises(TypeError, match="only subscripts"):
        (ij.at(y) * 2)[0].set(v[0])
    with pytest.raises(IndexError, match="must be an integer"):
        ij.at(torch.ones(4))[v].get()
    assert y.grad_fn is history
    assert torch.equal(x, y)


@pytest.mark.parametrize(
    "write",
    [
        lambda y: ij.at(y)[[0]].add(1.0),
        lambda y: ij.at(y[1:])[0].max(9.0),
        lambda y: ij.compile("y[0] = 1")(y),
        lambda y: ij.at(torch.ones(3))[:].get(out=y),
    ],
)
def test_a_write_invalidates_a_backward_pass_that_saved_the_tensor(write):
    x, y = torch.ones(3, requires_grad=True), torch.ones(3)
    loss = (x * y).sum()
    write(y)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_changed_tensor_index_is_noticed_and_a_numpy_one_is_copied():
    (x,), index = leaves((3,)), np.array([0, 0])
    tensor = torch.tensor(index)
    by_numpy, by_tensor = ij.at(x)[index].get(), ij.at(x)[tensor].get()
    index[:] = 2
    tensor[:] = 2
    assert torch.autograd.grad(by_numpy.sum(), x)[0].tolist() == [2, 0, 0]
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        by_tensor.sum().backward()


def test_a_table_may_change_between_its_read_and_the_backward_pass():
    (x,) = leaves((3,))
    y = ij.at(x)[[2, 2]].get()
    with torch.no_grad():
        ij.at(x)[[0]].add(1.0)
    y.sum().backward()
    assert x.grad.tolist() == [0, 0, 2]
