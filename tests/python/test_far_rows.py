"""Wide rows of a table in memory, which sums read two or four at a time."""

import numpy as np
import pytest
from arrays import assert_same, fenced, random_array
from paths import on_each_path

import indexjit as ij

LENGTHS = np.array([2, 4, 0, 1, 3, 5, 6, 7, 8, 9, 10, 11, 12, 30, 4, 2])
OFFSETS = np.cumsum([0, *LENGTHS])
LABELS = np.arange(len(LENGTHS)).repeat(LENGTHS)


@pytest.fixture(autouse=True)
def far(retune):
    retune(core_cache=256, shared_cache=4096)


def rows(width, dtype):
    rng = np.random.default_rng(width)
    table = fenced(random_array(rng, (40, width), dtype))
    return table, fenced(np.r_[rng.integers(-40, 40, len(LABELS) - 1), 39])


@pytest.mark.parametrize(
    ("width", "dtype"),
    [(512, "f4"), (543, "f4"), (1024, "f2"), (400, "f8"), (521, "u1"), (2500, "f4")],
)
@pytest.mark.parametrize("name", ["sum", "mean"])
def test_segments_of_every_length(set_threads, name, width, dtype):
    table, i = rows(width, dtype)
    view = getattr(ij, name)(ij.at(table)[i], by=ij.segments(OFFSETS))
    totals = on_each_path(view.get, set_threads)
    for total, part in zip(totals, np.split(table[i], OFFSETS[1:-1]), strict=True):
        if len(part) > 0:
            np.testing.assert_allclose(total, getattr(part, name)(0), rtol=1e-3)
    np.testing.assert_array_equal(totals[2], np.nan if name == "mean" else 0)


@pytest.mark.parametrize("count", [2, 4, 6, 8])
@pytest.mark.parametrize("width", [512, 528, 777])
def test_weighted_rows_are_added_in_order(compiled, count, width):
    rng = np.random.default_rng(count)
    y, w = fenced(rng.standard_normal((40, width), "f4")), rng.standard_normal((50, count), "f4")
    slot = fenced(rng.integers(40, size=w.shape))
    expected = sum(w[:, k, None] * y[slot[:, k]] for k in range(count))
    assert_same(ij.compile("sum(w[:, :, None] * y[slot], axis=1)")(w, y, slot), expected)


@pytest.mark.parametrize("width", [512, 543])
def test_runs_go_on_from_the_destination(compiled, force, width):
    force("held")
    (table, i), x = rows(width, "f4"), fenced(np.ones((len(LENGTHS), width), "f4"))
    expected, plan = x.copy(), ij.compile("x[k] += table[i]")
    np.add.at(expected, LABELS, table[i])
    assert "strategy: held" in plan.explain(x, LABELS, table, i)
    assert_same(plan(x, LABELS, table, i), expected)


@pytest.mark.parametrize("position", [0, 1, 5, len(LABELS) - 1])
def test_a_bad_index_raises(compiled, position):
    table, i = rows(512, "f4")
    i[position] = 40
    with pytest.raises(IndexError, match=f"index 40 .*position {position}"):
        ij.sum(ij.at(table)[i], by=ij.segments(OFFSETS)).get()
