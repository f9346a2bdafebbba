"""PyTorch's tensors, streams, allocator and graphs."""

import numpy as np
import pytest
from libraries import needs_device, stall
from library_arrays import INDEX, VALUES, TestArrays, X, added  # noqa: F401
from library_deferred import TestDeferredErrors  # noqa: F401
from library_streams import TestGraphs, TestStreams  # noqa: F401
from support import assert_same
from torch_library import Torch, torch

import indexjit as ij


@pytest.fixture
def library():
    return Torch()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.int32, torch.complex64])
def test_other_types_and_strides(library, dtype):
    x, i, v = library.put(X).to(dtype), library.put(INDEX), library.put(VALUES).to(dtype)
    assert torch.equal(ij.at(x.T[::2])[:, i].get(), x.T[::2][:, i])
    ij.at(x)[i].add(v)
    assert torch.equal(x, library.put(added(X, INDEX, VALUES)).to(dtype))


def test_a_result_in_a_graph_is_filled_by_each_replay(library):
    with library.side_stream():
        x, i = library.put(X), library.put(INDEX)
        plan = ij.compile("x[i]", mode="clip")
        plan(x, i)
        replay = library.capture(lambda: plan(x, i) + 1)
        for shift in range(3):
            library.assign(i, library.put(np.roll(INDEX, shift)))
            assert_same(library.fetch(replay()), X[np.roll(INDEX, shift)] + 1)


def test_record_stream_keeps_a_result_for_another_stream(library):
    needs_device(library, "streams")
    x, i, copy = map(library.put, (X, INDEX, VALUES))
    result = ij.at(x, mode="clip")[i].get()
    address = result.data_ptr()
    with library.side_stream():
        stall(library, library.stream())
        copy.copy_(result)
        result.record_stream(torch.cuda.current_stream())
    del result
    assert address not in [tensor.data_ptr() for tensor in [copy.clone() for _ in range(20)]]
    torch.cuda.synchronize()
    assert_same(library.fetch(copy), X[INDEX])


def test_results_and_scratch_come_from_the_caching_allocator(library):
    needs_device(library, "caching allocator")
    count = 1 << 20
    index = np.random.default_rng(0).integers(0, 1 << 16, count)
    x, i, v = map(library.put, (np.zeros(1 << 16, "f4"), index, np.ones(count, "f4")))
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    result = ij.at(x)[i].grad(v)
    assert torch.cuda.max_memory_allocated() - before > count  # A sort needs bytes for each index.
    assert torch.cuda.memory_allocated() - before >= result.nbytes
    assert_same(library.fetch(result), np.bincount(index, minlength=len(x)).astype("f4"))


@pytest.mark.parametrize("count", [0, 70])
def test_tensors_on_another_gpu_than_the_current_one(library, count):
    if not library.on_device or torch.cuda.device_count() < 2:
        pytest.skip("it needs two GPUs")
    x, i = (torch.tensor(array, device="cuda:1") for array in (X, INDEX[:count]))
    result = ij.at(x)[i].get()
    assert (result.device, torch.cuda.current_device()) == (x.device, 0)
    assert_same(library.fetch(result), X[INDEX[:count]])
