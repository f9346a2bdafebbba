import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import devices
import numpy as np
import pytest
import streamed
from devices import DEVICES, driver
from support import assert_same, captured, cost, on_stream, stand_in_only, whole_numbers

import indexjit as ij

GPU = DEVICES[0]
rng = np.random.default_rng(0)
X, INDEX = whole_numbers(rng, (50, 20)), rng.integers(0, 50, 70)
VALUES = whole_numbers(rng, (70, 20))


def test_work_joins_the_current_stream(stream):
    x, i = on_stream(X, INDEX)
    result = ij.at(x, mode="clip")[i].get()
    assert type(result) is streamed.Array
    assert_same(result.numpy(), X[INDEX])


def test_a_call_waits_for_the_streams_of_its_other_arrays(stream):
    (x,), i = on_stream(X), GPU(np.zeros_like(INDEX))
    ij.at(i).set(INDEX.tolist())
    assert_same(ij.at(x, mode="clip")[i].get().numpy(), X[INDEX])


def test_a_result_is_handed_over_to_the_consumers_stream(monkeypatch):
    x, i = GPU(X), GPU(INDEX)
    monkeypatch.setattr(devices.Array, "stream", GPU.new_stream())
    assert_same(ij.at(x, mode="clip")[i].get().numpy(), X[INDEX])


def test_the_stream_of_out_waits_for_the_call(stream):
    x, i, (out,) = GPU(X), GPU(INDEX), on_stream(np.zeros_like(VALUES))
    ij.at(x, mode="clip")[i].get(out=out)
    assert_same(out.numpy(), X[INDEX])


def test_a_call_waits_for_the_stream_of_out(stream):
    x, i, (out,) = GPU(X), GPU(INDEX), on_stream(VALUES)
    ij.at(out, mode="clip").set(7)
    ij.at(x, mode="clip")[i].get(out=out)
    GPU.call("cuStreamSynchronize", 0)
    assert_same(out.numpy(), X[INDEX])


def test_a_later_write_to_an_input_on_its_own_stream_waits_for_the_call(stream):
    x, (i,) = GPU(X), on_stream(INDEX)
    result = ij.at(x, mode="clip")[i].get()
    ij.at(i).set(0)
    GPU.call("cuStreamSynchronize", stream)
    assert_same(result.numpy(), X[INDEX])


@stand_in_only
def test_an_input_without_a_stream_is_kept_until_the_work_is_done():
    x, i, out = GPU(X), GPU(INDEX), GPU(VALUES)
    alive = weakref.ref(x)
    ij.at(x, mode="clip")[i].get(out=out)
    del x
    assert alive() is not None
    assert_same(out.numpy(), X[INDEX])
    ij.at(i).set(0)
    assert alive() is None


def test_host_indices_may_index_a_device_array():
    x, index = GPU(X), INDEX.copy()
    result = ij.at(x, mode="clip")[index[::-1]].get()
    index[:] = 0
    assert_same(result.numpy(), X[INDEX[::-1]])
    assert_same(ij.at(x)[[3, 1]].get().numpy(), X[[3, 1]])
    assert_same(ij.at(x)[X[:, 0] > 0].get().numpy(), X[X[:, 0] > 0])


@pytest.mark.parametrize(
    ("job", "message"),
    [
        (lambda: ij.at(X)[GPU(INDEX)].get(), "indexed array is on the CPU"),
        (lambda: ij.at(X.copy())[INDEX].add(GPU(VALUES)), "indexed array is on the CPU"),
        (lambda: ij.at(GPU(X))[INDEX].add(VALUES), "array of values is on the CPU"),
        (lambda: ij.at(GPU(X))[INDEX].get(out=VALUES.copy()), "destination is on the CPU"),
        (lambda: ij.at(X)[INDEX].get(out=GPU(VALUES)), "indexed array is on the CPU"),
        (lambda: np.asarray(ij.at(GPU(X))[INDEX]), "NumPy can't hold it"),
    ],
)
def test_other_mixes_of_devices_are_refused(job, message):
    with pytest.raises(TypeError, match=message):
        job()


@stand_in_only
def test_two_devices_are_refused():
    with pytest.raises(TypeError, match="on CUDA device 1, but another array is on CUDA device 0"):
        ij.at(GPU(X))[DEVICES[1](INDEX)].get()


@stand_in_only
def test_an_empty_job_launches_nothing():
    before = driver.stand_in_launches()
    ij.at(GPU(X))[GPU(INDEX[:0])].add(1)
    assert driver.stand_in_launches() == before


