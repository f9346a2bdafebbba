"""The loops that differ with the vector width: steps, transposes, byte tables and packing."""

import numpy as np
import pytest
from arrays import assert_same, fenced, random_array

import indexjit as ij

pytestmark = pytest.mark.usefixtures("compiled")

DTYPES = ["u1", "f2", ">f4", "f8"]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("step", [2, 3, 4])
def test_rows_with_a_step_end_at_their_last_element_and_spare_the_gaps(dtype, step):
    rng = np.random.default_rng(0)
    index = np.array([4, 0, 2, 4])
    for width in [3, 16, 17, 31, 67, 130, 255]:
        x = fenced(np.abs(random_array(rng, (5, (width - 1) * step + 1), dtype)).astype(dtype))
        view = ij.at(x)[index, ::step]
        assert_same(view.get(), x[index, ::step], width)
        values = np.abs(random_array(rng, (4, width), dtype)).astype(dtype)
        for verb, ufunc in [("add", np.add), ("max", np.maximum)]:
            expected = x.copy()
            ufunc.at(expected, (index, slice(None, None, step)), values)
            assert_same(getattr(view, verb)(values), expected, (verb, width))


@pytest.mark.parametrize("name", ["private", "grouped", "partitioned"])
def test_sums_into_stepped_rows_of_halves(force, name):
    force(name)
    rng = np.random.default_rng(0)
    x, index = fenced(np.ones((9, 31), "f2")), rng.integers(9, size=700)
    values = random_array(rng, (700, 16), "f2")
    view, expected = ij.at(x)[index, ::2], x.copy()
    assert "forced" in view.explain("add", values)
    np.add.at(expected, (index, slice(None, None, 2)), values)
    assert_same(view.add(values), expected)


@pytest.mark.parametrize("width", [3, 8, 17, 32])
@pytest.mark.parametrize("rows", [1, 2, 3, 64, 700])
def test_dealt_rows_of_halves_have_a_total_each(force, width, rows):
    force("partitioned")
    rng = np.random.default_rng(0)
    x, index = fenced(np.zeros((rows, width), "f2")), rng.integers(rows, size=9000)
    values = rng.integers(0, 9, (9000, width)).astype("f2")
    expected = np.zeros(x.shape, "f4")
    np.add.at(expected, index, values)
    assert_same(ij.at(x)[index].add(values), expected.astype("f2"))


@pytest.mark.parametrize(
    ("dtype", "count"),
    [
        ("u1", 2),
        ("u1", 3),
        ("u1", 11),
        ("f2", 5),
        ("f4", 3),
        ("f4", 4),
        ("f8", 2),
        ("i8", 3),
        ("f8", 4),
    ],
)
def test_a_few_planes_are_woven(set_threads, dtype, count):
    set_threads(3)
    rng = np.random.default_rng(0)
    for length in [256, 513, 1030, 70_001]:
        x = fenced(np.abs(random_array(rng, (4, length), dtype)).astype(dtype)).T
        index = np.append(rng.integers(-4, 4, count - 1), 3)
        view, expected = ij.at(x)[:, index], np.ascontiguousarray(x[:, index])
        assert "transposing blocks" in view.explain()
        assert_same(view.get(out=fenced(np.zeros_like(expected))), expected, length)
        assert_same((view * view).get(), expected * expected, length)
        wider = np.ones((length, count + 1), dtype)
        view.get(out=wider[:, :count])
        assert_same(wider, np.column_stack([expected, np.ones(length, dtype)]), length)
        with pytest.raises(IndexError, match="index 4"):
            ij.at(x)[:, np.append(index[1:], 4)].get()


