"""Several writes into one array, which the compiler merges into one pass."""

import mmap

import numpy as np
import pytest
from arrays import assert_same, fenced, random_array

import indexjit as ij

COUNT = 40_003
CORNERS = [(0, 0), (0, 1), (1, 0), (1, 1)]
UFUNCS = {"+=": np.add, "max=": np.maximum, "min=": np.minimum}
DEPOSIT = """
    grid[i, j] += q
    grid[i, j + 1] += 2 * q
    grid[i + 1, j] -= 4 * q
    grid[i + 1, j + 1] += q * q
"""


def deposited(grid, i, j, q):
    grid = grid.copy()
    for down, right, share in (0, 0, q), (0, 1, 2 * q), (1, 0, -4 * q), (1, 1, q * q):
        np.add.at(grid, (i + down, j + right), share)
    return grid


def passes(plan, *args):
    return plan.explain(*args).count("strategy: ")


@pytest.mark.parametrize("dtype", ["f4", "i8"])
@pytest.mark.parametrize("layout", [np.s_[:, :], np.s_[::-1, ::2]])
def test_writes_to_one_array_are_one_pass(compiled, dtype, layout):
    rng = np.random.default_rng(1)
    grid = fenced(random_array(rng, (30, 80), dtype))[layout]
    i, j = rng.integers(-30, 29, COUNT), rng.integers(-5, 39, COUNT)
    q = random_array(rng, (COUNT,), dtype)
    plan, expected = ij.compile(DEPOSIT), deposited(grid, i, j, q)
    assert passes(plan, grid, i, j, q) == 1
    assert_same(plan(grid, i, j, q), expected)


def test_merged_writes_round_alike_on_any_threads_or_in_order(compiled, set_threads):
    rng = np.random.default_rng(2)
    (i, j), q = rng.integers(0, 9, (2, COUNT)), rng.standard_normal(COUNT)
    expected = deposited(np.zeros((10, 10)), i, j, q)
    results = []
    for threads in 1, 2, 7:
        set_threads(threads)
        results.append(ij.compile(DEPOSIT)(np.zeros((10, 10)), i, j, q))
        assert_same(results[-1], results[0])
    np.testing.assert_allclose(results[0], expected, 1e-9)
    assert_same(ij.compile(DEPOSIT, ordered=True)(np.zeros((10, 10)), i, j, q), expected)


def test_merged_writes_happen_whole_or_not_at_all(tier):
    grid, (i, j) = np.zeros((10, 10)), np.zeros((2, COUNT), int)
    j[-1] = 9
    with pytest.raises(IndexError, match=f"index 10 .*position {COUNT - 1}"):
        ij.compile(DEPOSIT)(grid, i, j, np.ones(COUNT))
    assert not grid.any()


def test_merged_writes_read_their_own_array_as_it_was(compiled):
    x, i = np.arange(1.0, 11), np.arange(COUNT) % 9
    expected = x + np.bincount(i, x[i + 1], 10) + np.bincount(i + 1, x[i], 10)
    assert_same(ij.compile("x[i] += y[i + 1]; x[i + 1] += y[i]")(x, i, x), expected)


@pytest.mark.parametrize("strategy", ["direct", "clustered", "partitioned"])
@pytest.mark.parametrize("far", [False, True])
@pytest.mark.parametrize(
    ("symbol", "dtype"), [("+=", "f4"), ("+=", "f8"), ("+=", "c8"), ("max=", "f8"), ("min=", "i1")]
)
def test_each_element_gets_merged_writes_point_by_point(
    compiled, set_threads, force, retune, symbol, dtype, far, strategy
):
    """Sums that round show the order. Negative indices interrupt the vectors."""
    retune(core_cache=1 << (10 if far else 24), round_bytes=1 << 20)
    set_threads(3)
    force(strategy)
    rng = np.random.default_rng(5)
    grid = fenced(random_array(rng, (150, 90), dtype))[::-1, 1:]
    i, j = (fenced(rng.integers(0, bound - 1, COUNT)) for bound in grid.shape)
    i[rng.integers(COUNT, size=300)] = -1
    q = fenced((30 * rng.standard_normal((4, COUNT))).astype(dtype))
    down, right = np.transpose(CORNERS)
    expected = grid.copy()
    UFUNCS[symbol].at(expected, (i[:, None] + down, j[:, None] + right), q.T)
    lines = (f"grid[i + {a}, j + {b}] {symbol} q[{2 * a + b}]" for a, b in CORNERS)
    plan = ij.compile("; ".join(lines))
    assert passes(plan, grid, i, j, q) == 1
    assert f"strategy: {strategy}" in plan.explain(grid, i, j, q)
    assert_same(plan(grid, i, j, q), expected)


