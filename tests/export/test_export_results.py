"""Exported functions give the results, and the errors, of the plans that they come from."""

import ctypes
import itertools

import numpy as np
import pytest
from arrays import fenced
from export_cases import FORTRAN_PLANS, PLANS, assert_same_bits, check_against_plan
from exports import (
    INDEX_ERROR,
    MEMORY_ERROR,
    VALUE_ERROR,
    ZERO_DIVISION_ERROR,
    Details,
    Export,
    Failure,
    Options,
    failure_of,
)

NATIVE = {"cpu": "native"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("exports")


@pytest.fixture(scope="module")
def take(folder):
    return Export(folder, "x[i]", ["x:f32[rows,4]", "i:i64[n]"])


@pytest.fixture(scope="module")
def add(folder):
    return Export(folder, "x[i] += v", ["x:f32[rows]", "i:i64[n]", "v:f32[k]"], build=NATIVE)


@pytest.mark.parametrize("number", range(len(PLANS)), ids=[plan[0] for plan in PLANS])
def test_any_extents_give_what_the_plan_gives(folder, number):
    text, types, options = PLANS[number]
    export = Export(folder, text, types.split(), build=NATIVE if number % 2 else {}, **options)
    assert check_against_plan(export, types.split(), np.random.default_rng(number), 120) >= 10


@pytest.mark.parametrize(
    ("text", "types", "options"), FORTRAN_PLANS, ids=[plan[0] for plan in FORTRAN_PLANS]
)
def test_arguments_may_be_in_fortran_order(folder, text, types, options):
    export = Export(folder, text, types.split(), **options)
    assert export.header.count("] in Fortran order") == types.count(":F")
    assert check_against_plan(export, types.split(), np.random.default_rng(0), 120) >= 10


@pytest.mark.parametrize("height", ["3", "h"])
def test_large_sums_into_fortran_order(folder, height):
    types = [f"x:f32[{height},columns]:F", "i:i64[n]", f"v:f32[{height},n]:F"]
    export = Export(folder, "x[:, i] += v", types)
    rng, n = np.random.default_rng(0), 200_000
    v = np.asfortranarray(rng.integers(-4, 5, (3, n)), "f4")
    for columns in (64, 400_000):
        for i in patterns(rng, columns, n):
            got = export(np.zeros((3, columns), "f4", "F"), i, v, threads=3, workspace=True)
            np.testing.assert_array_equal(got, [np.bincount(i, row, columns) for row in v])
    assert max(export.tasks) > 1


@pytest.mark.parametrize(
    ("text", "types"),
    [
        ("sum(x[i] * x[j], axis=1)", "x:f32[50,40]:F i:i64[3000] j:i64[3000]"),
        ("x[i] += x[j]", "x:f32[50,40]:F i:i64[3000] j:i64[3000]"),
        ("sum(exp(x[i]) * x[j], axis=1)", "x:f32[50,40]:F i:i64[3000] j:i64[3000]"),
    ],
)
def test_a_table_that_is_copied_to_dense_rows_gives_the_bits_of_the_jit(folder, text, types):
    export, rng = Export(folder, text, types.split(), build=NATIVE), np.random.default_rng(0)
    plan = export.plan
    x, (i, j) = np.asfortranarray(rng.random((50, 40), "f4")), rng.integers(50, size=(2, 3000))
    assert "temporary: rows" in plan.explain(x, i, j)
    assert_same_bits(export(x.copy("F"), i, j, workspace=True), plan(x.copy("F"), i, j))


@pytest.mark.parametrize("text", ["exp(x[i, k:]) * w", "x[i, :k] * w", "x[i, :k] += w"])
def test_a_slice_that_turns_out_too_short_is_not_copied(folder, text):
    export = Export(folder, text, ["x:f32[50,8]:F", "i:i64[3000]", "k:i64", "w:f32[16]"])
    x = fenced(np.ones((8, 50), "f4")).T
    assert failure_of(export, x, np.arange(3000) % 50, 4, np.ones(16, "f4")).status == VALUE_ERROR


def patterns(rng, rows, n):
    yield rng.integers(0, rows, n)
    yield np.sort(rng.integers(0, min(rows, 50), n))
    yield rng.choice(rng.integers(0, rows, 5), n)
    # Hot where a sample is likely to look, with enough strays to overflow a log.
    yield np.where(rng.random(n) < 0.8, 3, rng.integers(0, rows, n))


@pytest.mark.parametrize("duplicates", ["auto", "rare", "frequent", "sorted"])
def test_any_hint_is_right_for_any_indices_on_any_threads(folder, duplicates):
    types = ["x:f32[rows]", "i:i64[n]", "v:f32[n]"]
    export = Export(folder, "x[i] += v", types, duplicates=duplicates)
    rng, n = np.random.default_rng(0), 200_000
    for rows in (64, 400_000):
        for i in patterns(rng, rows, n):
            whole, real = rng.integers(-4, 5, n), rng.standard_normal(n, np.float32)
            got = export(np.zeros(rows, np.float32), i, whole.astype(np.float32), workspace=True)
            np.testing.assert_array_equal(got, np.bincount(i, whole, rows))
            alone = export(np.zeros(rows, np.float32), i, real)
            for threads in (2, 7):
                x = np.zeros(rows, np.float32)
                assert_same_bits(export(x, i, real, threads=threads, workspace=True), alone)
    assert max(export.tasks) > 1


@pytest.mark.parametrize(("dtype", "row"), [("float32", ()), ("float64", (8,)), ("float16", (2,))])
def test_fixed_extents_round_sums_as_the_jit_does(folder, dtype, row):
    rng, rows, n = np.random.default_rng(1), 300, 100_000
    width = "".join(f",{extent}" for extent in row)
    types = [f"x:{dtype}[{rows}{width}]", f"i:i64[{n}]", f"v:{dtype}[{n}{width}]"]
    export = Export(folder, "x[i] += v", types, build=NATIVE)
    x, v = np.zeros((rows, *row), dtype), rng.standard_normal((n, *row)).astype(dtype)
    for i in patterns(rng, rows, n):
        assert_same_bits(export(x.copy(), i, v, workspace=True), export.plan(x.copy(), i, v))


def test_ordered_sums_equal_add_at(folder):
    export = Export(folder, "x[i] += v", ["x:f32[r]", "i:i32[n]", "v:f32[n]"], ordered=True)
    rng = np.random.default_rng(2)
    i, v = rng.integers(0, 9, 100_000, np.int32), rng.standard_normal(100_000, np.float32)
    expected = np.zeros(9, np.float32)
    np.add.at(expected, i, v)
    assert_same_bits(export(np.zeros(9, np.float32), i, v, threads=4), expected)


def test_the_workspace_covers_any_share_of_a_mask(folder):
    export = Export(folder, "x[i[m]] += 1", ["x:f16[r]", "i:i64[n]", "m:bool[n]"])
    rng = np.random.default_rng(3)
    i = rng.integers(0, 500, 60_000)
    for share in (0, 0.01, 0.06, 0.5, 1):
        m = rng.random(i.size) < share
        got = export(np.zeros(500, np.float16), i, m, threads=3, workspace=True)
        np.testing.assert_array_equal(got, np.bincount(i[m], minlength=500))


def test_the_workspace_covers_a_copy_that_only_fewer_rows_would_take(folder):
    types = ["x:f16[7000,39]", "i:i64[7900]", "m:bool[7900]", "v:f16[7900,39]"]
    export = Export(folder, "x[i[m]] += v[m]", types)
    i, v = np.random.default_rng(0).integers(7000, size=7900), np.ones((7900, 39), np.float16)
    for count in (6999, 7000, 7500, 7845, 7846, 7900):
        got = export(np.zeros((7000, 39), "f2"), i, np.arange(7900) < count, v, workspace=True)
        assert (np.bincount(i[:count], minlength=7000) == got.T).all()


def test_a_large_mask_is_compacted_on_threads(folder):
    export = Export(folder, "x[m]", ["x:i32[n]", "m:bool[n]"], build=NATIVE)
    x = np.arange(1_000_000, dtype=np.int32)
    assert export.shape({"n": 12}) == [12]
    np.testing.assert_array_equal(export(x, x % 3 == 0, threads=4), x[::3])
    assert min(export.tasks) > 1


def test_a_bad_index_is_described(take):
    i = np.zeros(100_000, np.int64)
    i[[70_001, 90_000]] = -4, 3
    failure = failure_of(take, np.zeros((3, 4), np.float32), i, threads=4)
    details = failure.details
    assert failure.status == INDEX_ERROR
    assert details.message == b"an index in `i` is out of bounds for axis 0"
    assert (details.position, details.index, details.axis, details.axis_size) == (70_001, -4, 0, 3)


def test_a_computed_index_and_a_zero_divisor_are_described(folder):
    export = Export(folder, "x[0, i // d]", ["x:f32[1,c]", "i:i8[2,n]", "d:i8[n]"])
    x, i = np.zeros((1, 5), np.float32), np.array([[1, 2, 3], [4, 90, 6]], np.int8)
    failure = failure_of(export, x, i, np.array([1, 1, 0], np.int8))
    assert (failure.status, failure.details.position) == (ZERO_DIVISION_ERROR, 2)
    details = failure_of(export, x, i, np.array([1, 2, 3], np.int8)).details
    assert (details.position, details.index, details.axis, details.axis_size) == (4, 45, 1, 5)


@pytest.mark.parametrize("n", [5, 200_000])
@pytest.mark.parametrize("rows", [8, 1_000_000])
def test_a_failed_write_changes_nothing(add, rows, n):
    for i in patterns(np.random.default_rng(4), rows, n):
        x, i[-1] = np.zeros(rows, np.float32), rows
        failure = failure_of(add, x, i, np.ones(n, np.float32), threads=3)
        assert (failure.status, failure.details.position) == (INDEX_ERROR, n - 1)
        assert not x.any()


def test_a_small_workspace_is_an_error_that_changes_nothing(add):
    x, i = np.zeros(9, np.float32), np.arange(200_000) % 3
    failure = failure_of(add, x, i, np.ones(i.size, np.float32), workspace=100)
    assert (failure.status, failure.details.message) == (
        MEMORY_ERROR,
        b"the workspace is too small",
    )
    assert not x.any()


def test_filling_into_an_empty_array_writes_nowhere(folder):
    export = Export(folder, "x[i] += 1", ["x:f32[r]", "i:i64[n]"], mode="fill", duplicates="rare")
    assert export(np.zeros(0, np.float32), np.zeros(200_000, np.int64)).shape == (0,)


def test_named_extents_never_broadcast(add):
    failure = failure_of(add, np.zeros(3, np.float32), np.arange(3), np.ones(1, np.float32))
    assert failure.status == VALUE_ERROR
    assert b"(k,) could not be broadcast to shape (n,)" in failure.details.message


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ({"n": -1}, b"`n` is negative"),
        ({"rows": 2**60}, b"`x` is too large"),
        ({"n": 2**59}, b"result"),
    ],
)
def test_impossible_extents_are_refused(take, sizes, message):
    x, i = np.zeros((3, 4), np.float32), np.arange(2)
    failure = failure_of(take, x, i, out=x[:2].copy(), **sizes)
    assert failure.status == VALUE_ERROR
    assert message in failure.details.message
    with pytest.raises(Failure):
        take.shape({"rows": 3, "n": 2} | sizes)
    assert take.workspace_size({"rows": 3, "n": 2} | sizes) == 0


