"""Large jobs take the same loops in an export as in the JIT, and need no kernel that it lacks."""

import numpy as np
import pytest
from export_cases import assert_same_bits
from exports import Export


def check(folder, text, types, *arguments):
    export = Export(folder, text, types.split(), build={"cpu": "native"})
    expected = export.plan(*(np.copy(each) if np.ndim(each) else each for each in arguments))
    for threads in (1, 3):
        copies = (np.copy(each) if np.ndim(each) else each for each in arguments)
        assert_same_bits(export(*copies, threads=threads, workspace=True), expected)


@pytest.mark.parametrize("symbol", ["+=", "max="])
@pytest.mark.parametrize("width", ["64", "w"])
def test_runs_of_halves(tmp_path, symbol, width):
    i = np.arange(500).repeat(64)
    v = np.random.default_rng(0).integers(-9, 10, (len(i), 64)).astype("f2")
    types = f"x:f16[rows,{width}] i:i64[n] v:f16[n,{width}]"
    check(tmp_path, f"x[i] {symbol} v", types, np.zeros((500, 64), "f2"), i, v)


@pytest.mark.parametrize(
    ("text", "types"),
    [
        ("mean(v, by=segments(p))", "v:f32[n,3] p:i64[ends]"),
        ("max(v[i], by=segments(p))", "v:f32[n,3] i:i64[n] p:i64[ends]"),
        ("logsumexp(v, by=segments(p))", "v:f32[n,3] p:i64[ends]"),
    ],
)
@pytest.mark.parametrize("count", [0, 5, 30_000])
def test_short_segments_of_narrow_rows(tmp_path, text, types, count):
    rng = np.random.default_rng(0)
    p = np.cumsum([0, *rng.poisson(3, count)])
    v, i = rng.standard_normal((p[-1], 3), "f4"), rng.permutation(p[-1])
    check(tmp_path, text, types, *([v, i, p] if "[i]" in text else [v, p]))


@pytest.mark.parametrize("text", ["mean(v, by=segments(p))", "max(v[i], by=segments(p))"])
@pytest.mark.parametrize("count", [0, 5, 40, 30_000])
def test_uneven_segments_of_scalars(tmp_path, text, count):
    rng = np.random.default_rng(0)
    p = np.cumsum([0, *rng.poisson(18, count)])
    v, i = rng.standard_normal(p[-1], "f4"), rng.permutation(p[-1])
    types = "v:f32[n] i:i64[n] p:i64[ends]" if "[i]" in text else "v:f32[n] p:i64[ends]"
    check(tmp_path, text, types, *([v, i, p] if "[i]" in text else [v, p]))


def test_a_few_keys_in_runs_with_a_named_width(tmp_path):
    export = Export(tmp_path, "x[i] += v", ["x:f32[rows,w]", "i:i64[n]", "v:f32[n,w]"])
    rng = np.random.default_rng(0)
    for width in [1] * 12 + [2, 4, 5, 15, 16]:
        i = rng.integers(20, size=8000).repeat(13)
        v = rng.integers(-9, 10, (len(i), width)).astype("f4")
        x, expected = np.zeros((2, 2_000_000 // width, width), "f4")
        np.add.at(expected, i, v)
        assert_same_bits(export(x, i, v), expected)


@pytest.mark.parametrize(("dtype", "name"), [("f4", "f32"), ("f2", "f16")])
@pytest.mark.parametrize("rows", [3000, 90_000])
def test_one_dominant_key(tmp_path, dtype, name, rows):
    rng = np.random.default_rng(0)
    i = np.where(rng.random(60_000) < 0.7, 5, rng.integers(rows, size=60_000))
    v, types = rng.standard_normal(len(i)).astype(dtype), f"x:{name}[rows] i:i64[n] v:{name}[n]"
    check(tmp_path, "x[i] += v", types, np.zeros(rows, dtype), i, v)


def test_complex_runs(tmp_path):
    i = np.arange(900).repeat(50)
    v = (np.random.default_rng(0).integers(9, size=(len(i), 2)) @ [1, 1j]).astype("c8")
    check(tmp_path, "x[i] += v", "x:c64[rows] i:i64[n] v:c64[n]", np.zeros(900, "c8"), i, v)


@pytest.mark.parametrize("count", [0, 5])
def test_short_passes_in_many_rows_or_in_one(tmp_path, count):
    rng = np.random.default_rng(0)
    x, k = np.zeros((9000, 300), "f4"), rng.integers(300, size=(9000, count))
    v, rows = np.ones(count, "f4"), np.arange(9000)[:, None]
    check(tmp_path, "x[r, k] += v", "x:f32[n,w] r:i64[n,1] k:i64[n,m] v:f32[m]", x, rows, k, v)
    check(tmp_path, "x[r, k] += v", "x:f32[n,w] r:i64 k:i64[n,m] v:f32[m]", x, 3, k, v)
