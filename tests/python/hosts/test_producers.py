"""Arrays of no known library, which offer only DLPack or the buffer protocol."""

import array
import ctypes
import mmap
import weakref

import numpy as np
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