@pytest.mark.parametrize("strategy", ["direct", "clustered", "partitioned", "private"])
@pytest.mark.parametrize(
    ("value", "options"),
    [("q", {}), ("3", {}), ("q[i]", {}), ("q", {"mode": "wrap"}), ("q", {"padding": 7})],
)
def test_eight_merged_writes(compiled, set_threads, force, retune, value, options, strategy):
    retune(core_cache=1 << 10)
    set_threads(2)
    force(strategy)
    rng = np.random.default_rng(6)
    y, q = fenced(rng.random((3, COUNT), "f4") * 18), fenced(random_array(rng, (COUNT,), "f4"))
    names = {"y": y, "q": q, "i": np.int64(y[0]), "j": np.int64(y[1]), "k": np.int64(y[2])}
    values = np.broadcast_to(eval(value, names), COUNT)
    text, expected = "i := int(y[0]); j := int(y[1]); k := int(y[2])", np.zeros((20, 20, 20), "f4")
    for n, (a, b, c) in enumerate(np.ndindex(2, 2, 2)):
        text += f"; grid[i + {a}, j + {b}, k + {c}] += {value} * {n}"
        index = np.array([names["i"] + a, names["j"] + b, names["k"] + c])
        kept = (index != options.get("padding")).all(0)
        np.add.at(expected, tuple(index[:, kept]), n * values[kept])
    plan, names["grid"] = ij.compile(text, **options), fenced(np.zeros_like(expected))
    assert_same(plan(*(names[name] for name in plan.parameters)), expected)


def test_many_threads_share_the_copies_of_merged_writes(compiled, set_threads):
    rng = np.random.default_rng(7)
    (i, j), q = rng.integers(0, 299, (2, 5 * COUNT)), rng.standard_normal(5 * COUNT)
    plan = ij.compile(DEPOSIT, copy=True)
    assert "private in 2 pieces" in plan.explain(np.zeros((300, 300)), i, j, q)
    set_threads(1)
    alone = plan(np.zeros((300, 300)), i, j, q)
    np.testing.assert_allclose(alone, deposited(np.zeros((300, 300)), i, j, q), atol=1e-9)
    set_threads(16)
    assert_same(plan(np.zeros((300, 300)), i, j, q), alone)


def test_writes_to_a_large_array_are_merged_only_if_they_share_their_indices(compiled):
    x, (i, j) = np.zeros(1 << 20), np.zeros((2, COUNT), int)
    assert passes(ij.compile("x[i] += 1; x[i + 1] += 2"), x, i) == 1
    assert passes(ij.compile("x[i] += 1; x[j] += 2"), x, i, j) == 2


@pytest.mark.parametrize("threads", [2, 5])
def test_threads_own_parts_of_a_large_grid_if_its_points_are_sorted(compiled, set_threads, threads):
    set_threads(threads)
    rng = np.random.default_rng(8)
    i, j = np.divmod(np.sort(rng.integers(899 * 899, size=5 * COUNT)), 899)
    q, plan = rng.standard_normal(len(i)), ij.compile(DEPOSIT, copy=True)
    args = np.zeros((900, 900)), i, j, q
    assert "strategy: clustered" in plan.explain(*args)
    shared = plan(*args)
    np.testing.assert_allclose(shared, deposited(np.zeros((900, 900)), i, j, q), atol=1e-9)
    set_threads(1)
    assert_same(plan(*args), shared)


@pytest.mark.parametrize("strategy", ["direct", "clustered", "partitioned"])
def test_a_bad_index_of_any_merged_write_is_found(compiled, set_threads, force, strategy):
    set_threads(2)
    force(strategy)
    for axis in 0, 1:
        grid, index = np.zeros((900, 900)), np.ones((2, COUNT), int)
        index[axis, 20_001] = 899
        with pytest.raises(IndexError, match=f"index 900 .*position 20001.*axis {axis}"):
            ij.compile(DEPOSIT)(grid, *index, np.ones(COUNT))
        assert not grid.any()


def test_writes_to_a_small_view_of_over_four_gibibytes(compiled):
    """Its elements are further apart than 32 bits can count. Only a few pages are touched."""
    no_reserve = 0x4000
    memory = mmap.mmap(-1, 5 << 30, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | no_reserve)
    x = np.frombuffer(memory, np.uint8)[:: 1 << 26]
    ij.compile("x[i] += 1; x[i + 1] += 2")(x, np.full(COUNT, 70))
    assert x.tolist() == [0] * 70 + [COUNT % 256, 2 * COUNT % 256] + [0] * 8
