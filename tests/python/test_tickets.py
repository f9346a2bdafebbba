"""Rows that are worked out from their positions' tickets have the bits of a plain loop."""

import numpy as np
import pytest
from arrays import assert_same, fenced

import indexjit as ij

pytestmark = pytest.mark.usefixtures("compiled")

COUNT, ROWS, SOURCES = 5001, 700, 300

# A value, and what its ticket holds beside the key.
VALUES = [
    "v",  # A coordinate.
    "h[s]",  # A lookup.
    "h[i]",  # The destination's own lookup.
    "w[:, None] * h[s] + bias",
    "w[s][:, None] * v - h[t[s]] / 4",
    "w[:, None]",  # A value that is the same along the row.
    "bias",  # Nothing.
    "where(w[:, None] > 0, h[s], v)",  # A truth.
    "h[s][:, ::-1]",
    "h[k]",  # A lookup that is the same for all positions is made again.
]


def operands(width, dtype="f4", count=COUNT):
    rng = np.random.default_rng(0)
    shapes = {"x": (ROWS, width), "v": (count, width), "h": (ROWS, width), "w": count}
    names = {name: rng.standard_normal(shape) for name, shape in (shapes | {"bias": width}).items()}
    if np.dtype(dtype).kind == "c":
        names = {name: array + 1j * array[::-1] for name, array in names.items()}
    return {name: (array * 9).astype(dtype) for name, array in names.items()} | {
        "i": rng.integers(-ROWS, ROWS, count),
        "s": rng.integers(-SOURCES, SOURCES, count).astype("i2"),
        "t": rng.integers(ROWS, size=SOURCES),
        "k": np.array(5),
    }


def run(text, names, **options):
    plan = ij.compile(text, ordered=True, **options)
    arguments = [fenced(names[name]) for name in plan.parameters]
    assert "strategy: ticketed, because it was forced" in plan.explain(*arguments)
    return plan(*arguments)


def added(x, index, values):
    result = x.copy()
    np.add.at(result, index, values)
    return result


@pytest.fixture(autouse=True)
def ticketed(set_threads, force):
    set_threads(3)
    force("ticketed")


@pytest.mark.parametrize("width", [16, 77])
@pytest.mark.parametrize("value", VALUES)
def test_each_kind_of_field(value, width):
    names = operands(width)
    expected = added(names["x"], names["i"], eval(value, {"where": np.where}, names))
    assert_same(run(f"x[i] += {value}", names), expected)


@pytest.mark.parametrize("dtype", ["i1", ">f8", "c16"])
def test_fields_of_other_types(dtype):
    names = operands(48, dtype)
    names["w"] = names["w"].real.round().astype(dtype)  # So a complex product rounds only once.
    expected = added(names["x"], names["i"], names["w"][:, None] * names["h"][names["s"]])
    assert_same(run("x[i] += w[:, None] * h[s]", names), expected)


def test_a_void_source_is_filled_and_a_void_key_skipped():
    names = operands(40)
    x, i, w, h, s = (names[name] for name in "xiwhs")
    i[::7], s[::3] = ROWS, 30_000
    rows = np.where(s[:, None] < ROWS, h[s.clip(max=ROWS - 1)], np.float32(2))
    expected = added(x, i[i < ROWS], (w[:, None] * rows)[i < ROWS])
    assert_same(run("x[i] += w[:, None] * h[s]", names, mode="fill", fill_value=2), expected)


def test_a_sum_by_labels_never_reads_for_an_element_in_no_group():
    names = operands(40)
    names["g"] = names.pop("i")
    members = names["g"] >= 0
    expected = added(0 * names["x"], names["g"][members], names["h"][names["s"]][members]) + 0
    assert_same(run(f"sum(h[s], by=groups(g, {ROWS}))", names) + 0, expected)


def test_several_axes_of_positions():
    rng = np.random.default_rng(0)
    x, v = rng.standard_normal((3, 50, 24), "f4"), rng.standard_normal((3, 40, 70, 24), "f4")
    i = rng.integers(50, size=(40, 70))
    assert_same(run("x[:, i] += v", {"x": x, "i": i, "v": v}), added(x, (slice(None), i), v))


