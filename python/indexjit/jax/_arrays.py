"""Hands the results of eager calls back as JAX's arrays."""

import importlib
from typing import Any

import jax
import jax.numpy as jnp

# It left `experimental` in JAX 0.8.
enable_x64: Any = (
    jax if hasattr(jax, "enable_x64") else importlib.import_module("jax.experimental")
).enable_x64


def check_width(dtype: Any) -> None:
    if jax.dtypes.canonicalize_dtype(dtype) != dtype:
        raise TypeError(
            f"the result has dtype {dtype}, for which JAX needs jax_enable_x64: turn that on, or "
            "narrow the result with astype"
        )


def from_dlpack(result: Any, like: Any) -> Any:
    """The array is on the device of `like`, and is committed to that only if `like` is."""
    # Without x64 JAX would narrow a 64-bit result without a word.
    with enable_x64(True), jax.ensure_compile_time_eval():
        array: Any = jnp.from_dlpack(result)
        if array.devices() != like.devices() and array.device.platform == like.device.platform:
            array = jax.device_put(array, like.device)
    check_width(array.dtype)
    if like.committed:
        return array
    return type(array)(array.aval, array.sharding, [array], committed=False, _skip_checks=True)