@pytest.mark.parametrize("dtype", ["u1", "f2", "f4"])
@pytest.mark.parametrize(
    ("shape", "count", "route"),
    [
        ((4096, 70), 131, "on the stack"),
        ((4096, 70), 65, "on the stack"),
        ((530, 9), 2048, "that are long"),
        ((37, 300), 4096, "that are long"),
    ],
)
def test_strides_that_crowd_the_cache_take_other_routes(set_threads, dtype, shape, count, route):
    rng = np.random.default_rng(0)
    x = fenced(np.abs(random_array(rng, shape[::-1], dtype)).astype(dtype)).T
    index = np.append(rng.integers(-shape[1], shape[1], count - 1), shape[1] - 1)
    view, expected = ij.at(x)[:, index], np.ascontiguousarray(x[:, index])
    assert f"transposing blocks {route}" in view.explain()
    for threads in (1, 3):
        set_threads(threads)
        assert_same(view.get(out=fenced(np.zeros_like(expected))), expected)


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "f8"])
@pytest.mark.parametrize("count", [41, 769, 1030])
def test_crowded_rows_that_end_within_a_part_are_copied_whole(set_threads, dtype, count):
    rng = np.random.default_rng(0)
    pitch = 4096 // np.dtype(dtype).itemsize
    for width in [33, 128, 257, pitch - 1]:
        x = fenced(rng.integers(256, size=(70, pitch)).astype(dtype))[:, -width:].T
        index = np.append(rng.integers(-70, 70, count - 1), 69)
        view, expected = ij.at(x)[:, index], np.ascontiguousarray(x[:, index])
        if width > 256:
            route = "that are long on" if dtype == "u1" and count > 768 else "on"
            assert f"transposing blocks {route} the stack" in view.explain()
        for threads in (1, 3):
            set_threads(threads)
            assert_same(view.get(out=fenced(np.zeros_like(expected))), expected, width)


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "f8"])
@pytest.mark.parametrize("count", [1000, 1024, 4096])
def test_blocks_of_few_crowded_rows_alternate_with_others(set_threads, dtype, count):
    rng = np.random.default_rng(0)
    x = fenced(rng.integers(256, size=(600, 4096 // np.dtype(dtype).itemsize)).astype(dtype))
    x = x[:, 5:].T
    index = rng.integers(-600, 600, count)
    index[:300] = index[:3].repeat(100)
    index[-400:] = rng.choice([0, -1, 77, 78], 400)
    view, expected = ij.at(x)[:, index], np.ascontiguousarray(x[:, index])
    assert "on the stack" in view.explain()
    assert dtype != "f4" or ("that are long" in view.explain()) == (count != 1000)
    for threads in (1, 3):
        set_threads(threads)
        assert_same(view.get(out=fenced(np.zeros_like(expected))), expected)


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4"])
@pytest.mark.parametrize("count", [300, 515, 2047])
def test_a_part_of_a_crowded_destination_is_written_and_no_more(set_threads, dtype, count):
    plan, rng = ij.compile("y[:] = x[:, i]"), np.random.default_rng(0)
    for width in [17, 40, 531]:
        x = fenced(rng.integers(1, 99, (9, width)).astype(dtype)).T
        index = rng.integers(-9, 9, count)
        expected = np.zeros((width, 2048), dtype)
        expected[:, -count:] = x[:, index]
        for threads in (1, 3):
            set_threads(threads)
            out = fenced(np.zeros_like(expected))
            assert "that are long" in plan.explain(out[:, -count:], x, index)
            plan(out[:, -count:], x, index)
            assert_same(out, expected, width)


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "f8"])
def test_transposed_blocks_overlap_only_themselves(dtype):
    rng = np.random.default_rng(0)
    for width in [17, 31, 33, 300]:
        x = fenced(rng.integers(1, 256, (9, width)).astype(dtype)).T
        for count in [*range(16, 36), 47, 63, 65, 67, 79, 81]:
            index = rng.integers(9, size=count)
            out = np.zeros((width + 2, count + 2), dtype)
            ij.at(x)[:, index].get(out=out[1:-1, 1:-1])
            assert_same(out, np.pad(np.ascontiguousarray(x[:, index]), 1), (width, count))


@pytest.mark.parametrize("dtype", DTYPES)
def test_blocks_of_every_shape_are_transposed(set_threads, dtype):
    set_threads(3)
    rng = np.random.default_rng(0)
    shapes = [(16, 4), (17, 7), (31, 64), (50, 65), (129, 37), (513, 131), (1030, 300), (20, 9000)]
    shapes.append((33_001, 18))
    for width, count in shapes:
        x = fenced(np.abs(random_array(rng, (11, width), dtype)).astype(dtype)).T
        index = np.append(rng.integers(-11, 11, count - 1), 10)
        view = ij.at(x)[:, index]
        assert "transposing blocks" in view.explain()
        out = fenced(np.zeros((width, count), dtype))
        assert_same(view.get(out=out), np.ascontiguousarray(x[:, index]), (width, count))
        assert_same(view.get(dtype="f4"), np.ascontiguousarray(x[:, index], "f4"), (width, count))

        values = fenced(np.abs(random_array(rng, (width, count), dtype)).astype(dtype))
        assert "transposing blocks" in view.explain("set", values)
        expected = x.copy()
        expected[:, index] = values
        assert_same(view.set(values), expected, (width, count))
        np.maximum.at(expected, (slice(None), index), values[::-1])
        assert_same(view.max(values[::-1]), expected, (width, count))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("threads", [1, 3])
def test_a_short_row_gives_way_to_the_values_own(set_threads, dtype, threads):
    set_threads(threads)
    rng = np.random.default_rng(0)
    for planes, rows, width in [(2, 8, 600), (3, 500, 270), (8, 30, 257)]:
        x = fenced(np.abs(random_array(rng, (width, rows, planes), dtype)).astype(dtype)).T
        index = rng.integers(-rows, rows, 400)
        values = rng.integers(0, 2, (planes, 400, width)).astype(dtype)
        view, expected = ij.at(x)[:, index], x.copy()
        assert "rows of any width" in view.explain("add", values)
        expected[:, index] = values
        assert_same(view.set(values), expected, (planes, rows, width))
        np.add.at(expected, (slice(None), index), values)
        assert_same(view.add(values), expected, (planes, rows, width))


def test_a_transposition_checks_and_fills():
    x = np.arange(40 * 6, dtype="f4").reshape(6, 40).T
    index = np.arange(100) % 7
    with pytest.raises(IndexError, match="index 6"):
        ij.at(x)[:, index].get()
    expected = np.where(index < 6, x[:, index % 6], np.float32(-1))
    assert_same(ij.at(x, mode="fill", fill_value=-1)[:, index].get(), expected)


def test_several_crosswise_arrays_in_one_statement():
    rng = np.random.default_rng(0)
    a, b = (fenced(random_array(rng, (70, 90), dtype)).T for dtype in ("f4", "i1"))
    c = random_array(rng, (90, 70), "f8")
    view = ij.at(a) * b + c
    assert "transposing blocks" in view.explain()
    assert_same(view.get(), a * b + c)


@pytest.mark.parametrize("index_dtype", ["u1", "i2", "i8"])
@pytest.mark.parametrize("size", [2, 15, 16, 17, 127, 128, 129, 255, 256])
def test_every_byte_of_a_small_table_is_found(size, index_dtype):
    rng = np.random.default_rng(0)
    table = fenced(rng.integers(256, size=size).astype("u1"))
    index = fenced((np.arange(1031) % size).astype(index_dtype))
    assert_same(ij.at(table)[index].get(), table[index])
    if size < 256:
        index[500] = size
        with pytest.raises(IndexError, match="position 500"):
            ij.at(table)[index].get()


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "f8"])
def test_every_pattern_of_a_mask_is_packed(dtype):
    mask = np.unpackbits(np.arange(256, dtype="u1").repeat(3)).astype(bool)
    x = fenced((np.arange(mask.size) % 251).astype(dtype))
    assert_same(ij.at(x)[mask].get(out=fenced(np.zeros_like(x[mask]))), x[mask])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("width", [3, 5, 6, 7, 13])
