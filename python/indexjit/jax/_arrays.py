"""Takes JAX's arrays in, and hands results back as such."""

import sys
from typing import Any


def refuse_tracer(value: object) -> None:
    if isinstance(value, sys.modules["jax"].core.Tracer):
        raise TypeError(
            "a traced JAX array has no elements: call indexjit outside jit, grad and vmap, "
            "or through jax.pure_callback"
        )


def from_dlpack(result: Any) -> Any:
    jax = sys.modules["jax"]
    with jax.enable_x64(True):  # Otherwise JAX would narrow a 64-bit result without a word.
        array = jax.numpy.from_dlpack(result)
    if jax.dtypes.canonicalize_dtype(array.dtype) != array.dtype:
        raise TypeError(f"the result has dtype {array.dtype}, for which JAX needs jax_enable_x64")
    return array