def test_a_null_array_is_refused_unless_it_is_empty(take):
    failure = failure_of(take, np.zeros((0, 4), np.float32), np.arange(2), rows=2)
    assert (failure.status, failure.details.message) == (VALUE_ERROR, b"`x` is null")


def test_options_are_read_only_as_far_as_their_size(take):
    x, details = np.zeros((3, 4), np.float32), Details()
    values = take.bind([x, np.array([3])]) | {"out": np.zeros(4, np.float32)}
    for size, status in [(0, VALUE_ERROR), (Options.error.offset, INDEX_ERROR)]:
        options = Options(size, error=ctypes.pointer(details))
        assert take.invoke("", values | {"options": ctypes.byref(options)}) == status
        assert details.message is None
    assert take.invoke("", values | {"options": None}) == INDEX_ERROR


def test_arguments_may_overlap_the_destination(take, add):
    x = np.arange(12, dtype=np.float32).reshape(3, 4)
    expected = x[::-1].copy()
    np.testing.assert_array_equal(take(x, np.array([2, 1, 0]), out=x), expected)
    y = np.array([1, 2, 4, 8], np.float32)
    assert add(y, np.array([1, 2, 3]), y[:3], workspace=128).tolist() == [1, 3, 6, 12]


def test_a_write_from_its_own_destination_takes_memory_of_the_updates_size(folder):
    export = Export(folder, "x[i] += x[j]", ["x:f32[r,8]", "i:i64[n]", "j:i64[n]"])
    assert export.workspace_size({"r": 10**9, "n": 100}) < 10_000


