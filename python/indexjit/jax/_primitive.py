"""The primitive that every traced call becomes. Each transform of it is that primitive again."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.extend
import jax.numpy as jnp
import numpy as np
from jax.interpreters import ad, batching, mlir, partial_eval

from indexjit import _core
from indexjit._core import Recipe
from indexjit._recipes import formula_operations, recipe_of
from indexjit.jax._arrays import check_width

_TARGET = "indexjit"
_OPERATIONS = formula_operations(jax.core.min_dim, jax.core.max_dim)


class Carrier:
    """How an array stands for an argument. python/src/xla.cpp reads the same letters."""

    ARRAY = "a"
    # A further first axis of extent 0: the argument is never read, so JAX needn't keep it.
    BLANK = "b"
    # A further last axis of extent 2 holds the halves of 64-bit integers, which JAX would wrap.
    WORDS = "w"


class Call(NamedTuple):
    key: str
    carriers: str
    x64: bool

    @property
    def recipe(self) -> Recipe:
        return recipe_of(self.key)

    @property
    def width(self) -> int:
        """As a recipe's methods take it."""
        return 2 if self.x64 else 1

    def types(self, arrays: Sequence[Any]) -> list[tuple[Any, tuple[Any, ...]]]:
        def type_of(array: Any, carrier: str) -> tuple[Any, tuple[Any, ...]]:
            if carrier == Carrier.WORDS:
                return np.dtype(f"{array.dtype.kind}8"), array.shape[:-1]
            return array.dtype, array.shape[1:] if carrier == Carrier.BLANK else array.shape

        return [type_of(*each) for each in zip(arrays, self.carriers, strict=True)]

    def transformed(self, recipe: Recipe, further: int) -> "Call":
        return Call(recipe.key, self.carriers + Carrier.ARRAY * further, self.x64)


_primitive = jax.extend.core.Primitive("indexjit")
_primitive.multiple_results = True


def _varying(aval: Any) -> frozenset[Any]:
    """The axes of a `shard_map` along which a value differs between devices."""
    return aval.manual_axis_type.varying if hasattr(aval, "manual_axis_type") else aval.vma  # type: ignore[no-any-return]


def _vary(array: Any, axes: frozenset[Any]) -> Any:
    """The transpose of this cast is the sum over those devices."""
    lax: Any = jax.lax
    missing = tuple(axes - _varying(jax.typeof(array)))
    if not missing:
        return array
    return (
        lax.pcast(array, missing, to="varying")
        if hasattr(lax, "pcast")
        else lax.pvary(array, missing)
    )


def bind(call: Call, arrays: Sequence[Any]) -> list[Any]:
    axes = frozenset().union(*(_varying(jax.typeof(array)) for array in arrays))
    arrays = [_vary(array, axes) for array in arrays]
    return list(_primitive.bind(*arrays, call=call))


def infer(call: Call, arrays: Sequence[Any]) -> list[tuple[Any, tuple[Any, ...]]]:
    found = call.recipe.infer(call.types(arrays), call.width, _OPERATIONS)
    if found is None:
        raise ValueError(f"the shapes {[array.shape for array in arrays]} don't fit together")
    return found


def _result_types(*arrays: Any, call: Call) -> list[Any]:
    types = infer(call, arrays)
    for dtype, _ in types:
        check_width(dtype)
    like = arrays[0]
    if not _varying(like):
        return [jax.core.ShapedArray(shape, dtype) for dtype, shape in types]
    whole = jax.sharding.NamedSharding(like.sharding.mesh, jax.sharding.PartitionSpec())
    return [like.update(shape=s, dtype=d, weak_type=False, sharding=whole) for d, s in types]


def _lower(context: Any, *operands: Any, call: Call) -> Any:
    # XLA copies what is written to first, unless that is donated or has no later use.
    aliases = {argument: result for result, argument in enumerate(call.recipe.written)}
    rule = jax.ffi.ffi_lowering(_TARGET, operand_output_aliases=aliases)
    return rule(context, *operands, key=call.key, carriers=call.carriers, x64=str(int(call.x64)))


@functools.lru_cache(1024)
def _compiled(call: Call) -> Any:
    return jax.jit(lambda *arrays: bind(call, arrays))


def _evaluate(*arrays: Any, call: Call) -> Any:
    with jax.disable_jit(False):
        return _compiled(call)(*arrays)


def _is_inexact(array: Any) -> bool:
    return bool(jnp.issubdtype(array.dtype, jnp.inexact))


def _blanked(call: Call, arrays: Sequence[Any], kept: Sequence[int]) -> tuple[Call, list[Any]]:
    arrays, carriers = list(arrays), list(call.carriers)
    for place, (dtype, shape) in enumerate(call.types(arrays)):
        if place not in kept and carriers[place] == Carrier.ARRAY:
            arrays[place], carriers[place] = np.zeros((0, *shape), dtype), Carrier.BLANK
    return call._replace(carriers="".join(carriers)), arrays


