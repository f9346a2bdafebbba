"""Strings, dates, records and fp8 are moved whole; what can't be moved is refused."""

import array
import datetime

import ml_dtypes
import numpy as np
import pytest
import torch
from arrays import NUMBERS, OTHERS, assert_same, fenced, numbered, random_array

import indexjit as ij


@pytest.mark.parametrize(
    "dtype", [*NUMBERS[1:], *OTHERS, np.dtype(">c16"), np.dtype(">f2")], ids=str
)
def test_reads_and_sets_keep_every_bit(tier, dtype):
    rng = np.random.default_rng(0)
    x = fenced(np.frombuffer(rng.bytes(700 * dtype.itemsize), dtype))
    raw = x.view(f"V{dtype.itemsize}")
    index, mask = rng.permutation(700), rng.random(700) < 0.5
    for key in (index, mask):
        result = ij.at(x)[key].get()
        assert (result.dtype, result.tobytes()) == (dtype, raw[key].tobytes())
    assert ij.at(np.empty_like(x))[index].set(x).tobytes() == raw[np.argsort(index)].tobytes()
    filled = ij.at(x, mode="fill")[[700, 3]].get()
    assert filled.tobytes() == bytes(dtype.itemsize) + raw[3].tobytes()


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        ("U3", "ab"),
        ("U3", 12345),
        ("S2", b"xyz"),
        ("M8[s]", datetime.datetime(2020, 1, 2)),
        ("M8[s]", np.datetime64("NaT", "D")),
        (">m8[ms]", np.timedelta64(3, "s")),
        ("i2,f8", (1, 2.5)),
        (ml_dtypes.float8_e4m3fn, 2.5),
        (">f4", 2.5),
        (">c16", 1 - 2j),
        ("i8", "42"),
    ],
)
def test_scalars_are_converted_as_in_an_assignment(tier, dtype, value):
    x = np.zeros(3, dtype)
    expected = x.copy()
    expected[1] = value
    assert_same(ij.at(x)[[1]].set(value, copy=True), expected)
    assert_same(ij.at(x, mode="fill", fill_value=value)[[0, 9, 0]].get(), expected)
    assert_same(ij.at(x)[[False, True, False]].set(value, copy=True), expected)
    assert_same(ij.compile("x[i] = v")(x, [1], value), expected)


def test_long_doubles_are_moved():
    assert ij.at(np.zeros(2, np.longdouble))[[1]].set(3).tolist() == [0, 3]


def test_arrays_of_other_widths_and_units_are_converted_by_set():
    assert ij.at(np.zeros(2, "U3"))[[1, 0]].set(np.array(["abcde", "f"])).tolist() == ["f", "abc"]
    assert ij.at(np.zeros(1, "m8[s]"))[[0]].set(np.ones(1, "m8[m]")).astype(int).tolist() == [60]


def test_a_view_is_converted_by_set_as_an_array_is():
    short, expected = np.array(["ab", "cd"]), ["cd", "ab", ""]
    assert ij.at(np.zeros(3, "U4"))[[0, 1]].set(ij.at(short)[[1, 0]]).tolist() == expected
    assert ij.compile("x[:2] = y[i]")(np.zeros(3, "U4"), short, [1, 0]).tolist() == expected
    assert ij.at(np.zeros(2)).set(ij.at(np.array(["no", "2.5"]))[[1, 1]]).tolist() == [2.5] * 2
    assert ij.at(np.zeros(1, "U2")).set(ij.at(np.array([7]))[[0]] * 6).tolist() == ["42"]


def test_types_of_one_width_are_not_confused():
    seconds, days = np.ones(2, "M8[s]"), np.ones(2, "M8[D]")
    assert ij.at(seconds).set(ij.at(days), copy=True).astype(int).tolist() == [86_400] * 2
    with pytest.raises(TypeError, match="out has dtype"):
        ij.at(seconds).get(out=days)
    with pytest.raises(TypeError, match="must match"):
        ij.at(seconds).get(dtype="i8")


@pytest.mark.parametrize("dtype", OTHERS, ids=str)
def test_only_numbers_have_arithmetic(dtype):
    x = random_array(np.random.default_rng(0), (2,), dtype)
    unordered = [] if dtype.kind in "Mm" and dtype.isnative else [lambda v: v.max(x)]
    for compute in (lambda v: v.add(x), lambda v: (v + v).get(), *unordered):
        with pytest.raises(TypeError, match="arithmetic is not defined"):
            compute(ij.at(x))


@pytest.mark.parametrize("fields", [["f0", "f2"], ["f1"], ["f0", "f1"]])
def test_a_write_never_reaches_the_fields_that_a_view_leaves_out(fields):
    records = np.array([(1, 2, 3), (4, 5, 6)], "u1,u1,u2")
    some = records[fields]
    assert ij.at(some)[[1, 0]].get().tolist() == some[::-1].tolist()
    assert ij.at(some)[[0]].set(some[1], copy=True).tolist() == [some[1].item()] * 2
    with pytest.raises(TypeError, match="gaps, which may hold other fields"):
        ij.at(some)[[0]].set(some[1])
    with pytest.raises(TypeError, match="gaps, which may hold other fields"):
        ij.at(some.copy()).get(out=some)
    assert records.tolist() == [(1, 2, 3), (4, 5, 6)]


