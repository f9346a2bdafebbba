"""Each strategy for duplicates, confirmed by explain.

Sizes, data and hints lead to those that reorder a sum. Which of the others runs depends on the
machine, so they are forced.
"""

import re

import numpy as np
import pytest
from arrays import BF16, assert_same, fenced, gaps, random_array, scrambled
from model import VOID, scatter
from statements import SYMBOLS

import indexjit as ij

pytestmark = pytest.mark.usefixtures("compiled")


def draw(rng, pattern, count, rows):
    if pattern == "few":
        return rng.choice(rng.integers(rows, size=5), count)
    if pattern == "dominant":
        return np.where(rng.random(count) < 0.6, rows // 3, rng.integers(rows, size=count))
    if pattern == "runs":
        return np.sort(rng.choice(rng.integers(rows, size=count // 200 + 1), count))
    if pattern == "near":
        return np.arange(count) * (rows - 50) // count + rng.integers(50, size=count)
    return rng.integers(rows, size=count)


# For each strategy: the pattern of indices, how many, the destination's shape and its dtypes.
JOBS = {
    "direct": ("any", 300, (50,), ["f4", "c16", "i1", "?"]),
    "owned": ("any", 200_000, (3_000_000,), ["f4", ">f8", "i2", "c8"]),
    "clustered": ("near", 200_000, (3_000_000,), ["f4", ">f8", "i2", "c8"]),
    "partitioned": ("any", 100_000, (3_000_000,), ["f4", ">f8", "i1", "c16", "?", ">f2", BF16]),
    "private": ("any", 400_000, (2000,), ["f4", "f2", BF16, ">i8", "u1", "c16", "?"]),
    "dominant": ("dominant", 400_000, (9000,), ["f4", "f8", "f2", BF16, ">i8", "u1", "?"]),
    "hot": ("few", 200_000, (3_000_000,), ["f4", "f8", "f2", BF16, "i1", ">u2", "c8", "?"]),
    "runs": ("runs", 200_000, (3_000_000,), ["f4", ">f8", ">f2", BF16, "i8", "u1", "?"]),
    "grouped": ("any", 20_000, (3_000_000,), ["f2", BF16]),
}
# The same with rows, for the strategies that take them.
ROW_JOBS = {
    "direct": ("any", 40, 20, "f4"),
    "owned": ("any", 60_000, 400_000, "f4"),
    "clustered": ("near", 60_000, 400_000, "f4"),
    "listed": ("any", 60_000, 400_000, "f4"),
    "private": ("any", 100_000, 300, "f4"),
    "hot": ("few", 30_000, 400_000, "f4"),
    "grouped": ("any", 3000, 400_000, "f2"),
}
REORDERING = ("private", "dominant", "hot", "runs")
WIDTHS = [2, 3, 4, 5, 8, 15, 16, 17, 33, 64, 65]


@pytest.fixture
def reach(force):
    return lambda name: force("" if name in REORDERING else name)


def strategy_of(plan, *arguments):
    return re.search(r"^strategy: (\w+)", plan.explain(*arguments), re.MULTILINE)[1]


def job(name, dtype="f4"):
    """Real-valued, so that the order of a sum shows."""
    pattern, count, shape, _ = JOBS[name]
    rng = np.random.default_rng(0)
    dtype = "f2" if name == "grouped" else dtype
    index = draw(rng, pattern, count, shape[0])
    return np.ones(shape, dtype), index, rng.standard_normal(count).astype(dtype)


def check(verb, x, index, values, **options):
    """Runs `x[index] verb= values` on values whose result is the same in any order."""
    width = x[0].size
    rows = index.reshape(index.shape + (1,) * (x.ndim - 1))
    positions = np.where(rows < len(x), rows % len(x) * width + np.arange(width), VOID)
    expected = scatter(verb, x, positions, values)
    plan = ij.compile(f"x[i] {SYMBOLS[verb]} v", **options)
    arguments = x, fenced(index), fenced(values)
    strategy = strategy_of(plan, *arguments)
    assert_same(plan(*arguments), expected, f"{verb} by {strategy}")
    return strategy


@pytest.mark.parametrize(
    ("name", "dtype"), [(name, np.dtype(d)) for name in JOBS for d in JOBS[name][3]], ids=str
)
def test_every_verb_on_the_job_of_each_strategy(set_threads, reach, name, dtype):
    set_threads(3)
    reach(name)
    pattern, count, shape, _ = JOBS[name]
    rng = np.random.default_rng(0)
    index = draw(rng, pattern, count + 13, shape[0])
    index[:2], index[-2:] = (0, -1), (-shape[0], shape[0] - 1)
    x = fenced(np.resize(random_array(rng, (1001,), dtype), shape))
    values = random_array(rng, index.shape, dtype)
    assert check("add", x, index, values) == name
    check("set", x, index, values)
    if dtype.kind != "c":
        signs = np.where(rng.random(index.shape) < 0.5, 1, -1).astype(dtype)
        check("multiply", x, index, signs)
        if dtype.kind in "fV":
            values[rng.integers(count, size=3)] = np.nan
            values[values == 1] = -0.0
        check("min", x.copy(), index, -abs(values) if dtype.kind == "i" else values)
        check("max", x, index, values)


@pytest.mark.parametrize("name", ROW_JOBS)
def test_rows_on_both_sides_of_each_vector_width(set_threads, reach, name):
    set_threads(3)
    reach(name)
    pattern, count, rows, dtype = ROW_JOBS[name]
    rng = np.random.default_rng(0)
    reached = []
    for width in WIDTHS:
        height = rows // (1 + width // 8)
        index = draw(rng, pattern, count // (1 + width // 16) + 1, height)
        index[[0, -1]] = 0, height - 1
        x = fenced(np.ones((height, width), dtype), at_end=width % 2)
        reached.append(check("add", x, index, random_array(rng, (len(index), width), dtype)))
    assert reached.count(name) > len(WIDTHS) // 2, reached


@pytest.mark.parametrize("name", JOBS)
def test_padding_is_skipped_and_gaps_are_left_alone(set_threads, reach, name):
    set_threads(3)
    reach(name)
    rng = np.random.default_rng(0)
    x, index, values = job(name)
    values = np.round(values)
    for trial, share in enumerate((0.01, 0.01, 0.5, 1)):
        strided = scrambled(rng, x) if trial > 0 else fenced(x)  # So one is sure to be on a grid.
        between = gaps(strided)
        padded = np.where(rng.random(index.shape) < share, len(x), index)
        strategy = check("add", strided, padded, values, mode="fill")
        # A private copy needs the items on a grid.
        on_grid = strided.strides[0] == x.itemsize
        if name not in REORDERING or (on_grid and share < 0.5):
            assert strategy == name
        assert gaps(strided) == between


@pytest.mark.parametrize("hint", ["auto", "sorted", "frequent"])
@pytest.mark.parametrize("pattern", ["any", "few", "runs"])
@pytest.mark.parametrize("rows", [700, 400_000])
def test_both_sides_of_every_threshold(set_threads, retune, hint, pattern, rows):
    """Finds by bisection each length at which the strategy or its number of pieces changes."""
    retune(write_cost=20_000)  # Threads then pay for a sum in order, on any machine.
    set_threads(2)
    rng = np.random.default_rng(0)
    x = np.zeros(rows, "f4")
    index, values = draw(rng, pattern, 150_000, rows), random_array(rng, (150_000,), "f4")
    plan = ij.compile("x[i] += v", duplicates=hint)

    def choice(n):
        return re.search("strategy: (.*?),", plan.explain(x, index[:n], values[:n]))[1]

    def thresholds(low, high):
        if choice(low) == choice(high):
            return []
        middle = (low + high) // 2
        return [high] if middle == low else thresholds(low, middle) + thresholds(middle, high)

    found = thresholds(1, len(index))
    assert found
    for length in [*found[:8], len(index)]:
        for n in (length - 1, length):
            check("add", x, index[:n], values[:n], duplicates=hint)


@pytest.mark.parametrize(
    ("hint", "name"), [("sorted", "runs"), ("frequent", "hot"), ("rare", None)]
)
@pytest.mark.parametrize("pattern", ["any", "few", "runs"])
def test_a_hint_picks_the_strategy_and_a_wrong_one_costs_only_speed(hint, name, pattern):
    rng = np.random.default_rng(0)
    x, index, values = job("owned")
    index = draw(rng, pattern, len(index), len(x))
    strategy = check("add", x, index, np.round(values), duplicates=hint)
    assert (strategy if strategy in REORDERING else None) == name


@pytest.mark.parametrize("share", [0.001, 0.03, 0.2])
@pytest.mark.parametrize("name", ["hot", "runs", "owned", "clustered"])
def test_indices_that_mislead_the_sampler(set_threads, reach, name, share):
    """Stretches of another pattern, some more than a log can hold, go where no sample looks."""
    reach(name)
    set_threads(3)
    rng = np.random.default_rng(0)
    x, index, values = job(name)
    plan = ij.compile("x[i] += v")
    report = plan.explain(x, index, values)
    hidden = 0
    for start in rng.integers(len(index) - 400, size=int(share * len(index) / 200)):
        before = index[start : start + 400].copy()
        index[start : start + 400] = 77 if name == "owned" else rng.integers(len(x), size=400)
        if plan.explain(x, index, values) == report:
            hidden += 1
        else:
            index[start : start + 400] = before
    assert hidden > 0
    assert check("add", x, index, np.round(values)) == name


@pytest.mark.parametrize("name", JOBS)
def test_a_bad_index_anywhere_leaves_the_destination_unchanged(set_threads, reach, name):
    set_threads(3)
    reach(name)
    x, index, values = job(name)
    for position in (0, len(index) // 2 + 1, len(index) - 1):
        bad = index.copy()
        bad[position] = len(x)
        for verb in ("add", "set", "max", "grad"):
            with pytest.raises(IndexError, match=rf"index {len(x)} \(at position {position}\)"):
                getattr(ij.at(x)[bad], verb)(values)
    assert (x == 1).all()


@pytest.mark.parametrize("name", JOBS)
def test_sums_have_the_same_bits_whatever_the_threads_addresses_and_cache(set_threads, reach, name):
    reach(name)
    x, index, values = job(name)
    assert strategy_of(ij.compile("x[i] += v"), x, index, values) == name
    results = set()
    for threads in (1, 2, 7):
        set_threads(threads)
        results.add(ij.at(x)[index].add(values, copy=True).tobytes())
        moved = [fenced(array, at_end=threads == 2) for array in (x, index, values)]
        results.add(ij.at(moved[0])[moved[1]].add(moved[2]).tobytes())
    ij.cache_clear()
    result = ij.at(x)[index].add(values)
    assert results == {result.tobytes()}
    exact = 1 + np.bincount(index, values, len(x))
    scale = 1 + np.bincount(index, abs(values), len(x))
    assert (abs(result - exact) <= 4 * np.finfo(x.dtype).eps * scale).all()


@pytest.mark.parametrize("name", ROW_JOBS)
@pytest.mark.parametrize("width", [3, 40])
def test_row_gradients_have_the_same_bits_on_any_number_of_threads(set_threads, reach, name, width):
    reach(name)
    pattern, count, rows, dtype = ROW_JOBS[name]
    rng = np.random.default_rng(0)
    view = ij.at(np.empty((rows // 8, width), dtype))[draw(rng, pattern, count, rows // 8)]
    upstream = rng.standard_normal((count, width), "f4").astype(dtype)
    results = set()
    for threads in (1, 2, 7):
        set_threads(threads)
        results.add(view.grad(upstream).tobytes())
    assert len(results) == 1


@pytest.mark.parametrize(
    ("name", "row"), [("hot", ()), ("hot", (3,)), ("hot", (40,)), ("runs", ())]
)
def test_logs_of_halves_round_once(set_threads, name, row):
    """Each piece's share of a sum is under half a unit in the last place of the destination."""
    set_threads(3)
    count = 1 << 17
    index = np.arange(count) // (64 if name == "runs" else 1) % 4 * 99_999
    x, values = np.full((400_000, *row), 2048, "f2"), np.full((count, *row), 2**-14, "f2")
    assert strategy_of(ij.compile("x[i] += v"), x, index, values) == name
    expected = x.copy()
    expected[index] = 2050
    assert_same(ij.at(x)[index].add(values), expected)


@pytest.mark.parametrize("dtype", ["f4", "f2", "i1", "c16"])
@pytest.mark.parametrize("spread", [1, 9973])
@pytest.mark.parametrize("slots", [2, 16, 100, 900])
def test_any_number_of_hot_slots_near_or_far_with_strays(set_threads, force, slots, spread, dtype):
    """Near slots are found in a window, and far ones by hashes that collide and start over."""
    set_threads(3)
    force("hot")
    rng = np.random.default_rng(0)
    x = fenced(np.ones(900 * 9973, dtype))
    index = rng.permutation(rng.integers(slots, size=(1 << 17) + 5)) * spread
    index[: len(index) // 2].sort()
    index[rng.integers(len(index), size=50)] = rng.integers(-len(x), len(x), 50)
    assert check("add", x, index, random_array(rng, index.shape, dtype)) == "hot"


@pytest.mark.parametrize("name", ["private", "hot", "runs", "partitioned"])
@pytest.mark.parametrize(("verb", "winner"), [("max", 0.0), ("min", -0.0)])
def test_the_sign_of_zero_decides_a_tie(force, name, verb, winner):
    force(name)
    x, index = np.full(64, -winner, "f4"), np.arange(1 << 14) // 256
    values = np.full(len(index), -winner, "f4")
    values[100 : 32 * 256 : 256] = winner
    assert "forced" in ij.at(x)[index].explain(verb, values)
    assert_same(getattr(ij.at(x)[index], verb)(values), np.float32([winner, -winner]).repeat(32))


@pytest.mark.parametrize("dtype", ["f4", ">f8"])
@pytest.mark.parametrize("first", [0, 3, 1000, 1003])
@pytest.mark.parametrize("slot", [7, -1])
def test_a_copy_that_took_minus_zero_long_ago_still_gives_way_to_zero(force, dtype, first, slot):
    """A negative index takes another loop than the others do."""
    force("private")
    index, values = np.arange(9000) % 7, np.full(9000, -1, dtype)
    index[first], values[first] = slot, -0.0
    index[2500], values[2500] = 7, 0.0
    x = np.full(8, -np.inf, dtype)
    assert "private, because it was forced" in ij.at(x)[index].explain("max", values)
    assert_same(ij.at(x)[index].max(values), np.array([-1] * 7 + [0.0], dtype))


@pytest.mark.parametrize("name", ["direct", "private", "partitioned"])
@pytest.mark.parametrize(
    ("verb", "dtype", "step"),
    [("max", "f4", 1), ("min", "f8", 1), ("max", "f8", 2), ("min", ">f4", 1)],
)
def test_special_values_among_ordinary_ones_in_an_extreme(force, name, verb, dtype, step):
    """Each pair of values meets in a slot of its own, at each place of a group of positions."""
    force(name)
    rng = np.random.default_rng(0)
    kinds = np.array([0.0, -0.0, np.nan, np.inf, -np.inf, 1, -1], dtype)
    pairs = np.stack(np.meshgrid(kinds, kinds), -1).reshape(-1, 2).repeat(20, 0)
    index, values = np.full(1 << 19, len(pairs)), np.full((1 << 19) * step, 2, dtype)[::step]
    places = np.sort(rng.choice(len(index), pairs.size, replace=False))
    index[places], values[places] = np.arange(len(pairs)).repeat(2), pairs.ravel()
    x = np.full(len(pairs) + 1, -np.inf if verb == "max" else np.inf, dtype)
    expected = scatter(verb, x, index, values)
    assert "forced" in ij.at(x)[index].explain(verb, values)
    assert_same(getattr(ij.at(x)[index], verb)(values), expected)


@pytest.mark.parametrize(("count", "copied"), [(4500, True), (600, False)])
def test_wide_rows_get_copies_only_beside_a_far_larger_update(set_threads, count, copied):
    set_threads(3)
    rng = np.random.default_rng(0)
    x, index = np.ones((7, 1001), "f4"), rng.integers(7, size=count)
    chosen = check("add", x, index, random_array(rng, (count, 1001), "f4"))
    assert (chosen == "private") == copied


@pytest.mark.parametrize("order", "CF")
def test_runs_are_summed_in_each_of_many_slices(set_threads, order):
    set_threads(3)
    rng = np.random.default_rng(0)
    x, index = np.ones((20, 900), "f4", order), draw(rng, "runs", 3001, 900)
    values = random_array(rng, (20, 3001), "f4")
    expected = x.copy()
    np.add.at(expected, (slice(None), index), values)
    plan = ij.compile("x[:, i] += v")
    assert strategy_of(plan, x, index, values) == ("runs" if order == "C" else "direct")
    assert_same(plan(x, index, values), expected)


@pytest.mark.parametrize(("width", "dtype"), [(8, "f4"), (70, "f4"), (37, "f8"), (150, "f2")])
def test_hot_rows_round_alike_whether_or_not_their_values_are_transposed(force, width, dtype):
    """Narrow rows in long runs don't: those that registers can hold have fewer totals."""
    force("hot")
    rng = np.random.default_rng(0)
    keys = rng.integers(900, size=101)
    index = (np.tile(keys.repeat(5), 6) if width == 8 else keys.repeat(30))[7:]
    index[::97] = 900
    values = rng.standard_normal((len(index), width)).astype(dtype)
    plan = ij.compile("x[i] += v", mode="fill")
    sums = []
    for order in "CF":
        arguments = np.ones((900, width), dtype), index, np.asarray(values, order=order)
        assert strategy_of(plan, *arguments) == "hot"
        sums.append(plan(*arguments))
    assert_same(*sums)
    expected = np.ones((901, width))
    np.add.at(expected, index, values)
    np.testing.assert_allclose(sums[1], expected[:-1], rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("name", [name for name in JOBS if name != "grouped"])
def test_ordered_sums_equal_numpys_bit_for_bit(set_threads, reach, name, dtype):
    reach(name)
    x, index, values = job(name, dtype)
    expected = x.copy()
    np.add.at(expected, index, values)
    for threads, hint in [(1, "auto"), (2, "frequent"), (7, "sorted")]:
        set_threads(threads)
        assert_same(ij.at(x)[index].add(values, copy=True, ordered=True, duplicates=hint), expected)
    transposed = ij.at(x)[index.reshape(-1, 20).T].T
    assert_same(transposed.add(values.reshape(-1, 20), ordered=True), expected)


@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "f8", "c16"])
@pytest.mark.parametrize("row", [(), (3,)])
def test_a_last_mask_is_compacted(set_threads, dtype, row):
    rng = np.random.default_rng(0)
    plan = ij.compile("x[mask]")
    for threads, count, density in [(1, 1000, 0.5), (2, 300_001, 0.001), (7, 300_063, 0.99)]:
        set_threads(threads)
        x = fenced(random_array(rng, (count, *row), dtype))
        mask = fenced(rng.random(count) < density)
        assert strategy_of(plan, x, mask) == "compact"
        assert_same(plan(x, mask, out=fenced(np.zeros_like(x[mask]))), x[mask])


def test_a_masked_write_of_a_scalar_lists_no_positions():
    report = ij.at(np.zeros(1000))[np.arange(1000) % 3 == 0].explain("set", 1.0)
    assert re.search(r"if t\d+: x\[", report)
    assert "lookup" not in report


def test_wide_rows_that_mostly_share_a_key_are_summed_by_key(set_threads):
    set_threads(3)
    rng = np.random.default_rng(0)
    index = np.where(rng.random(2000) < 0.8, 5, 77)
    values = random_array(rng, (len(index), 1001), "f4")
    assert check("add", fenced(np.ones((900, 1001), "f4")), index, values) == "hot"


@pytest.mark.parametrize(
    ("threads", "updates", "strategy"),
    [(2, 2_400_000, "widened"), (2, 900_000, "carried"), (8, 2_400_000, "carried")],
)
def test_sorted_halves_are_widened_however_large_if_dense_and_on_few_threads(
    set_threads, retune, threads, updates, strategy
):
    set_threads(threads)
    retune(shared_cache=1 << 20)
    rng = np.random.default_rng(0)
    index = np.sort(rng.integers(1_200_000, size=updates))
    values = random_array(rng, index.shape, "f2")
    assert check("add", fenced(np.ones(1_200_000, "f2")), index, values) == strategy


def test_skipped_positions_do_not_pass_for_a_run_or_a_hot_key():
    rng = np.random.default_rng(0)
    labels = np.where(rng.random(200_000) < 0.01, rng.integers(1000, size=200_000), -1)
    plan = ij.sum(np.ones(len(labels)), by=ij.groups(labels, 1000)).explain()
    assert "strategy: private" in plan