def _jvp(primals: Sequence[Any], tangents: Sequence[Any], *, call: Call) -> Any:
    results = bind(call, primals)
    wanted = [
        place
        for place, tangent in enumerate(tangents)
        if type(tangent) is not ad.Zero and _is_inexact(primals[place])
    ]
    used = [_is_inexact(result) for result in results]
    found: list[Any] = []
    if wanted and any(used):
        # The tangent may be transposed later, and the gradient reads all that the tangent does.
        upstreams = [(result.dtype, result.shape) for result in results if _is_inexact(result)]
        read = call.recipe.gradient(wanted, used).reads(call.types(primals) + upstreams, call.width)
        lean, arrays = _blanked(call, primals, read)
        linear = lean.transformed(call.recipe.tangent(wanted), len(wanted))
        found = bind(linear, [*arrays, *(tangents[place] for place in wanted)])
    return results, [
        found.pop(0) if inexact and found else ad.Zero(jax.typeof(result).to_tangent_aval())
        for result, inexact in zip(results, used, strict=True)
    ]


def _transpose(cotangents: Sequence[Any], *arrays: Any, call: Call) -> list[Any]:
    """A recipe's gradient takes the conjugate transpose, where JAX wants the plain one."""
    linear = [place for place, array in enumerate(arrays) if ad.is_undefined_primal(array)]
    used = [type(each) is not ad.Zero for each in cotangents]
    upstreams = [jnp.conj(each) for each in cotangents if type(each) is not ad.Zero]
    if not upstreams:
        return [None] * len(arrays)
    primal, wanted = call.recipe.primal() or (None, [])
    first = len(arrays) - len(wanted)
    if primal is not None and linear == list(range(first, len(arrays))):
        call, known = Call(primal.key, call.carriers[:first], call.x64), list(arrays[:first])
        inexact = [jnp.issubdtype(dtype, jnp.inexact) for dtype, _ in infer(call, known)]
        recipe = primal.gradient(wanted, [bool(each) and used.pop(0) for each in inexact])
    else:  # It is linear in those arguments, so their values make no difference.
        recipe = call.recipe.gradient(linear, used)
        known = [
            jnp.zeros(array.aval.shape, array.aval.dtype) if place in linear else array
            for place, array in enumerate(arrays)
        ]
    gradients = bind(call.transformed(recipe, len(upstreams)), [*known, *upstreams])
    found = dict(zip(linear, map(jnp.conj, gradients), strict=True))
    return [found.get(place) for place in range(len(arrays))]


def _batch(arrays: Sequence[Any], axes: Sequence[int | None], *, call: Call) -> Any:
    size = next(a.shape[axis] for a, axis in zip(arrays, axes, strict=True) if axis is not None)
    arrays, batched = list(arrays), []
    for place, axis in enumerate(axes):
        if call.carriers[place] == Carrier.BLANK and axis is not None:
            shape = arrays[place].shape
            arrays[place] = np.zeros(shape[:axis] + shape[axis + 1 :], arrays[place].dtype)
        elif axis is not None or place in call.recipe.written:
            arrays[place] = batching.bdim_at_front(arrays[place], axis, size)
            batched.append(place)

    def member(own: list[Any]) -> list[Any]:
        given = dict(zip(batched, own, strict=True))
        return bind(call, [given.get(place, array) for place, array in enumerate(arrays)])

    if not batched:
        results = bind(call, arrays)
        return results, [None] * len(results)
    whole = call.transformed(call.recipe.batch(batched), 0)
    if whole.recipe.runs_as_batch(whole.types(arrays), call.width):
        results = bind(whole, arrays)
    else:
        results = jax.lax.map(member, [arrays[place] for place in batched])
    return results, [0] * len(results)


def _drop_unused(used: list[bool], equation: Any) -> tuple[list[bool], Any]:
    """XLA can't see into a call, so it would work out the gradients that nothing uses too."""
    if not any(used):
        return [False] * len(equation.invars), None
    call = equation.params["call"]
    if not all(used) and (recipe := call.recipe.narrowed(used)):
        results = list(itertools.compress(equation.outvars, used))
        equation = equation.replace(outvars=results, params={"call": call.transformed(recipe, 0)})
    return [True] * len(equation.invars), equation


jax.ffi.register_ffi_target(_TARGET, _core.xla_handler, platform="cpu")
_primitive.def_impl(_evaluate)
_primitive.def_abstract_eval(_result_types)
mlir.register_lowering(_primitive, _lower, platform="cpu")
ad.primitive_jvps[_primitive] = _jvp
ad.primitive_transposes[_primitive] = _transpose
batching.primitive_batchers[_primitive] = _batch
partial_eval.dce_rules[_primitive] = _drop_unused