def test_a_nan_in_any_lane_of_an_odd_row_wins_unless_it_is_left_out(width, dtype):
    v = np.ones((2000, width), dtype)
    v[np.arange(width) * 2, np.arange(width)] = np.nan
    offsets, keep = np.arange(0, 2001, 2), np.arange(2000) % 2 == 1
    expected = np.maximum(v[::2], v[1::2])
    assert_same(ij.at(np.zeros_like(expected))[np.arange(2000) // 2].max(fenced(v)), expected)
    assert_same(ij.max(fenced(v), by=ij.segments(offsets)).get(), expected)
    kept = ij.sum(fenced(v), by=ij.segments(offsets), where=keep[:, None])
    assert_same(kept.get(), v[1::2])


def masks_of_every_density(rng, count):
    """Also one whose last word is cut short, and holds the only truth."""
    masks = [rng.random(count) < share for share in (0, 0.004, 0.3, 1)]
    return map(fenced, [*masks, np.arange(count) == count - 1])


@pytest.mark.parametrize("dtype", ["u1", "f4", "c16"])
@pytest.mark.parametrize("row", [(), (3,), (70,)])
def test_masks_are_followed_from_bit_to_bit(set_threads, dtype, row):
    set_threads(3)
    rng = np.random.default_rng(0)
    for count in 63, 64, 20_011:
        x = fenced(random_array(rng, (count, *row), dtype))
        for mask in masks_of_every_density(rng, count):
            assert_same(ij.at(x)[mask].get(), x[mask], count)
            assert_same(ij.at(x)[ij.at(mask.astype("f8")) > 0].get(), x[mask], count)
            expected = x.copy()
            expected[mask] += 1
            assert_same(ij.at(x)[mask].add(1), expected, count)


@pytest.mark.parametrize("width", [1024, 3001, 4096])
def test_long_rows_are_copied_to_just_beyond_their_place_in_a_page(width):
    rng = np.random.default_rng(0)
    memory = rng.integers(0, 256, 1 << 17, np.uint8)
    values = memory[: 3 * width].reshape(3, width)
    for lead in (0, 1, 16, 31, 32):
        start = (1 << 16) + lead
        expected = memory.copy()
        expected[start : start + 5 * width].reshape(5, width)[[0, 4, 2]] = values
        ij.at(memory[start : start + 5 * width].reshape(5, width))[np.array([0, 4, 2])].set(values)
        assert_same(memory, expected)


def test_a_mask_of_two_axes_chooses_rows_of_a_slice():
    rng = np.random.default_rng(0)
    whole, mask = random_array(rng, (5, 140, 4), "f4"), rng.random((5, 131)) < 0.4
    x, expected = whole[:, 2:133, :3], whole.copy()
    assert_same(ij.at(x)[mask].get(), x[mask])
    ij.at(x)[mask].set(7)
    expected[:, 2:133, :3][mask] = 7
    assert_same(whole, expected)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("step", [2, 3, 4])
def test_a_long_column_ends_at_its_last_element_and_spares_the_others(set_threads, dtype, step):
    set_threads(3)
    rng = np.random.default_rng(0)
    for count in 8192, 40_003:
        x = fenced(random_array(rng, ((count - 1) * step + 1,), dtype))
        assert_same(ij.at(x)[::step].get(), x[::step])
        values, expected = random_array(rng, (count,), dtype), x.copy()
        expected[::step] = values
        assert_same(ij.at(x)[::step].set(values), expected)


@pytest.mark.parametrize("lookups", [1, 2, 3])
def test_a_negative_index_anywhere_in_a_batch_is_added_once(lookups):
    rng = np.random.default_rng(0)
    for place in range(17):
        x, indices = np.zeros((5,) * lookups), rng.integers(5, size=(lookups, 300))
        indices[-1, place] = -1
        expected = x.copy()
        np.add.at(expected, tuple(indices), 1)
        assert_same(ij.at(x)[tuple(indices)].add(1), expected, place)


@pytest.mark.parametrize("dtype", [*DTYPES, "c8"])
@pytest.mark.parametrize("name", ["direct", "private", "partitioned", "listed"])
def test_rows_run_backwards(force, dtype, name):
    force(name)
    rng = np.random.default_rng(0)
    index = rng.integers(5, size=70)
    for width in [3, 16, 17, 67, 9001]:
        x = fenced(random_array(rng, (5, width), dtype))
        assert_same(ij.at(x)[index, ::-1].get(), x[index, ::-1], width)
        assert_same(ij.at(x[4])[::-1].get(), x[4, ::-1], width)
        values, expected = rng.integers(3, size=(70, width)).astype(dtype), x.copy()
        np.add.at(expected[:, ::-1], index, values)
        assert_same(ij.at(x.copy())[index].add(ij.at(values)[:, ::-1]), expected, width)
        assert_same(ij.at(x)[index, ::-1].add(values), expected, width)


@pytest.mark.parametrize("dtypes", [("f4", "f4"), ("f8", "f8"), ("f4", "f8"), ("f8", "f4")])
def test_a_choice_between_gathered_floats_follows_each_comparison(compiled, dtypes):
    x = np.array([np.nan, -np.inf, -1, -0.0, 0.0, 1, np.inf], dtypes[0])
    i, j = np.indices((len(x), len(x))).reshape(2, -1)
    y, a, b = np.arange(1, len(x) + 1).astype(dtypes[1]), x[i], x[j]
    truths = {"==": a == b, "!=": a != b, "<": a < b, "<=": a <= b, ">": a > b, ">=": a >= b}
    for symbol, truth in truths.items():
        plan = ij.compile(
            f"t := x[i] {symbol} x[j]; where(t, y[i], -y[j]) + 16 * where(~t, y[j], 0)"
        )
        expected = np.where(truth, y[i], -y[j]) + 16 * np.where(~truth, y[j], 0)
        assert_same(plan(x=x, i=i, j=j, y=y), expected, symbol)


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", ">i8", "c8"])
@pytest.mark.parametrize("share", [0, 0.02, 0.5, 1])
def test_masked_lanes_are_updated_alone_also_across_pages(dtype, share):
    rng = np.random.default_rng(0)
    x = fenced(rng.integers(50, size=(37, 333)).astype(dtype))
    mask, expected = fenced(rng.random(x.shape) < share), x.copy()
    labels, totals = rng.integers(5, size=len(x)), np.zeros((5, 333), dtype)
    np.add.at(totals, labels, np.where(mask, x, 0))
    sums = ij.sum(x, by=ij.groups(labels, 5), where=mask, dtype=x.dtype).get()
    assert sums.tolist() == totals.tolist()
    ij.at(x)[mask].add(1)
    expected[mask] += 1
    assert_same(x, expected)
    ij.at(x)[mask].set(7)
    expected[mask] = 7
    assert_same(x, expected)


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"])
def test_division_by_a_constant_is_exact_at_each_limit(tier, dtype):
    rng, info = np.random.default_rng(0), np.iinfo(dtype)
    plan = ij.compile("x // d, x % d")
    near_powers = {2**bits + step for bits in range(1, 65) for step in (-1, 1)}
    others = rng.integers(3, info.max, 20, dtype).tolist()
    for d in [3, 7, 10, 641, *near_powers, *others]:
        if d > info.max:
            continue
        multiples = [0, d, -d, info.max // d * d, -(-info.min // d) * d, info.min, info.max]
        edges = [n + step for n in multiples for step in (-1, 0, 1)]
        x = np.array([n for n in edges if info.min <= n <= info.max], dtype)
        x = np.append(x, rng.integers(info.min, info.max, 100, dtype))
        quotients, rests = plan(x, d)
        assert quotients.tolist() == [n // d for n in x.tolist()]
        assert rests.tolist() == [n % d for n in x.tolist()]


@pytest.mark.parametrize("name", ["direct", "columns", "owned", "ticketed"])
@pytest.mark.parametrize(
    ("dtype", "width"), [("u1", 1025), ("f4", 256), ("f4", 301), (">f8", 131), ("c16", 67)]
)
def test_long_rows_are_updated_once_at_any_alignment(force, name, dtype, width):
    rng = np.random.default_rng(0)
    i, v = rng.integers(20, size=60), fenced(rng.integers(4, size=(60, width)).astype(dtype))
    expected = np.zeros((20, width), dtype)
    np.add.at(expected, i, v)
    force(name)
    for offset in range(0, 64, 7):
        memory = np.zeros(expected.nbytes + 64, "u1")
        x = memory[offset : offset + expected.nbytes].view(dtype).reshape(expected.shape)
        assert_same(ij.at(x)[i].add(v), expected)
        assert np.count_nonzero(memory) == np.count_nonzero(expected.view("u1"))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_int64s_become_floats_whether_or_not_they_fit_32_bits(dtype):
    x = np.arange(-500, 500)
    x[::37][:8] = 2**31 - 1, 2**31, -(2**31), -(2**31) - 1, 2**32, 2**63 - 1, -(2**63), 2**53 + 1
    assert_same(ij.at(x).astype(dtype).get(), x.astype(dtype))
