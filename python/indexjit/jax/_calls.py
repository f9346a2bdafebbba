"""Makes a call on tracers through the primitive."""

from typing import Any

import jax

from indexjit._recipes import as_numpy, recipe_of, refuse_foreign_writes
from indexjit.jax._arrays import check_width
from indexjit.jax._primitive import Call, Carrier, bind, infer


def _prepared(key: str, arguments: list[Any], foreign: list[bool]) -> tuple[Call, list[Any]]:
    carriers, arrays = "", []
    for argument, other in zip(arguments, foreign, strict=True):
        carrier, array = Carrier.ARRAY, argument
        if other:
            array = as_numpy(argument)
            if array.dtype.kind in "iu" and array.itemsize == 8:
                carrier, array = Carrier.WORDS, array[..., None].view(f"{array.dtype.kind}4")
            array = jax.numpy.asarray(array)
        carriers += carrier
        arrays.append(array)
    return Call(key, carriers, bool(jax.config.read("jax_enable_x64"))), arrays


def call(key: str, arguments: list[Any], foreign: list[bool], copy: bool, out: Any) -> list[Any]:
    """Updated copies of all that the call writes to, and then its other results."""
    if out is not None:
        raise TypeError("a traced call can't take out=: use the result that it returns")
    recipe = recipe_of(key)
    if not copy:
        refuse_foreign_writes(recipe, foreign)
    for place in recipe.written:  # It becomes a result, so it must have one of JAX's own types.
        if foreign[place]:
            array = as_numpy(arguments[place])
            check_width(array.dtype)
            arguments[place], foreign[place] = jax.numpy.asarray(array), False
    return bind(*_prepared(key, arguments, foreign))


def describe(key: str, arguments: list[Any], foreign: list[bool]) -> tuple[Any, Any]:
    """The shape and the dtype of a read's result."""
    dtype, shape = infer(*_prepared(key, arguments, foreign))[0]
    return shape, dtype
