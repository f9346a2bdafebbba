"""Jobs that are large enough for the compiler to merge their passes over memory."""

import numpy as np
import pytest
from arrays import assert_same, fenced, random_array
from paths import on_each_path

import indexjit as ij

COUNT = 40_003


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("size", [2, 7, 3000])
def test_a_mean_sums_and_counts_in_one_pass(set_threads, dtype, size):
    rng = np.random.default_rng(0)
    v, g = rng.standard_normal(COUNT).astype(dtype), rng.integers(-1, size, COUNT)
    v[rng.random(COUNT) < 0.2] = np.nan
    v[g == 3] = np.nan
    plan = ij.compile("mean(v, by=groups(g, n), where=~isnan(v), empty=9)")
    assert "pairs" in plan.explain(v, g, size)
    kept = (g >= 0) & ~np.isnan(v)
    sums, counts = np.bincount(g[kept], v[kept], size), np.bincount(g[kept], minlength=size)
    means = on_each_path(lambda: plan(v, g, size), set_threads)
    np.testing.assert_allclose(means, np.where(counts, sums / counts.clip(1), 9), atol=1e-5)


@pytest.mark.parametrize("size", [1, 2])
def test_a_mean_that_is_broadcast_is_read_in_place(compiled, size):
    v, g, w = np.full(COUNT, 3.0), np.arange(COUNT) % size, np.arange(9000.0 * size)
    centred = ij.compile("w - mean(v, by=groups(g, n))")(w.reshape(-1, size), v, g, size)
    assert_same(centred.ravel(), w - 3)


def test_a_count_that_float32_could_not_hold_is_kept_apart(compiled):
    count = 2**24 + 2**20
    v, g = np.broadcast_to(np.float32(0), count), np.broadcast_to(0, count)
    assert "pairs" not in ij.mean(v, by=ij.groups(g, 2)).explain()


def test_what_where_leaves_out_never_reaches_a_sum(compiled):
    v = np.tile([1.0, np.inf, np.nan, -0.0], (COUNT, 1))
    g = ij.groups(np.arange(COUNT) % 2, 2)
    sums = ij.sum(v, by=g, where=np.isfinite(v)).get()
    assert_same(sums, np.array([[COUNT // 2 + 1, 0, 0, 0], [COUNT // 2, 0, 0, 0]], float))


@pytest.mark.parametrize(("name", "nothing"), [("max", -np.inf), ("min", np.inf)])
def test_what_where_leaves_out_never_reaches_an_extreme(compiled, name, nothing):
    v, g = np.tile([np.nan, -0.0, np.nan, 7.0], COUNT), np.tile([0, 1, 1, 2], COUNT)
    best = getattr(ij, name)(v, by=ij.groups(g, 3), where=ij.at(v) <= 0).get()
    assert_same(best, np.array([nothing, -0.0, nothing]))


@pytest.mark.parametrize("dtype", ["u1", "f4", "f8"])
@pytest.mark.parametrize("count", [5, 511, 513, COUNT])
def test_neighbouring_reads(compiled, dtype, count):
    rng = np.random.default_rng(3)
    x = fenced(random_array(rng, (700, 900), dtype))
    i, j = (fenced(rng.integers(1, bound - 1, count).astype("i4")) for bound in x.shape)
    i[-1], j[-1] = 698, 898
    plan = ij.compile("x[i, j] + 2 * x[i + 1, j + 1] + x[i - 1, j] * x[i, 1 + j]")
    for changed in (1, 0, -1):  # The last two wrap around, so their block is read the general way.
        i[count // 2] = changed
        assert_same(plan(x, i, j), x[i, j] + 2 * x[i + 1, j + 1] + x[i - 1, j] * x[i, 1 + j])
    j[count // 3] = 899
    with pytest.raises(IndexError, match=f"index 900 .*position {count // 3}"):
        plan(x, i, j)


@pytest.mark.parametrize("dtype", ["?", "i1", "f2", ">i2", "f4", ">f4", "f8"])
@pytest.mark.parametrize("step", [1, 2, -1])
def test_neighbours_in_pairs_keep_their_places(compiled, dtype, step):
    rng = np.random.default_rng(4)
    x = fenced(random_array(rng, (40, 120), dtype))[:, ::step]
    i, j, w = (fenced(rng.integers(2, bound, 1029)) for bound in (38, 58, 6))
    i[:2], j[:2] = (1, 38), (2, x.shape[1] - 3)
    plan = ij.compile("where(w == 2, x[i + a, j + b], where(w == 3, x[i + a, j + c], x[i, j + d]))")
    both = ij.compile("where(w < 4, x[i, j + b], x[i, j + c])")
    for a, b, c, d in [(1, 1, 2, 0), (-1, 2, 1, 1), (1, -2, -1, 2), (0, 1, 1, 1), (1, -2, 2, 0)]:
        first, second = x[i + a, j + b], x[i + a, j + c]
        expected = np.where(w == 2, first, np.where(w == 3, second, x[i, j + d]))
        assert_same(plan(w, x, i, a, j, b, c, d), expected)
        assert_same(both(w, x, i, j, b, c), np.where(w < 4, x[i, j + b], x[i, j + c]))


@pytest.mark.parametrize("bad", [np.nan, np.inf, -1e30, 2.0**63])
def test_a_float_index_without_an_integer_is_out_of_bounds(compiled, bad):
    x, y = np.arange(9.0), np.full(COUNT, 2.5)
    plan = ij.compile("x[int(y)] + x[int(y) + 1]")
    assert_same(plan(x, y), np.full(COUNT, 5.0))
    y[777] = bad
    with pytest.raises(IndexError, match="position 777"):
        plan(x, y)


@pytest.mark.parametrize("width", [(), (5,), (37,)], ids=str)
@pytest.mark.parametrize(
    ("last", "in_place"),
    [("2 * s + y", True), ("s + y[arange(n)]", False), ("s + s[::-1] + y", False)],
)
def test_totals_that_are_finished_in_their_result(set_threads, compiled, last, in_place, width):
    set_threads(3)
    rng = np.random.default_rng(0)
    v, y = (random_array(rng, (COUNT, *width), "f4") for _ in "vy")
    g, y = rng.integers(COUNT, size=COUNT), np.asfortranarray(y)
    s = np.zeros_like(v)
    np.add.at(s, g, v)
    names = {"v": v, "g": g, "n": COUNT, "y": y}
    plan = ij.compile(f"s := sum(v, by=groups(g, n)); {last}")
    assert ("temporary: totals" not in plan.explain(**names)) == in_place
    assert (plan(**names) == eval(last, {"s": s, "arange": np.arange}, names)).all()
