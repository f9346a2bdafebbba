"""Rows in tiles, copied by lines, and behind long chains of lookups."""

import numpy as np
import pytest
from arrays import assert_same, fenced, random_array

import indexjit as ij

UFUNCS = {"add": np.add, "max": np.maximum}


def updated(verb, x, key, values):
    result = x.astype("f4" if x.dtype == "f2" else x.dtype)
    if verb == "set":
        result[key] = values
    else:
        UFUNCS[verb].at(result, key, values)
    return result.astype(x.dtype)


@pytest.mark.parametrize("dtype", ["u1", "f2", "f8"])
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize(("width", "count"), [(32, 300), (33, 10), (47, 700), (301, 300)])
def test_fortran_tables_are_tiled_or_transposed(tier, set_threads, dtype, axis, width, count):
    set_threads(3)
    rng = np.random.default_rng(0)
    shape = (9000, width) if axis == 0 else (width, 9000)
    x = fenced(np.abs(random_array(rng, shape[::-1], dtype))).T
    index = rng.choice(rng.integers(-9000, 9000, count // 2), count)
    key = (slice(None), index) if axis else index
    view = ij.at(x)[key]
    assert_same(view.get(), np.ascontiguousarray(x[key]))
    values = fenced(np.abs(random_array(rng, view.shape, dtype)))
    for verb in ("add", "set", "max"):
        expected = updated(verb, x, key, values)
        getattr(view, verb)(values)
        assert_same(x, expected, verb)
    if dtype == "f8":
        expected = "transposing blocks" if axis else "in tiles of"
        assert expected in view.explain() + view.explain("add")


@pytest.mark.parametrize("cache", [1 << 10, 1 << 30])
@pytest.mark.parametrize(("dtype", "columns"), [("f4", 16), ("f8", 8)])
def test_whole_tiles_skip_padding_with_and_without_prefetches(
    compiled, retune, cache, dtype, columns
):
    retune(core_cache=cache)
    rng = np.random.default_rng(0)
    x = fenced(random_array(rng, (51, 9001), dtype)).T
    index = fenced(np.where(rng.random(300) < 0.3, -1, rng.integers(-9001, 9001, 300)))
    view, kept = ij.at(x, padding=-1, fill_value=7)[index], index != -1
    assert f"in tiles of {columns} columns" in view.explain()
    assert_same(view.get(), np.where(kept[:, None], x[index], x.dtype.type(7)))
    values = fenced(random_array(rng, view.shape, dtype))
    expected = updated("add", x, index[kept], values[kept])
    view.add(values, ordered=True)
    assert_same(x, expected)


def test_tiles_keep_the_order_of_a_sum_and_check_every_index(compiled, set_threads):
    rng = np.random.default_rng(0)
    x, index = np.zeros((500, 70), "f4", "F"), rng.integers(500, size=(40, 50))
    values = rng.standard_normal((40, 50, 70), "f4")
    view = ij.at(x)[index]
    assert "tiles" in view.explain("add")
    expected = updated("add", x, index, values)
    for threads in (1, 2, 7):
        set_threads(threads)
        x[:] = 0
        assert_same(view.add(values, ordered=True), expected)
    index[-1, -1] = 500
    for call in (view.get, lambda: view.add(values)):
        with pytest.raises(IndexError, match="index 500"):
            call()
    assert_same(x, expected)


def test_a_sparse_sum_of_halves_sorts_only_its_indices(tier):
    rng = np.random.default_rng(0)
    x, index = np.full((21, 4000), 2048, "f2"), rng.integers(4000, size=9).repeat(4)
    values = np.full((21, 36), 0.5, "f2")
    view = ij.at(x)[:, index]
    assert "of 36 positions" in view.explain("add")
    expected = updated("add", x, (slice(None), index), values)
    assert_same(view.add(values), expected)


@pytest.mark.parametrize("threads", [1, 3])
def test_a_copy_of_halves_is_summed_in_tiles(tier, set_threads, threads):
    set_threads(threads)
    rng = np.random.default_rng(0)
    x, index = np.ones((512, 83), "f2", order="F"), rng.integers(512, size=700)
    values = rng.integers(-3, 4, (700, 83)).astype("f2")
    view = ij.at(x)[index]
    report = view.explain("add", values)
    assert "in tiles" in report
    assert "strategy: widened" in report
    expected = updated("add", x, index, values)
    with pytest.raises(IndexError):
        ij.at(x)[np.append(index[1:], 512)].add(values)
    assert_same(view.add(values), expected)


@pytest.mark.parametrize("megabytes", [0.1, 2, 13])
@pytest.mark.parametrize("width", [1023, 1024, 1025, 4099])
@pytest.mark.parametrize("threads", [1, 3])
def test_long_rows_are_copied_at_any_alignment(compiled, set_threads, megabytes, width, threads):
    set_threads(threads)
    rng = np.random.default_rng(0)
    count = int(megabytes * 2**20 / width)
    x = fenced(np.frombuffer(rng.bytes(count * width), "u1").reshape(count, width))
    index = rng.permutation(count)
    out = fenced(np.zeros_like(x))
    assert np.array_equal(ij.at(x)[index].get(out=out), x[index])

    index[-1] = index[0]  # The last duplicate wins, also past the cache.
    padded = np.zeros((count, width + 3), "u1")
    expected = padded.copy()
    expected[index, 1:-2] = x
    ij.at(padded)[index, 1:-2].set(x)
    assert np.array_equal(padded, expected)


@pytest.mark.parametrize("row", [(), (3,), (8,)])
@pytest.mark.parametrize("mode", ["raise", "clip"])
def test_a_long_chain_of_lookups_in_blocks(compiled, row, mode):
    rng = np.random.default_rng(0)
    cache = fenced(random_array(rng, (40_000, 16, *row), "f4"))
    table = fenced(rng.integers(-40_000, 40_000, (5, 9), "i4"))
    for shape in [(1,), (7,), (9,), (511,), (513,), (1100,), (3, 530)]:
        request, position = (fenced(rng.integers(-n, n, shape)) for n in (5, 9 * 16))
        place = ij.at(position, mode=mode)
        view = ij.at(cache, mode=mode)[ij.at(table, mode=mode)[request, place // 16], place % 16]
        key = table[request, position // 16], position % 16
        assert_same(view.get(), cache[key])
        values = random_array(rng, view.shape, "f4")
        assert_same(view.grad(values), updated("add", np.zeros_like(cache), key, values))
    request[-1, 100] = 5
    if mode == "raise":
        with pytest.raises(IndexError, match="index 5 "):
            view.get()


def test_rows_of_every_length_are_copied_to_every_alignment(compiled):
    rng = np.random.default_rng(0)
    plan = ij.compile("x[i] = v")
    index = rng.permutation(64)
    for width in range(1, 460):
        values = fenced(rng.integers(1, 256, (64, width), "u1"))
        padded = np.zeros((64, 513), "u1")
        expected = padded.copy()
        expected[index, :width] = values
        plan(padded[:, :width], index, values)
        assert np.array_equal(padded, expected), width


def test_threads_share_one_float32_copy_of_halves_by_slices(compiled, set_threads):
    rng = np.random.default_rng(0)
    x, index = np.ones((5, 9000), "f2"), rng.integers(9000, size=30_000)
    values = rng.standard_normal((5, 30_000)).astype("f2")
    view = ij.at(x)[:, index]
    assert "strategy: widened, because" in view.explain("add")
    results = []
    for threads in (1, 7):
        set_threads(threads)
        results.append(view.add(values, copy=True))
    assert_same(*results)
    np.testing.assert_allclose(
        results[0], updated("add", x, (slice(None), index), values), 1e-3, 1e-5
    )
