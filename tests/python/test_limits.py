"""Each limit admits its largest case, and refuses the next with a message that states it."""

import functools
import operator

import numpy as np
import pytest
from arrays import numbered

import indexjit as ij


def total(arrays):
    return functools.reduce(operator.add, arrays[1:], ij.at(arrays[0]))


def test_64_distinct_arrays(tier):
    arrays = [np.full(2, n) for n in range(65)]
    assert total(arrays[:64] + arrays[:64]).get().tolist() == [63 * 64] * 2
    plan = ij.compile(" + ".join(f"a{n}" for n in range(65)))
    for too_many in (
        lambda: total(arrays),
        lambda: ij.at(arrays[64]).add(total(arrays[:64])),
        lambda: plan(*arrays),
        lambda: ij.compile(" + ".join(f"a{n}[0]" for n in range(65))),
    ):
        with pytest.raises(ValueError, match="limited to 64 distinct arrays"):
            too_many()
    assert plan(*arrays[:64], arrays[1]).tolist() == plan(*arrays[:64], 1).tolist() == [2017] * 2


@pytest.mark.parametrize("link", ["[::-1]", ".T", "[i]", "[[1, 2, 0]]", "[...]"])
def test_1024_links(interpreted, link):
    x, i = numbered(3), np.array([1, 2, 0])
    step = eval(f"lambda v, _: v{link}", {"i": i})
    view = functools.reduce(step, range(1024), ij.at(x))
    expected = functools.reduce(step, range(1024), x).tolist()
    assert view.get().tolist() == expected
    assert ij.compile("x" + link * 1024)(*([x, i] if link == "[i]" else [x])).tolist() == expected
    with pytest.raises(ValueError, match="limited to 1,024 links"):
        step(view, None)
    with pytest.raises(ValueError, match="limited to 1,024 links"):
        ij.compile("x" + link * 1025)


def test_arithmetic_is_no_link(tier):
    x = numbered(3)
    assert total([x] * 1100).get().tolist() == [0, 1100, 2200]
    assert ij.compile(" + ".join(["x"] * 1100))(x).tolist() == [0, 1100, 2200]


@pytest.mark.parametrize("mode", ["raise", "wrap", "clip", "fill"])
@pytest.mark.parametrize("row", [(), (21,)])
def test_long_statements_compile(compiled, mode, row):
    x, i = numbered(400, *row), np.arange(0, 300, 7)
    text = " + ".join(f"x[i + {k}]" for k in range(40))
    expected = sum(x[i + k] for k in range(40))
    assert (ij.compile(text, mode=mode)(x, i) == expected).all()
    write = ij.compile(f"y[i] += {text}", mode=mode)
    assert (write(np.zeros_like(x), i, x)[i] == expected).all()


def test_a_long_chain_of_lookups_compiles(compiled):
    step = np.roll(numbered(101), -1)
    view = functools.reduce(lambda view, _: view[step], range(100), ij.at(numbered(101)))
    assert view.get().tolist() == [100, *range(100)]


def test_64_kib_of_text():
    assert ij.compile("x[i]".ljust(65_536)).parameters == ("x", "i")
    with pytest.raises(ValueError, match="limited to 64 KiB"):
        ij.compile("x[i]".ljust(65_537))


@pytest.mark.parametrize(("opening", "closing"), [("(", ")"), ("x[", "]"), ("-", "")])
def test_text_nested_32_deep(opening, closing):
    assert ij.compile(opening * 32 + "x" + closing * 32)(numbered(2)).tolist() == [0, 1]
    for depth in (33, 20_000):
        with pytest.raises(ValueError, match="limited to 32 levels"):
            ij.compile(opening * depth + "x" + closing * depth)


def test_lists_count_as_nesting():
    with pytest.raises(ValueError, match="limited to 32 levels"):
        ij.compile("x" + "[" * 20_000 + "0" + "]" * 20_000)


def test_rank_64(tier):
    x = np.array(["abc", "d", "ef"])
    view = ij.at(x)[(None,) * 63][..., [2, 0]]
    assert view.get().shape == (1,) * 63 + (2,)
    assert view.T.set("z").tolist() == ["z", "d", "z"]
    with pytest.raises(ValueError, match="rank is limited to 64, but got 65"):
        view[None].get()
    with pytest.raises(IndexError, match="too many indices"):
        view[([0],) * 1_000_000]


def test_many_axes_that_do_not_merge(tier):
    x = numbered(*(2,) * 14)
    assert (ij.at(x).T[[1, 0]].get() == x.T[[1, 0]]).all()


def test_a_result_too_large_to_address_or_to_allocate():
    x = np.zeros((2, 2))
    huge, large = np.broadcast_to(0, 2**32), np.broadcast_to(0, 2**25)
    for verb in (lambda view: view.get(), lambda view: view.add(1)):
        with pytest.raises(ValueError, match=r"too large to address: the limit is 2\*\*63 bytes"):
            verb(ij.at(x).oindex[huge, huge])
    assert ij.at(x).oindex[large, large].shape == (2**25, 2**25)
    with pytest.raises(MemoryError):
        ij.at(x).oindex[large, large].get()


def test_an_expression_that_doubles_at_each_step():
    with pytest.raises(ValueError, match="limited to 131,072 terms"):
        functools.reduce(lambda view, _: view + view, range(60), ij.at(numbered(2)))


def test_views_nested_as_indices():
    parent = np.array([1, 2, 0])

    def nested(depth):
        return functools.reduce(lambda view, _: ij.at(parent)[view], range(depth), ij.at(parent))

    assert nested(99).get().tolist() == [1, 2, 0]
    with pytest.raises(ValueError, match="nested too deeply"):
        nested(5000).get()


def test_python_ints_are_exact_below_2_to_the_126():
    view = ij.at(numbered(7), mode="wrap")
    assert view[2**126 - 1].get() == (2**126 - 1) % 7
    assert (ij.at(np.ones(1)) * -(2**125)).get() == -(2.0**125)
    for beyond in (view[2**126], ij.at(np.ones(1)) * 2**126):
        with pytest.raises(OverflowError, match=r"the limit is 2\*\*126"):
            beyond.get()
    assert ij.at(numbered(7), mode="clip")[2**1000].get() == 6
