"""JAX's device arrays. Under its transforms indexjit runs on the CPU only."""

import os

import numpy as np
import pytest
from devices import ON_STAND_IN
from language_cases import arguments
from libraries import imported, needs_device, not_tested, stall
from library_arrays import INDEX, VALUES, TestArrays, X, added  # noqa: F401
from support import assert_same

import indexjit as ij

# Otherwise JAX takes most of the GPU's memory from the tests that run beside these.
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
jax = imported("jax")
try:
    DEVICE = jax.devices("cpu" if ON_STAND_IN else "cuda")[0]
except RuntimeError as error:
    not_tested(f"JAX {jax.__version__} finds no GPU: {str(error).splitlines()[0]}")


class Jax:
    on_device, is_mutable = not ON_STAND_IN, False

    def put(self, array):
        return jax.device_put(array, DEVICE)

    def fetch(self, array):
        return np.asarray(array)

    def holds(self, array):
        return isinstance(array, jax.Array) and array.devices() == {DEVICE}


@pytest.fixture
def library():
    """With 64-bit types, which the shared tests need."""
    jax.config.update("jax_enable_x64", True)
    return Jax()


def test_the_default_types_of_32_bits(library):
    jax.config.update("jax_enable_x64", False)
    x, i, v = map(library.put, (X, INDEX, VALUES))
    assert_same(library.fetch(ij.at(x)[i].add(v, copy=True)), added(X, INDEX, VALUES))
    with pytest.raises(TypeError, match="jax_enable_x64"):
        ij.groups(i, 50).counts.get()


def test_a_grouping_is_prepared_without_64_bit_types(library, monkeypatch):
    monkeypatch.setattr(ij._groupings, "_is_on_cpu", lambda _: False)  # Also in a rehearsal.
    jax.config.update("jax_enable_x64", False)
    dst, w = arguments()["dst"], arguments()["w"]
    result = ij.sum(library.put(w), by=ij.groups(library.put(dst), 40).prepare()).get()
    assert_same(library.fetch(result), np.bincount(dst[dst >= 0], w[dst >= 0], 40).astype("f4"))


def test_a_call_stands_between_two_of_jaxs_own(library):
    double = jax.jit(lambda array: 2 * array)
    x, i = library.put(X), library.put(INDEX)
    for _ in range(2):  # The first round loads kernels, which may wait for the device.
        stall(library, 0)
        assert_same(library.fetch(double(ij.at(double(x), mode="clip")[i].get())), 4 * X[INDEX])


def test_jax_does_not_reuse_an_input_that_a_queued_kernel_will_read(library):
    x, i = library.put(X), library.put(INDEX)
    results = []  # Freeing one would wait for the device.
    for _ in range(3):
        stall(library, 0)
        results.append(ij.at(x + 1, mode="clip")[i].get())
        jax.block_until_ready([x * 0 for _ in range(20)])
    for result in results:
        assert_same(library.fetch(result), X[INDEX] + 1)


def test_jit_is_refused_on_a_gpu(library):
    needs_device(library, "refusal under jax.jit")
    with pytest.raises(NotImplementedError, match="indexjit"):
        jax.jit(ij.compile("x[i]"))(library.put(X), library.put(INDEX))
