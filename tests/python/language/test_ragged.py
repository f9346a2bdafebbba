"""Reads and writes through a segment's number and `positions`, on arrays between unmapped pages."""

import itertools

import numpy as np
import pytest
import torch
from arrays import assert_same, fenced, random_array, scrambled
from paths import on_each_path
from ragged import LENGTHS, LONGEST, Ragged, each_ragged, updated

import indexjit as ij


@pytest.mark.parametrize(
    ("row", "dtype"), [((), "u1"), ((), "f4"), ((), "c16"), ((2,), "f4"), ((3,), "f8")]
)
def test_each_element_gets_its_own_segments_value(set_threads, row, dtype):
    rng = np.random.default_rng(0)
    for s in each_ragged(rng):
        u = fenced(random_array(rng, (s.count, *row), dtype))
        v = fenced(random_array(rng, (s.total, *row), dtype))
        plan = s.plan("u[s] + v")
        expected = s.spread(u[s.numbers] + v[s.inside])
        assert_same(on_each_path(lambda: plan(u=u, v=v), set_threads), expected)  # noqa: B023
        assert_same(s.plan("s.positions")(), s.spread(s.positions))


@pytest.mark.parametrize("row", ["", "[:, None]"])
def test_nothing_is_divided_by_what_lies_past_a_segments_end(tier, row):
    lengths = np.tile([1, 2, 3, 4], 20)
    left = np.concatenate([np.arange(n, 0, -1) for n in lengths])
    plan = ij.compile(f"s := segments(lengths=n); v * (12 // (s.counts[s] - s.positions)){row}")
    v = np.ones((len(left), 2) if row else len(left), int)
    assert_same(plan(n=lengths, v=v), (v.T * (12 // left)).T)


def test_stretches_of_a_small_table_of_bytes(tier):
    rng = np.random.default_rng(0)
    s, table = Ragged(rng, LENGTHS[2]), fenced(rng.integers(256, size=100, dtype="u1"))
    assert_same(s.plan("t[s.positions]")(t=table), table[s.positions])
    expected = np.zeros((s.count, LONGEST), "u1")
    result = updated(s.plan("x[s, s.positions] = t[s.positions]"), expected, t=table)
    expected[s.numbers, s.positions] = table[s.positions]
    assert_same(result, expected)


@pytest.mark.parametrize("statement", ["x[:] += u[s]", "x[:] = x - u[s]", "x[:] = u[s]"])
def test_an_update_in_place_takes_only_its_own_segments_value(set_threads, statement):
    rng = np.random.default_rng(1)
    for s in each_ragged(rng):
        u, x = fenced(random_array(rng, (s.count,), "f4")), random_array(rng, (s.total,), "f4")
        own, plan = u[s.numbers], s.plan(statement)
        result = on_each_path(lambda: updated(plan, x, u=u), set_threads)  # noqa: B023
        before = x[s.inside]
        expected = before + own if "+" in statement else before - own if "-" in statement else own
        assert_same(result[s.inside], expected)


@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "f8"])
@pytest.mark.parametrize("symbol", ["=", "+="])
@pytest.mark.parametrize("row", ["s", "r[s]"])
def test_segments_are_written_to_the_starts_of_rows(set_threads, row, symbol, dtype):
    rng = np.random.default_rng(2)
    for s in each_ragged(rng, size=6000):
        x = random_array(rng, (s.count, LONGEST), dtype)
        v, r = fenced(random_array(rng, (s.total,), dtype)), rng.integers(-50, 50, s.count)
        given = {"v": v} if row == "s" else {"v": v, "r": r}
        expected = x.copy()
        places = (s.numbers if row == "s" else r[s.numbers], s.positions)
        if symbol == "=":
            expected[places] = v[s.inside]
        else:
            np.add.at(expected, places, v[s.inside])
        plan = s.plan(f"x[{row}, s.positions] {symbol} v")
        result = on_each_path(lambda: updated(plan, x, **given), set_threads)  # noqa: B023
        assert_same(result, expected)


@pytest.mark.parametrize("row", [(3,), (40,)])
def test_segments_of_rows_are_padded(set_threads, row):
    rng = np.random.default_rng(3)
    s = Ragged(rng, LENGTHS[1], 2, 5, size=5000)
    x, v = np.zeros((s.count, 17, *row), "f4"), fenced(random_array(rng, (s.total, *row), "f4"))
    expected, plan = x.copy(), s.plan("x[s, s.positions] = v")
    expected[s.numbers, s.positions] = v[s.inside]
    assert_same(on_each_path(lambda: updated(plan, x, v=v), set_threads), expected)


@pytest.mark.parametrize("mode", ["clip", "wrap", "fill"])
@pytest.mark.parametrize("shift", [0, -5, 9])
def test_stretches_that_leave_their_rows_follow_the_mode(set_threads, mode, shift):
    rng = np.random.default_rng(4)
    s = Ragged(rng, LENGTHS[2], 1, 1, size=5000)
    x, v = np.zeros((s.count, 40)), fenced(random_array(rng, (s.total,), "f8"))
    expected = x.copy()
    columns = ij.at(np.arange(1, 41), mode=mode)[s.positions + shift].get() - 1
    kept = columns >= 0
    np.add.at(expected, (s.numbers[kept], columns[kept]), v[s.inside][kept])
    plan = s.plan(f"x[s, s.positions{f' + {shift}' if shift else ''}] += v", mode=mode)
    assert_same(on_each_path(lambda: updated(plan, x, v=v), set_threads), expected)


def test_stretches_that_overlap_are_written_in_order(set_threads):
    rng = np.random.default_rng(5)
    for s in each_ragged(rng):
        v, r = rng.random(s.total, "f4"), rng.integers(-LONGEST, 300 - LONGEST, s.count)
        x, plan = np.zeros(300, "f4"), s.plan("x[r[s] + s.positions] = v")
        expected = x.copy()
        expected[r[s.numbers] + s.positions] = v[s.inside]
        result = on_each_path(lambda: updated(plan, x, v=v, r=r), set_threads)  # noqa: B023
        assert_same(result, expected)


@pytest.mark.parametrize("where", [0, 500, -1])
@pytest.mark.parametrize("statement", ["x[s, s.positions] = 1", "x[s, s.positions] += 1"])
def test_a_stretch_past_its_row_leaves_everything_unwritten(tier, statement, where):
    lengths = np.full(1000, 20)
    lengths[where] = 21
    x = fenced(np.zeros((1000, 20), "f4"))
    with pytest.raises(IndexError, match="index 20 "):
        ij.compile(f"s := segments(lengths=n); {statement}")(n=lengths, x=x)
    assert not x.any()


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f8", "i2"])
@pytest.mark.parametrize("row", [(), (3,), (70,)])
def test_a_segments_number_adds_to_any_destination(tier, row, dtype):
    rng = np.random.default_rng(6)
    for s, further in zip(each_ragged(rng, size=2500), itertools.cycle([0, 0, 4])):
        x = scrambled(rng, random_array(rng, (s.count + further, *row), dtype))
        v = fenced(random_array(rng, (s.total, *row), dtype))
        expected = x.copy()
        np.add.at(expected, s.numbers, v[s.inside])
        s.plan("x[s] += v")(x=x, v=v)
        assert_same(x, expected)


@pytest.mark.parametrize("row", [(), (3,)])
def test_a_segments_number_adds_in_order_if_asked(set_threads, row):
    rng = np.random.default_rng(6)
    s = Ragged(rng, LENGTHS[2], size=40_000)
    x, v = rng.random((s.count, *row), "f4"), rng.random((s.total, *row), "f4")
    expected, plan = x.copy(), s.plan("x[s] += v", ordered=True)
    np.add.at(expected, s.numbers, v)
    assert_same(on_each_path(lambda: updated(plan, x, v=v), set_threads), expected)


def test_an_empty_segment_leaves_its_total_untouched(tier):
    signalling = 0x7F800001
    x = np.uint32([0, signalling, 1 << 31]).view("f4")
    plan = ij.compile("s := segments(ptr, total=4); x[s] += v")
    plan(ptr=[0, 2, 2, 4], x=x, v=np.float32([1, 2, -0.0, -0.0]))
    assert x[0] == 3
    assert x.view("u4")[1:].tolist() == [signalling, 1 << 31]


def test_a_segments_number_is_reduced_by_segments():
    plan = ij.compile("s := segments(ptr, total=9000); x[s] += v")
    assert "segmented" in plan.explain(ptr=np.r_[0:9001:3], x=np.ones(3000), v=np.ones(9000))


def gradient(result, leaf, upstream):
    return torch.autograd.grad(result, leaf, torch.from_numpy(upstream))[0].numpy()


@pytest.mark.parametrize("row", [(), (5,)])
@pytest.mark.parametrize("further", [0, 3])
@pytest.mark.parametrize("kept", [None, 1, 1001])
def test_segments_behind_a_slice_get_no_gradient(tier, row, further, kept):
    rng = np.random.default_rng(7)
    for s in each_ragged(rng, size=3000):
        u = torch.ones((s.count + further, *row), requires_grad=True)
        upstream = random_array(rng, (s.total, *row), "f4")
        upstream[kept or s.total :] = 0
        expected = np.zeros(u.shape, "f4")
        np.add.at(expected, s.numbers, upstream[s.inside])
        plan = ij.compile(f"s := segments(ptr, total={s.total}); u[s][:{kept or ''}]")
        result = plan(ptr=torch.tensor(s.offsets), u=u)
        assert_same(gradient(result, u, upstream[:kept]), expected)


def test_the_gradient_of_a_sliced_softmax(tier):
    rng = np.random.default_rng(8)
    v, upstream = torch.tensor(rng.random(6000), requires_grad=True), rng.random(1001)
    plan = ij.compile("s := segments(ptr); softmax(v, by=s)[:1001]")
    result = plan(ptr=torch.arange(0, 6001, 3), v=v)
    expected = gradient(v.reshape(-1, 3).softmax(1).ravel()[:1001], v, upstream)
    np.testing.assert_allclose(gradient(result, v, upstream), expected, atol=1e-14)


def test_the_gradient_of_a_ragged_read(tier):
    rng = np.random.default_rng(9)
    for s in each_ragged(rng, size=3000):
        x, r = torch.ones(40, LONGEST, requires_grad=True), rng.integers(40, size=s.count)
        upstream, expected = random_array(rng, (s.total,), "f4"), np.zeros(x.shape, "f4")
        np.add.at(expected, (r[s.numbers], s.positions), upstream[s.inside])
        plan = ij.compile(f"s := segments(ptr, total={s.total}); x[r[s], s.positions]")
        result = plan(ptr=torch.tensor(s.offsets), x=x, r=torch.tensor(r))
        assert_same(gradient(result, x, upstream), expected)


@pytest.mark.parametrize("dtype", ["c8", "c16"])
@pytest.mark.parametrize("lead", [(), (3,)])
def test_complex_products_are_summed_by_segments(set_threads, lead, dtype):
    rng = np.random.default_rng(10)
    for s in [*each_ragged(rng, size=5000), Ragged(rng, [0, 3, 40_000], size=100_000)]:
        v, x = (rng.integers(-3, 4, (*lead, n, 2)) @ [1, 1j] for n in (s.total, 99))
        v, x, i = fenced(v.astype(dtype)), x.astype(dtype), rng.integers(-99, 99, s.total)
        expected = np.zeros((*lead, s.count), dtype)
        np.add.at(expected, (..., s.numbers), (v * x[..., i])[..., s.inside])
        plan = ij.compile("sum(v * x[..., i], by=segments(ptr), axis=-1)")
        assert "segmented" in plan.explain(v, x, i, s.offsets)
        assert_same(on_each_path(lambda: plan(v, x, i, s.offsets), set_threads), expected)  # noqa: B023


def test_complex_means_and_updates_by_segments(tier):
    ptr, v = np.tile([0, 0, 2], 3000).cumsum(), np.tile(np.complex64([1 + 2j, 3 - 6j]), 3000)
    means = ij.compile("mean(v, by=segments(ptr), empty=5j)")(v, ptr)
    assert means.tolist() == np.tile([5j, 2 - 2j, 5j], 3000)[:-1].tolist()
    x = np.full(len(ptr) - 1, 1j, "c8")
    ij.compile("x[segments(ptr)] -= v")(x, ptr, v)
    assert x.tolist() == np.tile([1j, -4 + 5j, 1j], 3000)[:-1].tolist()
