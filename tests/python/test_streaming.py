"""Results that are stored past the caches. A tiny shared cache makes small ones count as large."""

import numpy as np
import pytest
from arrays import assert_same, fenced, fenced_bytes, random_array

import indexjit as ij

GUARD = 0xA5


@pytest.fixture(autouse=True)
def tiny_caches(compiled, retune):
    retune(
        core_cache=1024, shared_cache=4096, buffered_bytes=1, piece_cost=100_000, raced_cost=1 << 62
    )


def assert_fills_only(run, expected, misalignment):
    """`run(out)` must write all of `out`, which starts that far into a cache line, and no more."""
    memory = fenced_bytes(expected.nbytes + 192, at_end=False)
    memory[:] = GUARD
    start = 64 + misalignment
    out = np.ndarray(expected.shape, expected.dtype, memory, start)
    run(out)
    assert_same(out, expected)
    assert (memory[:start] == GUARD).all()
    assert (memory[start + expected.nbytes :] == GUARD).all()


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    ("dtype", "row"),
    [("u1", ()), ("f4", ()), ("c16", ()), ("f4", (3,)), ("i2", (50,)), ("f8", (2, 7))],
    ids=str,
)
def test_reads_are_streamed_at_any_alignment(set_threads, threads, dtype, row):
    set_threads(threads)
    rng = np.random.default_rng(0)
    x, i = fenced(random_array(rng, (300, *row), dtype)), fenced(rng.integers(-300, 300, 20_011))
    plan = ij.compile("x[i]")
    assert "streaming the result" in plan.explain(x, i)
    assert_same(plan(x, i), x[i])
    for misalignment in (0, 1, 16, 63):
        assert_fills_only(lambda out: plan(x, i, out=out), x[i], misalignment)


def test_a_cpu_without_avx_streams_by_narrower_stores(retune):
    retune(streamed_store_bytes=16)
    rng = np.random.default_rng(0)
    x, i = fenced(random_array(rng, (300, 3), "f4")), fenced(rng.integers(-300, 300, 20_011))
    plan = ij.compile("x[i]")
    assert "streaming the result" in plan.explain(x, i)
    for misalignment in (0, 1, 48):
        assert_fills_only(lambda out: plan(x, i, out=out), x[i], misalignment)


@pytest.mark.parametrize("width", [1, 15, 1023, 1025, 4096, 4097])
@pytest.mark.parametrize("text", ["x[i] * 2 + x[0]", "x[i[:, None], c]", "x[i][:, ::-1]"])
def test_rows_of_any_width_are_worked_out_whole(set_threads, text, width):
    set_threads(2)
    rng = np.random.default_rng(1)
    names = {
        "x": fenced(random_array(rng, (9, width), "f4")),
        "i": rng.integers(9, size=40_000 // width + 2),
        "c": rng.integers(width, size=width),
    }
    plan = ij.compile(text)
    arguments = [names[name] for name in plan.parameters]
    assert_fills_only(lambda out: plan(*arguments, out=out), eval(text, names), 4)


def test_a_destination_with_gaps_or_a_condition_is_not_streamed():
    x, i = np.arange(50.0), np.arange(9000) % 50
    out, expected = np.full(18_000, -1.0), np.full(18_000, -1.0)
    ij.compile("x[i]")(x, i, out=out[::2])
    expected[::2] = x[i]
    assert_same(out, expected)
    mask = np.arange(18_000) % 3 == 0
    assert "streaming" not in ij.at(out)[mask].explain("set", 7.0)
    ij.at(out)[mask].set(7.0)
    expected[mask] = 7
    assert_same(out, expected)


def test_a_slice_of_a_destination_takes_its_rows_in_place():
    x, i = np.arange(150.0).reshape(50, 3), np.arange(5000) % 50
    out, expected = np.zeros((5010, 3)), np.zeros((5010, 3))
    plan = ij.compile("out[7:-3] = x[i]")
    assert "streaming the result" in plan.explain(out, x, i)
    expected[7:-3] = x[i]
    assert_same(plan(out, x, i), expected)


def test_a_bad_index_is_found_and_leaves_a_written_array_alone(set_threads):
    set_threads(2)
    x, i, out = np.arange(50.0), np.arange(30_000) % 50, np.zeros(30_000)
    i[20_001] = 50
    with pytest.raises(IndexError, match="position 20001"):
        ij.compile("x[i]")(x, i)
    with pytest.raises(IndexError, match="position 20001"):
        ij.compile("out[:] = x[i]")(out, x, i)
    assert not out.any()


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("share", [0.05, 0.2, 0.97, 1])
@pytest.mark.parametrize(("dtype", "row"), [("u1", ()), ("f4", ()), ("f8", (5,))], ids=str)
def test_what_a_mask_keeps_is_streamed(set_threads, threads, share, dtype, row):
    set_threads(threads)
    rng = np.random.default_rng(2)
    x = fenced(random_array(rng, (7, 9001, *row), dtype))
    mask = fenced(rng.random((7, 9001)) < share)
    mask[2, 500:] &= share == 1  # Whole blocks then keep nothing.
    plan = ij.compile("x[mask]")
    assert_same(plan(x, mask), x[mask])
    assert_fills_only(lambda out: plan(x, mask, out=out), x[mask], 8)


@pytest.mark.parametrize("width", [16, 64, 100, 528])
@pytest.mark.parametrize("reduction", ["sum", "mean", "max"])
def test_totals_of_segments_have_the_same_bits_when_streamed(set_threads, retune, reduction, width):
    set_threads(3)
    rng = np.random.default_rng(3)
    offsets = np.cumsum([0, *rng.integers(12, size=300), 900, 0, 3])
    x, i = rng.standard_normal((70, width), "f4"), rng.integers(70, size=offsets[-1])
    plan = ij.compile(f"{reduction}(x[i], by=segments(offsets), empty=5)")
    retune(shared_cache=1 << 30, streamed_bytes=1 << 30)
    expected = plan(x, i, offsets)
    retune(shared_cache=4096)
    for misalignment in (0, 16):
        assert_fills_only(lambda out: plan(x, i, offsets, out=out), expected, misalignment)
