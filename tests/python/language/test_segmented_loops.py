"""The forms that the segmented loop takes, on arrays that end at an unmapped page."""

import itertools
import re

import numpy as np
import pytest
from arrays import assert_same, fenced, random_array
from paths import on_each_path
from reduction_model import labels_of

import indexjit as ij

LENGTHS = {
    "tiny": [0, 1, 1, 2, 3, 8, 9],
    "short": [0, 7, 8, 9, 15, 16, 17],
    "mixed": [0, 0, 1, 31, 32, 33, 511, 512, 513, 530],
    "mostly empty": [0] * 30 + [5],
}
UFUNCS = {"sum": np.add, "max": np.maximum, "min": np.minimum}


def ragged(rng, kind, lead=0, dtype="i8"):
    """Offsets for several chunks of elements, with empty segments at both ends."""
    lengths = rng.choice(LENGTHS[kind], int(20_000 / np.mean(LENGTHS[kind])) // 4 + 60)
    return fenced((lead + np.cumsum([0, 0, 0, *lengths, 0, 0])).astype(dtype))


def reduced(name, v, offsets):
    empty = {"sum": 0, "max": -np.inf, "min": np.inf}[name]
    if v.dtype.kind == "i" and name != "sum":
        empty = getattr(np.iinfo(v.dtype), "min" if name == "max" else "max")
    totals = np.full((len(offsets) - 1, *v.shape[1:]), empty, getattr(np, name)(v).dtype)
    labels = labels_of(offsets, len(v))
    with np.errstate(invalid="ignore"):
        UFUNCS[name].at(totals, labels[labels >= 0], v[labels >= 0])
    return totals


@pytest.mark.parametrize(("dtype", "offset_dtype"), [("f4", "i4"), ("f8", "i8"), ("i2", "i8")])
@pytest.mark.parametrize("gathers", [False, True])
@pytest.mark.parametrize("name", ["sum", "max"])
def test_scalars_in_segments_of_every_length(compiled, name, gathers, dtype, offset_dtype):
    rng = np.random.default_rng(0)
    for kind, (lead, tail) in itertools.product(LENGTHS, [(0, 0), (3, 40)]):
        offsets = ragged(rng, kind, lead, offset_dtype)
        x = fenced(random_array(rng, (offsets[-1] + tail,), dtype))
        i = fenced(rng.integers(-len(x), len(x), len(x)))
        view = getattr(ij, name)(ij.at(x)[i] if gathers else x, by=ij.segments(offsets))
        assert_same(view.get(), reduced(name, x[i] if gathers else x, offsets), kind)


@pytest.mark.parametrize("reach", [50, 1_000_000])
@pytest.mark.parametrize("count", [1, 130, 5000])
def test_a_large_table_with_near_or_far_lookups(compiled, reach, count):
    rng = np.random.default_rng(0)
    x, i = fenced(random_array(rng, (1_000_000,), "f8")), fenced(rng.integers(reach, size=count))
    offsets = np.r_[0:count:3, count, count]
    assert_same(ij.sum(ij.at(x)[i], by=ij.segments(offsets)).get(), reduced("sum", x[i], offsets))


@pytest.mark.parametrize("width", [2, 3, 8, 13, 64, 100, 300])
def test_rows_in_segments_of_every_length(compiled, width):
    rng = np.random.default_rng(1)
    x = fenced(random_array(rng, (50, width), "f4"))
    for kind in LENGTHS:
        offsets = ragged(rng, kind, 2)
        i = fenced(rng.integers(50, size=offsets[-1] + 1))
        for name in ("sum", "min"):
            view = getattr(ij, name)(ij.at(x)[i], by=ij.segments(offsets))
            assert_same(view.get(), reduced(name, x[i], offsets), kind)


@pytest.mark.parametrize("kind", LENGTHS)
def test_short_ways_round_as_the_interpreter_does(set_threads, kind):
    rng = np.random.default_rng(2)
    offsets = ragged(rng, kind)
    x = rng.standard_normal(offsets[-1], np.float32)
    x[rng.random(len(x)) < 0.3] = -0.0
    i = rng.permutation(len(x))
    for data, v in (x, x), (ij.at(x)[i], x[i]):
        sums = on_each_path(ij.sum(data, by=ij.segments(offsets)).get, set_threads)
        np.testing.assert_allclose(sums, reduced("sum", v, offsets), atol=1e-4)
        assert not np.signbit(sums[sums == 0]).any()


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("longest", [3, 8, 18])
def test_short_segments_side_by_side_keep_to_their_own_terms(set_threads, dtype, longest):
    rng = np.random.default_rng(longest)
    lengths = rng.integers(longest + 1, size=3001)
    offsets = fenced(np.cumsum([0, *lengths]))
    v, g = fenced(rng.integers(-9, 10, offsets[-1]).astype(dtype)), ij.segments(offsets)
    v[::97], v[::101] = np.nan, np.inf
    with np.errstate(invalid="ignore"):
        means = reduced("sum", v, offsets) / lengths.astype(dtype)
    np.testing.assert_array_equal(on_each_path(ij.mean(v, by=g).get, set_threads), means)
    assert_same(on_each_path(ij.min(v, by=g).get, set_threads), reduced("min", v, offsets))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_stencils_rows_round_the_same_whatever_the_middle_ones_suggest(set_threads, dtype):
    """A long row in the middle makes the kernel take twice the lanes for all others."""
    rng = np.random.default_rng(0)
    lengths = np.full(4000, 6)
    lengths[:1500:7] = rng.integers(20, size=215)
    x, a = rng.standard_normal((2, lengths.sum() + 9)).astype(dtype)
    c = rng.integers(len(x), size=len(a))
    sums = []
    for middle in 6, 12:
        lengths[2010] = middle
        offsets = fenced(np.cumsum([0, *lengths]))
        sums.append(on_each_path(ij.sum(a * ij.at(x)[c], by=ij.segments(offsets)).get, set_threads))
        np.testing.assert_allclose(sums[-1], reduced("sum", a * x[c], offsets), atol=1e-4)
    assert_same(sums[0][:2010], sums[1][:2010])


def test_extremes_of_short_segments_keep_nan_and_rank_zeros(compiled):
    v = np.tile(np.float32([-0.0, 0.0, 1, np.nan, 2, -0.0, -0.0]), 20)
    g = ij.segments(lengths=np.tile([2, 3, 2], 20))
    assert_same(ij.max(v, by=g).get(), np.tile(np.float32([0.0, np.nan, -0.0]), 20))
    assert_same(ij.min(v, by=g).get(), np.tile(np.float32([-0.0, np.nan, -0.0]), 20))


@pytest.mark.parametrize("name", ["max", "min"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("width", [3, 24, 77])
def test_extremes_of_rows_find_a_lone_nan_or_zero(set_threads, name, dtype, width):
    """Each segment has one column in which a plain comparison could go wrong."""
    loser = -1.0 if name == "max" else 1.0
    pairs = [(-0.0, 0.0), (0.0, -0.0), (np.nan, 5), (5, np.nan), (np.inf, -np.inf)]
    cases = list(itertools.product(range(width), pairs, [1, 9]))
    v = np.full((len(cases), 10, width), loser, dtype)
    expected = v[:, 0].copy()
    for k, (column, (early, late), gap) in enumerate(cases):
        v[k, [0, gap], column] = early, late
        expected[k, column] = -loser * 0.0 if early == 0 else UFUNCS[name](early, late)
    rows, g = fenced(v.reshape(-1, width)), ij.segments(np.arange(len(cases) + 1) * 10)
    assert_same(on_each_path(getattr(ij, name)(rows, by=g).get, set_threads), expected)


@pytest.mark.parametrize(
    ("row", "dtype"), [((), "f4"), ((), "f8"), ((3,), "f8"), ((64,), "f4"), ((2, 35), "f4")]
)
@pytest.mark.parametrize("gathers", [False, True])
def test_means_of_whole_cut_and_empty_segments(set_threads, row, dtype, gathers):
    rng = np.random.default_rng(5)
    long = 17_000 if len(row) == 0 else 6000 if row == (3,) else 530  # Over two chunks.
    lengths = np.array(
        [0, 3, long, long + 1, 0, 0, 1, 2, 9, 17, *rng.integers(4, size=40), long, 0]
    )
    offsets = fenced(np.cumsum([2, *lengths]))
    x = fenced(rng.integers(-9, 10, (offsets[-1] + 3, *row)).astype(dtype))
    i = rng.integers(len(x), size=len(x))
    data, v = (ij.at(x)[i], x[i]) if gathers else (x, x)
    counts = lengths.reshape(-1, *[1] * len(row)).astype(dtype)
    means = np.where(counts == 0, -0.0, reduced("sum", v, offsets) / counts.clip(1))
    view = ij.mean(data, by=ij.segments(offsets), empty=-0.0)
    assert "over the segment's length" in view.explain()
    assert_same(on_each_path(view.get, set_threads), means)
    most = ij.max(data, by=ij.segments(offsets), empty=100)
    assert_same(most.get(), np.where(counts == 0, 100, reduced("max", v, offsets)))


@pytest.mark.parametrize("offsets", [[0, 9000], [0, 0, 9000], [5, 8999, 9000]])
def test_a_mean_along_a_later_axis_divides_each_total_once(set_threads, offsets):
    v = np.arange(27_000.0).reshape(3, 9000) % 7
    with np.errstate(invalid="ignore"):
        means = reduced("sum", v.T, np.array(offsets)).T / np.diff(offsets)
    view = ij.mean(v, 1, by=ij.segments(offsets))
    assert_same(on_each_path(view.get, set_threads), means)


def test_offsets_that_are_strided_unaligned_or_swapped(tier):
    v, offsets = np.arange(9.0), np.array([1, 1, 4, 9])
    unaligned = np.ndarray(4, np.int64, np.zeros(33, np.uint8), 1)
    unaligned[:] = offsets
    backwards = offsets[::-1].copy()[::-1]
    for given in unaligned, backwards, offsets.repeat(2)[::2], offsets.astype(">i4"):
        assert ij.sum(v, by=ij.segments(given)).get().tolist() == [0, 6, 30]


@pytest.mark.parametrize("position", [0, 1, 700, 1499])
@pytest.mark.parametrize("row", [(), (8,)])
def test_a_bad_index_raises_also_outside_the_segments(tier, position, row):
    x, i = np.ones((4, *row)), np.zeros(1500, int)
    i[position] = 4
    for offsets in np.arange(0, 1501, 3), np.arange(1, 1499, 3):
        with pytest.raises(IndexError, match=rf"position {position}\)"):
            ij.sum(ij.at(x)[i], by=ij.segments(offsets)).get()


def test_the_index_of_an_empty_segment_is_not_used(tier):
    plan = ij.compile("s := segments(ptr); sum(x[row[s]] * v, by=s)")
    ptr, x, v = np.array([0, 2, 2, 3]), np.array([1.0, 10.0]), np.ones(3)
    assert plan(ptr=ptr, x=x, row=np.array([1, 99, 0]), v=v).tolist() == [20, 0, 1]
    with pytest.raises(IndexError, match="index 99"):
        plan(ptr=ptr, x=x, row=np.array([99, 1, 0]), v=v)


@pytest.mark.parametrize("width", [2, 3, 15, 16, 17, 64, 100, 1000, 8192, 8193])
def test_a_row_is_reduced_with_the_same_bits_everywhere(set_threads, width):
    rng = np.random.default_rng(3)
    q, k = (fenced(rng.standard_normal((5, width), np.float32)) for _ in range(2))
    i, j = np.array([4, 0, 4, 2]), np.array([1, 4, 4, 3])
    products = ij.at(q)[i] * ij.at(k)[j]
    dots = on_each_path(ij.sum(products, -1).get, set_threads)
    np.testing.assert_allclose(dots, (q[i] * k[j]).sum(-1, "f8"), 1e-5, 1e-4)
    assert_same(on_each_path(ij.max(products, -1).get, set_threads), (q[i] * k[j]).max(-1))


@pytest.mark.parametrize("corners", [2, 3, 4, 5])
def test_small_matrices_times_gathered_vectors(set_threads, corners):
    rng = np.random.default_rng(3)
    k, x = fenced(rng.standard_normal((5000, 6, corners))), fenced(rng.standard_normal(50))
    dofs = fenced(rng.integers(-50, 50, (5000, corners)))
    view = ij.sum(k * ij.at(x)[dofs][:, None, :], 2)
    expected = np.einsum("eab,eb->ea", k, x[dofs])
    np.testing.assert_allclose(on_each_path(view.get, set_threads), expected, atol=1e-12)
    dofs[-1, -1] = 50
    with pytest.raises(IndexError, match="index 50 "):
        view.get()


@pytest.mark.parametrize("dtype", ["u1", "i4", "f8"])
@pytest.mark.parametrize(("shift", "mode"), [(0, "raise"), (-9, "raise"), (7, "clip"), (7, "fill")])
def test_positions_read_a_stretch_of_each_row(compiled, dtype, shift, mode):
    rng = np.random.default_rng(4)
    table = fenced(random_array(rng, (6, 200), dtype))
    lengths = np.array([0, 1, 3, 4, 5, 15, 16, 17, 63, 64, 65, 129, 0, 200])
    req = np.r_[rng.integers(6, size=len(lengths) - 1), 5]
    plan = ij.compile("s := segments(lengths=n); table[req[s], s.positions + shift]", mode=mode)
    columns = np.concatenate([np.arange(n) for n in lengths]) + shift
    expected = table[req.repeat(lengths), columns.clip(None, 199)]
    if mode == "fill":
        expected[columns > 199] = 0
    assert_same(plan(n=lengths, table=table, req=req, shift=shift), expected)


def test_a_stretch_past_the_row_raises(compiled):
    plan = ij.compile("s := segments(lengths=n); table[req[s], s.positions]")
    with pytest.raises(IndexError, match="index 50 "):
        plan(n=[50, 51], table=fenced(np.ones((2, 50))), req=[0, 1])


@pytest.mark.parametrize("name", ["sum", "mean", "max"])
@pytest.mark.parametrize(
    ("width", "dtype"),
    [(65, "f4"), (100, "f4"), (200, "f4"), (383, "f4"), (192, "f8"), (700, "i2")],
)
def test_wide_rows_that_are_baked_in(compiled, set_threads, name, width, dtype):
    set_threads(3)
    rng = np.random.default_rng(0)
    x = fenced(rng.integers(-9, 9, (50, width)).astype(dtype))
    lengths = np.r_[rng.choice([0, 1, 8, 9, 30], 60), 9000]
    offsets, index = np.r_[0, np.cumsum(lengths)], rng.integers(50, size=lengths.sum())
    view = getattr(ij, name)(ij.at(x)[index], by=ij.segments(offsets), empty=7)
    if dtype != "i2" or name == "max":
        assert f"rows of {width} baked in" in view.explain()
    rows = np.split(x[index], offsets[1:-1])
    expected = [getattr(own, name)(0) if len(own) else np.full(width, 7) for own in rows]
    np.testing.assert_allclose(view.get(), expected, rtol=1e-6)


@pytest.mark.parametrize("dtype", ["f8", "c16"])
def test_padding_reads_no_more_zeros_than_there_are(compiled, dtype):
    x = np.eye(300, 512, dtype=dtype)
    index = np.arange(600).reshape(100, 6) % 301 - 1
    view = ij.max(ij.at(x, padding=-1)[index] != 0, axis=1)
    assert_same(view.get(), ((x[index] != 0) & (index >= 0)[..., None]).any(1))
    code = view.explain(stage="source")
    loaded = max(int(lanes) for lanes in re.findall(r"load <(\d+) x double>", code))
    assert 8 * loaded <= max(map(int, re.findall(r"@zeros\w* = .*?\[(\d+) x i8\]", code)))