@pytest.mark.parametrize("dtype", ["f16", "f32", "c128"])
@pytest.mark.parametrize("row", ["", ",3", ",c"])
def test_extreme_extents_have_a_workspace_size(folder, dtype, row):
    types = [f"x:{dtype}[r{row}]", "i:i64[n]", f"v:{dtype}[n{row}]"]
    export = Export(folder, "x[i] += v", types)
    powers = [0, 1, 3, 20, 31, 32, 40, 48, 55, 58, 59, 60, 61, 62]
    extents = [0, *(1 << power for power in powers), 2**63 - 1]
    for r, n, c in itertools.product(extents, extents, extents if row == ",c" else [1]):
        assert export.workspace_size({"r": r, "n": n, "c": c}) < 2**63
    assert 0 < export.workspace_size({"r": 1 << 56, "n": 1 << 20, "c": 1}) < 2**30


@pytest.mark.parametrize(("dtype", "bound"), [("i64", -(2**63)), ("u64", 2**64 - 1)])
def test_extreme_bounds_of_a_slice_are_clamped(folder, dtype, bound):
    export = Export(folder, "x[a:b:s]", ["x:i64[n]", f"a:{dtype}", f"b:{dtype}", f"s:{dtype}"])
    x, kind = np.arange(5), np.int64 if dtype == "i64" else np.uint64
    for a, b, s in itertools.product([bound, 1], [bound, 3], [bound, 1]):
        assert export(x, kind(a), kind(b), kind(s)).tolist() == list(range(5))[a:b:s]


@pytest.mark.parametrize(("keys", "counts"), [(4, range(740, 760)), (8, range(2990, 3010))])
def test_the_workspace_suffices_for_few_logs_of_wide_rows(folder, keys, counts):
    export = Export(folder, "x[i] += v", ["x:f32[r,1024]", "i:i64[n]", "v:f32[n,1024]"])
    rng = np.random.default_rng(0)
    for count in counts:
        i = np.where(rng.random(count) < 0.7, 0, rng.integers(keys, size=count))
        x, v = np.zeros((5000, 1024), "f4"), np.ones((count, 1024), "f4")
        assert (np.bincount(i) == export(x, i, v, workspace=True)[:keys].T).all()
