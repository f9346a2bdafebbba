"""Calling, preparing, explaining and pickling plans, and how many kernels they take."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from arrays import assert_same, numbered

import indexjit as ij

# compile("x[i]", mode="fill", fill_value=-1, wrap_negative=False), as version 1 stored it.
VERSION_1 = (
    b"cindexjit._pickle\nload_plan\np0\n(I1\nVx[i]\np1\n(dp2\nVmode\np3\nVfill\np4\n"
    b"sVfill_value\np5\nI-1\nsVwrap_negative\np6\nI00\nstp7\nRp8\n."
)


def test_arguments_come_in_order_of_first_appearance_or_by_name():
    plan = ij.compile("table[req, pos // B] * B + pos % B")
    assert plan.parameters == ("table", "req", "pos", "B")
    table, req, pos = numbered(2, 3), np.array([1, 0]), np.array([9, 2])
    assert plan(table, req, pos, 4).tolist() == [21, 2]
    assert plan(table, B=np.int8(4), pos=pos, req=[1, 0]).tolist() == [21, 2]
    assert plan(table, 1, 9, B=5).tolist() == 24


@pytest.mark.parametrize(
    ("arguments", "named", "message"),
    [
        ((), {"i": 0}, "missing the argument 'x'"),
        ((numbered(2), 0, 0), {}, "but got 3"),
        ((numbered(2), 0), {"j": 0}, "no parameter 'j'"),
        ((numbered(2), 0), {"i": 0}, "multiple values for 'i'"),
        ((numbered(2), None), {}, "but got NoneType"),
        ((ij.at(numbered(2)), 0), {}, r"call \.get\(\)"),
        ((3, 0), {}, "only arrays can be subscripted"),
    ],
)
def test_bad_arguments_are_named(arguments, named, message):
    with pytest.raises(TypeError, match=message):
        ij.compile("x[i]")(*arguments, **named)


def test_out_is_the_result_of_an_expression_but_a_name_in_a_statement():
    out = np.zeros(2, int)
    assert ij.compile("x[::-1]")(numbered(2), out=out) is out
    assert ij.compile("out += x")(x=5, out=out) is out
    assert out.tolist() == [6, 5]
    with pytest.raises(TypeError, match="no parameter 'out'"):
        ij.compile("x += 1")(out, out=out)


def test_one_plan_serves_any_types_shapes_and_scalars(tier):
    plan = ij.compile("x[start:, i]")
    for _ in range(2):
        for x in (
            numbered(3, 4),
            numbered(3, 4).T,
            numbered(4, 4, 2).astype("f2"),
            np.eye(3).astype("U3"),
        ):
            for start, i in [(0, 1), (1, 1), (1, 2), (1, True), (-1, [2, 0]), (1, np.int8([[1]]))]:
                assert_same(plan(x, start, i), x[start:, i])
    assert torch.equal(plan(torch.eye(3), 1, [2]), torch.eye(3)[1:, [2]])


def test_threads_share_a_plan():
    plan = ij.compile("x[i] += v[i] * k")

    def work(k):
        x, i = np.zeros(50 + k), numbered(500 * k) % 50
        for _ in range(50):
            plan(x, i, np.ones(50), k)
        return x[:50].tolist()

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(work, range(1, 13))) == [[500 * k * k] * 50 for k in range(1, 13)]


@pytest.mark.parametrize("text", ["x[i]", "x[i][:9]", "x[mask]", "x[i] += 1", "x[i] = x[i] * 2"])
def test_prepare_compiles_all_that_a_call_needs_and_writes_nothing(text):
    names = {"x": np.ones(200_000), "i": numbered(200_000) // 1000, "mask": np.ones(200_000, bool)}
    plan = ij.compile(text)
    arguments = [names[name] for name in plan.parameters]
    ij.cache_clear(disk=True)
    assert plan.prepare(*arguments) is None
    compiles = ij.cache_info().compiles
    assert compiles > 0
    assert (names["x"] == 1).all()
    plan(*arguments)
    assert ij.cache_info().compiles == compiles or "= x" in text  # Overlap is met only in a call.


def test_changing_sizes_and_slices_take_a_handful_of_kernels(compiled):
    rng = np.random.default_rng(0)
    table = numbered(5000, 40).astype("f4")
    ij.cache_clear(disk=True)
    for _ in range(1000):
        height, start, batch = rng.integers([100, 0, 1], [5000, 50, 300]).tolist()
        index = rng.integers(height - start, size=batch)
        assert (ij.at(table[:height])[start:][index].get() == table[start + index]).all()
    info = ij.cache_info()
    assert 1 <= info.compiles <= 12
    assert info.hits >= 1000 - 12


def test_small_cold_calls_compile_nothing_and_keep_their_bits_once_compiled():
    rng = np.random.default_rng(0)
    view, upstream = ij.at(np.zeros(5))[rng.integers(5, size=500)], rng.standard_normal(500)
    ij.cache_clear(disk=True)
    first = view.grad(upstream)
    assert ij.cache_info().compiles == 0
    for _ in range(20_000):
        if ij.cache_info().compiles > 0:
            break
        view.grad(upstream)
    assert ij.cache_info().compiles > 0
    assert_same(view.grad(upstream), first)


def test_explain_shows_each_stage_and_writes_nothing():
    x, rows = np.zeros((9, 16), "f4"), np.array([3, 3, 4])
    plan = ij.compile("table[rows] += 1")
    for explain in (
        lambda **k: plan.explain(x, rows, **k),
        lambda **k: ij.at(x)[rows].explain("add", **k),
    ):
        for wanted in ("lookup(t0 < 9, raise)", "+= t", "specialised:", "duplicates:", "because"):
            assert wanted in explain()
        assert "fadd" in explain(stage="source", target="cpu")
        assert "ret" in explain(stage="asm")
        with pytest.raises(ValueError, match="'plan', 'source', 'asm'"):
            explain(stage="ptx")
    assert "rows[" in plan.explain(rows=rows, table=x)
    assert not x.any()
    with pytest.raises(ValueError, match="op must be one of"):
        ij.at(x).explain("sum")


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_pickles_keep_the_options(protocol):
    plan = ij.compile("x[1, :, é]", mode="fill", fill_value=np.float32(9), dialect="torch")
    for twin in (pickle.loads(pickle.dumps(plan, protocol)), copy.deepcopy(plan)):
        assert twin.parameters == ("x", "é")
        assert twin(numbered(2, 2, 3), [2, 7]).tolist() == [[8, 9], [11, 9]]


def test_a_stored_pickle_still_opens():
    assert pickle.loads(VERSION_1)(numbered(3), [2, -1, 3]).tolist() == [2, -1, -1]


def test_a_pickle_from_the_future_says_so():
    with pytest.raises(ValueError, match="format 99, by a newer indexjit"):
        pickle.loads(VERSION_1.replace(b"(I1\n", b"(I99\n"))
