"""Each link of a chain of lookups is prefetched from its own distance."""

import numpy as np
import pytest
from arrays import assert_same, fenced

import indexjit as ij

pytestmark = pytest.mark.usefixtures("compiled", "far")

HEIGHT = 3000
ROWS = [(), (3,), (70,)]
STRATEGIES = (
    "direct owned clustered held distinct partitioned ticketed listed last private dominant hot"
)


@pytest.fixture
def far(retune):
    """Even small tables are prefetched from."""
    retune(core_cache=256)


def arrays(row, shape):
    rng = np.random.default_rng(0)
    x = fenced(rng.integers(9, size=(HEIGHT, *row)).astype("f4"))
    return x, fenced(rng.permutation(HEIGHT)), fenced(rng.integers(-HEIGHT, HEIGHT, shape))


@pytest.mark.parametrize("row", ROWS, ids=str)
@pytest.mark.parametrize("links", [1, 2, 5])
@pytest.mark.parametrize("form", ["{}", "{} * 2", "sum({}, axis=1)", "max({}, axis=0)"])
def test_reads_stay_within_their_indices(form, links, row):
    text = form.format("x[" + "p[" * links + "i" + "]" * (links + 1))
    plan = ij.compile(text)
    for shape, first in [((1, 2), 0), ((29, 9), 0), ((3, 130), 0), ((60, 9), 1)]:
        x, p, i = arrays(row, shape)
        names = {"x": x, "p": p, "i": i[:, first:]}
        assert_same(plan(**names), eval(text, {"sum": np.sum, "max": np.max}, names), shape)


@pytest.mark.parametrize("row", ROWS, ids=str)
def test_bags_follow_no_bad_index_at_either_link(row):
    x, p, i = arrays(row, 900)
    plan, ptr = ij.compile("sum(x[p[i]], by=segments(ptr))"), np.arange(0, 901, 9)
    assert_same(plan(x, p, i, ptr), x[p[i]].reshape(100, 9, *row).sum(1))
    for indices, at in (p, i[700]), (i, 700):
        indices[at] = 1 << 50
        with pytest.raises(IndexError, match=str(1 << 50)):
            plan(x, p, i, ptr)
        indices[at] = 0


@pytest.mark.parametrize("row", ROWS, ids=str)
@pytest.mark.parametrize("strategy", STRATEGIES.split())
def test_writes_through_chains_on_both_sides(force, strategy, row):
    force(strategy)
    verb = "set" if strategy == "last" else "add"
    for count in 3, 260, 2500:
        x, p, (i, j) = arrays(row, (2, count))
        out, expected = fenced(np.zeros_like(x)), np.zeros_like(x)
        (np.ndarray.__setitem__ if verb == "set" else np.add.at)(expected, p[i], x[p[j]])
        write = getattr(ij.at(out)[ij.at(p)[i]], verb)
        assert_same(write(ij.at(x)[ij.at(p)[j]]), expected, count)
        p[i[-1]] = 1 << 50
        with pytest.raises(IndexError, match=str(1 << 50)):
            write(ij.at(x)[ij.at(p)[j]])
        assert_same(out, expected)


@pytest.mark.parametrize("row", ROWS, ids=str)
@pytest.mark.parametrize("count", [1, 14, 25, 200])
def test_neighbours_of_chosen_nodes(row, count):
    x, p, _ = arrays(row, 1)
    rng = np.random.default_rng(1)
    ptr = fenced(np.r_[0, np.sort(rng.integers(HEIGHT, size=200)), HEIGHT, HEIGHT])
    nodes = fenced(np.r_[rng.integers(202, size=count - 1), 200])
    lines = (
        "s := segments(lengths=ptr[nodes + 1] - ptr[nodes]); j := p[ptr[nodes][s] + s.positions]"
    )
    expected = np.stack([x[p[ptr[node] : ptr[node + 1]]].sum(0) for node in nodes])
    assert_same(ij.compile(f"{lines}; sum(x[j], by=s)")(ptr, nodes, p, x), expected)


@pytest.mark.parametrize("shape", [(3, 1000), (1000, 3), (9, 130)], ids=str)
def test_elements_that_are_summed_along_a_leading_axis(shape):
    x, p, i = arrays((), shape)
    assert_same(ij.sum(ij.at(x)[i], axis=0).get(), x[i].sum(0))
    assert_same(ij.sum(ij.at(x)[ij.at(p)[i]], axis=0).get(), x[p[i]].sum(0))