def test_a_prepared_plan_is_captured_and_outlives_the_cache(stream):
    x, i, v = on_stream(X, INDEX, VALUES)
    plan = ij.compile("x[i] += v", mode="clip")
    ij.cache_clear()
    plan.prepare(x, i, v)
    with captured(stream) as graph:
        plan(x, i, v)
    assert_same(x.numpy(), X)
    ij.cache_clear()
    ij.at(GPU(X))[INDEX].get()  # Loading a module unloads those that have left the cache.
    expected = X.copy()
    for _ in range(2):
        GPU.call("cuGraphLaunch", graph[0], stream)
        np.add.at(expected, INDEX, VALUES)
    assert_same(x.numpy(), expected)


def test_what_a_graph_cannot_capture_is_refused(stream):
    x, i, v = on_stream(X, INDEX, VALUES)
    ij.cache_clear()
    with captured(stream):
        with pytest.raises(ValueError, match="only within deferred_errors"):
            ij.at(x)[i].add(v)
        with pytest.raises(ValueError, match="all its arrays are on the device"):
            ij.at(x, mode="clip")[INDEX].add(v)
        with pytest.raises(ValueError, match="once it is prepared"):
            ij.at(x, mode="clip")[i].get(out=v)


def test_a_queued_kernel_outlives_the_cache():
    result = ij.at(x := GPU(X), mode="clip")[i := GPU(INDEX)].get()
    ij.cache_clear()
    assert_same(ij.at(x)[i].get().numpy(), result.numpy())


def test_changing_sizes_stop_compiling():
    ij.cache_clear()
    for count in range(2, 60):
        ij.at(GPU(X[: 40 + count % 9]))[GPU(INDEX[:count] % 40)].get()
    assert ij.cache_info().kernels == 2  # The read and its check.


def test_threads_share_a_device():
    x = GPU(X)
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda n: ij.at(x)[INDEX[n:]].get().numpy(), range(16))
    for n, result in enumerate(results):
        assert_same(result, X[INDEX[n:]])


def test_a_result_that_does_not_fit_is_a_memory_error():
    x, i = GPU(X), GPU(np.broadcast_to(np.int64(0), (2**40,)))
    with pytest.raises(MemoryError, match="CUDA device 0"):
        ij.at(x)[i].get()
    assert_same(ij.at(x)[INDEX].get().numpy(), X[INDEX])


@stand_in_only
def test_calls_leave_no_memory_and_no_context_behind():
    x, v, out = GPU(X), GPU(VALUES), GPU(X)

    def allocated():
        gc.collect()
        GPU.call("cuCtxSynchronize")
        ij.at(x)[:0].set(0)  # A call lets go of the arrays of earlier ones.
        return driver.stand_in_allocated()

    before = allocated()
    ij.at(x)[INDEX].grad(v, out=out)
    with pytest.raises(IndexError):
        ij.at(x)[INDEX + 1000].add(v)
    assert allocated() == before
    assert driver.stand_in_context_depth() == 0


@stand_in_only
def test_results_without_a_librarys_allocator_come_from_the_pool():
    view = ij.at(GPU(X), mode="clip")[GPU(INDEX[:2])]
    before = driver.stand_in_allocated()
    spent = cost(lambda: [view.get().shape for _ in range(1100)])
    assert spent.allocations == 0
    assert 1 <= spent.waits <= 2
    GPU.call("cuCtxSynchronize")
    assert driver.stand_in_allocated() - before < 1024 * X[:2].nbytes


def test_a_dropped_result_lasts_while_another_stream_reads_it(stream):
    result, (copy,) = ij.at(GPU(X))[GPU(INDEX)].get(), on_stream(np.zeros_like(VALUES))
    GPU.call("cuMemcpyDtoDAsync_v2", copy.address, result.address, VALUES.nbytes, stream)
    del result
    GPU.call("cuStreamSynchronize", 0)
    assert_same(copy.numpy(), X[INDEX])


@stand_in_only
def test_results_that_are_dropped_during_a_capture_are_freed_later(stream):
    view = ij.at(GPU(X), mode="clip")[GPU(INDEX[:2])]
    results = [view.get() for _ in range(1100)]
    GPU.call("cuCtxSynchronize")
    before = driver.stand_in_allocated()
    with captured(stream):
        results.clear()
    view.get()
    GPU.call("cuCtxSynchronize")
    assert before - driver.stand_in_allocated() >= 1100 * X[:2].nbytes