@pytest.mark.parametrize("shape", [(4, 16), (3, 3), (2, 100), (5, 2, 8), (300, 8)], ids=str)
@pytest.mark.parametrize(
    "value", ["a[..., None] * h[s]", "v * b[..., None]", "h[s][..., ::-1]", "a[..., None]"]
)
def test_one_ticket_for_a_stack_of_rows(retune, value, shape):
    """The last shape is too large for that, and so has a ticket for each row."""
    retune(round_bytes=4000)
    rng = np.random.default_rng(0)
    x, h = rng.standard_normal((2, 90, *shape), "f4")
    v, (i, s) = rng.standard_normal((701, *shape), "f4"), rng.integers(-90, 90, (2, 701))
    names = {"x": x, "h": h, "v": v, "i": i, "s": s, "a": v[..., 0].copy(), "b": h[0, ..., 0]}
    assert_same(run(f"x[i] += {value}", names), added(x, i, eval(value, {}, names)))


def test_each_row_of_a_stack_may_have_an_index_of_its_own():
    rng = np.random.default_rng(0)
    x, h = rng.standard_normal((2, 90, 4, 16), "f4")
    i, s, heads = rng.integers(90, size=701), rng.integers(90, size=(701, 4)), np.arange(4)
    names = {"x": x, "i": i, "h": h, "s": s, "heads": heads}
    assert_same(run("x[i] += h[s, heads]", names), added(x, i, h[s, heads]))


def test_lookups_beyond_32_bits():
    """The table's rows overlap, and all but a few of its pages are never touched."""
    rng = np.random.default_rng(0)
    memory = np.zeros((1 << 32) + 4096, "u1")
    memory[-4096:] = rng.integers(1, 256, 4096)
    h = np.lib.stride_tricks.sliding_window_view(memory, 64)
    i, s = rng.integers(ROWS, size=COUNT), len(h) - 1 - rng.integers(4000, size=COUNT)
    x, plan = np.zeros((ROWS, 64), "u1"), ij.compile("x[i] += h[s]")
    expected = added(x, i, h[s])
    assert "strategy: ticketed" in plan.explain(x, i, h, s)
    assert_same(plan(x, i, h, s), expected)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("round_bytes", [1 << 17, 1 << 30])
@pytest.mark.parametrize(
    ("name", "row"),
    [
        ("partitioned", (1,)),
        ("partitioned", (3,)),
        ("ticketed", (25,)),
        ("ticketed", (3, 8)),
        ("ticketed", (7, 11)),
    ],
)
@pytest.mark.parametrize(("reduction", "ufunc"), [("sum", np.add), ("max", np.maximum)])
def test_buckets_start_a_result_in_used_memory(
    force, retune, set_threads, threads, round_bytes, name, row, reduction, ufunc
):
    """Odd rows, and odd stacks of heads, reach from one bucket into the next."""
    rng, groups = np.random.default_rng(0), 2**21 // (4 * int(np.prod(row))) + 1
    h = rng.integers(-9, 9, (50, *row)).astype("f4")
    labels = rng.permutation(np.arange(groups).repeat(rng.choice([0, 1, 1, 1, 2], groups)))
    source = rng.integers(50, size=len(labels))
    w = rng.integers(1, 4, (len(labels), *row[:-1], 1)).astype("f4")
    expected = np.full((groups, *row), 0 if reduction == "sum" else -np.inf, "f4")
    ufunc.at(expected, labels, w * h[source])
    plan = ij.compile(f"{reduction}(w * h[source], by=groups(labels, n))")
    force(name)
    retune(core_cache=1 << 18, round_bytes=round_bytes)
    set_threads(threads)
    assert f"strategy: {name}" in plan.explain(w, h, source, labels, groups)
    for _ in range(2):
        result = plan(w, h, source, labels, groups)
        assert_same(result, expected)
        result[...] = np.nan  # The next result gets this memory.
        del result