def test_records_with_the_padding_of_a_c_struct_can_be_written():
    x = np.zeros(2, np.dtype([("a", "u1"), ("b", "f8"), ("c", "i2")], align=True))
    assert ij.at(x)[[1]].set((1, 2, 3)).tolist() == [(0, 0, 0), (1, 2, 3)]


def test_elements_of_no_bytes_are_still_indexed():
    x = np.zeros(2, [])
    assert ij.at(x)[[True, False]].get().shape == (1,)
    with pytest.raises(IndexError, match="index 2"):
        ij.at(x)[[2]].get()


def test_any_nonzero_byte_is_true(tier):
    mask = np.array([0, 2, 255, 128] * 40, "u1").view(bool)
    assert_same(ij.at(numbered(160))[mask].get(), np.flatnonzero(mask))
    assert_same(ij.at(np.zeros(160, int)).add(mask), (numbered(160) % 4 != 0).astype(int))


def test_fp8_moves_between_libraries():
    x = torch.zeros(2, dtype=torch.float8_e5m2)
    ij.at(x)[[1]].set(np.array([1.5], ml_dtypes.float8_e5m2))
    assert ij.at(x, mode="fill", fill_value=4)[[1, 2]].get().float().tolist() == [1.5, 4]


def test_buffers_and_memory_maps_are_arrays(tmp_path):
    numbers = array.array("f", [1, 2, 3])
    assert ij.at(numbers)[2].add(1) is numbers
    assert ij.at(memoryview(numbers))[bytearray([2, 0])].get().tolist() == [4, 1]
    mapped = np.memmap(tmp_path / "table", "i2", "w+", shape=3)
    ij.at(mapped)[[2, 2]].add(4).flush()
    assert np.fromfile(tmp_path / "table", "i2").tolist() == [0, 0, 8]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: np.zeros(2, object), "Python objects"),
        (lambda: np.zeros(2, "i4,O"), "Python objects"),
        (lambda: np.zeros(2, np.dtypes.StringDType()), "variable-width strings"),
        (lambda: np.ma.zeros(2), "MaskedArray is not supported"),
        (lambda: np.matrix([[1]]), "matrix is not supported"),
        (lambda: torch.zeros(2).to_sparse(), "sparse"),
        (lambda: torch.zeros(2, device="meta"), "meta"),
    ],
)
def test_arrays_whose_meaning_would_be_lost_are_refused(make, message):
    with pytest.raises(TypeError, match=message):
        ij.at(make())[[0]].get()
    with pytest.raises(TypeError, match=message):
        ij.at(np.zeros(2)).add(make())


def test_a_new_style_dtype_is_moved_and_not_taken_for_a_number(tier):
    scaled = np._core._multiarray_umath._get_sfloat_dtype()
    x = np.arange(3.0).view(scaled(2.0))
    y = ij.at(x)[[2, 0]].get()
    assert (y.dtype, y.view("f8").tolist()) == (x.dtype, [2, 0])
    with pytest.raises(TypeError, match="not defined on _ScaledFloatTestDType"):
        ij.at(x)[[0]].add(x[:1])


@pytest.mark.parametrize("name", ["float4_e2m1fn_x2", "complex32"])
@pytest.mark.filterwarnings("ignore:ComplexHalf")
def test_types_that_only_pytorch_has_are_moved(tier, name):
    dtype = getattr(torch, name)
    bits = torch.arange(12, dtype=torch.uint8).reshape(3, 4)
    view = ij.at(bits.view(dtype))[[2, 0]]
    for y in (view.get(), view.get(dtype=dtype)):
        assert view.dtype == y.dtype == dtype
        assert torch.equal(y.view(torch.uint8), bits[[2, 0]])
    with pytest.raises(TypeError, match=f"NumPy has no element type for {name}"):
        np.asarray(view)


@pytest.mark.parametrize("name", ["int1", "int4", "uint2", "uint7", "bits4x2", "bits8"])
def test_tensors_of_sub_byte_integers_and_of_bits_are_refused(name):
    plain = torch.zeros(4, dtype=torch.uint8)
    dtype, read = getattr(torch, name), ij.compile("x[i]")
    for call in (
        lambda: read(plain.view(dtype), [0]),
        lambda: read(np.ones(4), plain.view(dtype)),
        lambda: read(plain, [0], out=plain[:1].view(dtype)),
        lambda: ij.at(plain).get(dtype=dtype),
    ):
        with pytest.raises(TypeError, match=f"torch.{name} is not supported"):
            call()


@pytest.mark.parametrize("text", ["(m & m)[i]", "(m[i] & m[i])", "where(m & m, m & m, False)[i]"])
def test_a_computed_truth_is_zero_or_one(compiled, text):
    m = np.uint8([[2, 0, 3, 1] * 20] * 5).view(bool)
    assert ij.compile(text)(m, np.array([1, 0])).view("u1").tolist() == [[1, 0, 1, 1] * 20] * 2
