"""JAX arrays come in through DLPack, and are never written."""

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
