import jax
import jax.numpy as jnp

import indexjit as ij

x, i = jnp.arange(4.0), jnp.array([3, 0, 3])
assert isinstance(ij.at(x)[i].get(), jax.Array)
assert ij.at(x)[i].add(10, copy=True).tolist() == [10, 1, 2, 23]
assert x.tolist() == [0, 1, 2, 3]

@jax.jit
def take(x, i):
    result = jax.ShapeDtypeStruct(i.shape, x.dtype)
    return jax.pure_callback(lambda x, i: ij.at(x)[i].get(), result, x, i)


assert take(x, i).tolist() == [3, 0, 3]

import array

counts = array.array("i", [0, 0, 0])
ij.at(counts)[[2, 0, 2]].add(1)
assert counts.tolist() == [1, 0, 2]
