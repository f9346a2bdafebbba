"""JAX arrays come in through DLPack, and are never written."""

import itertools
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import indexjit as ij

ROWS = [2, 0, 2]


def assert_jax_equal(found, expected):
    assert isinstance(found, jax.Array)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    assert found.tolist() == expected.tolist()


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int8", "bool", "complex64"])
def test_a_read_gives_a_jax_array(dtype, tier):
    x, rows = jnp.arange(6).reshape(3, 2).astype(dtype), jnp.array(ROWS)
    assert_jax_equal(ij.at(x)[rows, ::-1].get(), x[rows, ::-1])
    assert_jax_equal(ij.at(x)[1, 1].get(), x[1, 1])
    assert_jax_equal(ij.at(x)[:0].get(), x[:0])


@pytest.mark.parametrize("verb", ["set", "add", "multiply", "min", "max"])
def test_a_copy_is_updated(verb, tier):
    x, rows, values = jnp.arange(4.0), jnp.array([2, 0]), jnp.array([5.0, -1.0])
    assert_jax_equal(
        getattr(ij.at(x)[rows], verb)(values, copy=True), getattr(x.at[rows], verb)(values)
    )
    assert x.tolist() == [0, 1, 2, 3]


def test_grad_equals_the_transpose_of_the_read():
    x, rows, upstream = jnp.zeros(3), jnp.array(ROWS), jnp.array([1.0, 2.0, 4.0])
    assert_jax_equal(ij.at(x)[rows].grad(upstream), jax.vjp(lambda x: x[rows], x)[1](upstream)[0])


@pytest.mark.parametrize(
    "write",
    [
        lambda x: ij.at(x)[ROWS].set(1),
        lambda x: ij.compile("x[i] += 1")(x, ROWS),
        lambda x: ij.at(np.ones(3, np.float32))[ROWS].get(out=x),
    ],
)
def test_a_write_in_place_is_refused(write):
    x = jnp.zeros(3)
    with pytest.raises(ValueError, match=r"JAX arrays are immutable.*copy=True"):
        write(x)
    assert x.tolist() == [0, 0, 0]


def test_jax_indices_and_values_go_into_numpy():
    x = ij.at(np.zeros(3))[jnp.array(ROWS)].add(jnp.array([1.0, 2.0, 4.0]))
    assert x.tolist() == [2, 0, 5]


@pytest.mark.parametrize("x64", [False, True])
@pytest.mark.parametrize(
    "function",
    [
        lambda lib, a, b: a / b,
        lambda lib, a, b: a * b + a,
        lambda lib, a, b: a * 0.5,
        lambda lib, a, b: lib.where(a > 2, a, b),
        lambda lib, a, b: lib.where(a > 2, 1, 2),
        lambda lib, a, b: lib.sqrt(a),
        lambda lib, a, b: lib.sum(a),
        lambda lib, a, b: lib.mean(a),
        lambda lib, a, b: lib.argmax(a),
    ],
)
def test_types_are_promoted_as_jax_does(function, x64, interpreted):
    names = ["int8", "uint8", "int32", "uint32", "float16", "bfloat16", "float32"]
    names += ["int64", "float64"] if x64 else []
    jax.config.update("jax_enable_x64", x64)
    try:
        for first, second in itertools.product(names, repeat=2):
            a, b = jnp.asarray(np.array([8, 3]), first), jnp.asarray(np.array([4, 2]), second)
            ours = function(ij, ij.at(a), b).get()
            theirs = jax.eval_shape(lambda a, b: function(jnp, a, b), a, b)
            assert ours.dtype == theirs.dtype, (first, second)
    finally:
        jax.config.update("jax_enable_x64", False)


def test_a_float_over_an_integer_stays_narrow():
    assert_jax_equal((ij.at(jnp.array([8.0, 3])) / jnp.array([4, 2])).get(), jnp.array([2, 1.5]))


def test_a_result_is_placed_as_its_input_is():
    script = """
import jax, jax.numpy as jnp, indexjit as ij
jax.config.update("jax_num_cpu_devices", 2)
with jax.default_device(jax.devices()[1]):
    elsewhere = jnp.arange(3.0)
inputs = [jnp.arange(3.0), elsewhere, *(jax.device_put(elsewhere, d) for d in jax.devices())]
for x in inputs:
    for y in (ij.at(x)[[2]].get(), ij.at(x)[[0]].add(2, copy=True)):
        assert (y.device, y.committed, y[0]) == (x.device, x.committed, 2)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
