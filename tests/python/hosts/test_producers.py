"""Other libraries' arrays, which offer only DLPack, the buffer protocol or `__array__`."""

import array
import ctypes
import mmap
import weakref

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import indexjit as ij


class Producer:
    def __init__(self, data):
        self.data = data

    def __dlpack__(self, **options):
        return self.data.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.data.__dlpack_device__()


class OldProducer(Producer):
    def __dlpack__(self, stream=None):
        return self.data.__dlpack__()


class CopyingProducer(Producer):
    def __dlpack__(self, **options):
        return self.data.__dlpack__(**options | {"copy": True})


class ProducerWithNamespace(Producer):
    def __array_namespace__(self):
        return type(self)

    @classmethod
    def from_dlpack(cls, other):
        return cls(np.from_dlpack(other))


@pytest.mark.parametrize("kind", [Producer, OldProducer])
def test_dlpack_is_read_and_written_without_a_copy(kind, tier):
    data = np.arange(12.0).reshape(3, 4)[::-1, 1::2]
    x, rows = kind(data), kind(np.array([2, 2], np.int16))
    assert ij.at(x)[rows].get().tolist() == [[1, 3], [1, 3]]
    assert ij.at(x)[rows].add(kind(np.array([1.0, 2.0]))) is x
    assert data[2].tolist() == [3, 7]


def test_a_result_belongs_to_the_producers_namespace():
    y = ij.at(ProducerWithNamespace(np.arange(3)))[[2, 0]].get()
    assert (type(y), y.data.tolist()) == (ProducerWithNamespace, [2, 0])


@pytest.mark.parametrize(
    "x", [Producer(np.broadcast_to(np.uint8(7), 1)), CopyingProducer(np.array([7])), b"\7"]
)
def test_a_write_that_would_be_lost_or_forbidden_is_refused(x):
    if isinstance(x, Producer) and np.lib.NumpyVersion(np.__version__) < "2.1.0":
        pytest.skip("these producers hand on NumPy's DLPack flags, which came with 2.1")
    with pytest.raises(ValueError, match="read-only"):
        ij.at(x)[0].set(1)
    assert ij.at(x)[0].add(1, copy=True).tolist() == [8]


def test_an_exported_array_is_released():
    data = np.arange(3)
    alive = weakref.ref(data)
    ij.at(Producer(data))[[0]].get()
    with pytest.raises(IndexError):
        ij.at(Producer(data))[[9]].get()
    del data
    assert alive() is None


def test_a_producer_that_returns_no_capsule_is_refused():
    class Broken:
        def __dlpack__(self, **options):
            return 0

    with pytest.raises(TypeError, match="no DLPack capsule"):
        ij.at(Broken())[0].get()


@pytest.mark.parametrize(
    "make",
    [
        lambda: array.array("d", [0] * 4),
        lambda: bytearray(4),
        lambda: (ctypes.c_int32 * 4)(),
        lambda: memoryview(bytearray(16)).cast("h")[::-2],
        lambda: mmap.mmap(-1, 4),
    ],
)
def test_a_buffer_is_read_and_written_without_a_copy(make, tier):
    x = make()
    assert ij.at(x)[array.array("i", [3, 1, 3])].add(2) is x
    assert [x[i] for i in range(4)] == [0, 2, 0, 4]
    assert ij.at(x)[::-1].get().tolist() == [4, 0, 2, 0]


class OldReadOnlyProducer(OldProducer):
    """Its capsule can't say what its array interface does."""

    @property
    def __array_interface__(self):
        return self.data.__array_interface__ | {"data": (self.data.ctypes.data, True)}


def test_an_old_capsule_is_read_only_if_its_producer_says_so_another_way():
    x = OldReadOnlyProducer(np.arange(2))
    with pytest.raises(ValueError, match="read-only"):
        ij.at(x)[0].set(7)
    assert ij.at(x).get().tolist() == [0, 1]


def test_an_arrow_array_is_immutable_whichever_capsule_it_gives():
    class OldArrow(OldProducer):
        __module__ = "pyarrow.lib"

    for x in (pa.array([1, 2]), OldArrow(np.array([1, 2]))):
        with pytest.raises(ValueError, match="immutable"):
            ij.at(x)[0].set(7)
        assert ij.at(x)[::-1].get().tolist() == [2, 1]


def test_columns_are_indices_labels_and_values():
    frame = pd.DataFrame({"group": [2, 0, 2], "value": [1.0, 2.0, 4.0]}, index=[9, 8, 7])
    group, value = frame["group"], frame["value"]
    assert ij.at(np.zeros(3))[group].add(value).tolist() == [2, 0, 5]
    assert ij.at(np.zeros(3))[pd.Index([1, 0, 2])].set(value).tolist() == [2, 1, 4]
    assert ij.sum(value, by=ij.groups(pa.chunked_array([[2], [0, 2]]))).get().tolist() == [2, 0, 5]
    assert ij.compile("x[i > 0]")(value, group).tolist() == [1, 4]
    assert ij.at(frame)[0].get().tolist() == [2, 1]  # By position.


class Column:
    def __init__(self, data):
        self.data = data

    def __array__(self, dtype=None, copy=None):
        return np.array(self.data, dtype, copy=copy)


class CarelessColumn(Column):
    def __array__(self, dtype=None, copy=None):
        return np.array(self.data)


class OldColumn(Column):
    def __array__(self):
        return np.array(self.data)


WRITES = [
    lambda x: ij.at(x)[[1, 1]].add(1),
    lambda x: ij.at(np.array([0, 2])).get(out=x),
    lambda x: ij.compile("t := 2; x[1] = t")(x),
]


@pytest.mark.parametrize("write", WRITES)
def test_a_write_reaches_a_columns_own_memory(write):
    x = Column(np.zeros(2, int))
    assert write(x) is x
    assert x.data.tolist() == [0, 2]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("kind", [Column, CarelessColumn, OldColumn])
def test_a_write_to_a_columns_copy_is_refused(kind, write):
    with pytest.raises(ValueError, match="would be lost"):
        write(kind([0, 0]))


def test_a_column_that_hides_values_is_refused():
    class Masked:
        def __array__(self, dtype=None, copy=None):
            return np.ma.array([1, 2], mask=[0, 1])

    with pytest.raises(TypeError, match="MaskedArray"):
        ij.sum(Masked()).get()


def test_a_column_times_a_view_is_a_view():
    product = pd.Series([1.0, 2.0]) * ij.at(np.full(2, 3.0))
    assert product.get().tolist() == [3, 6]
