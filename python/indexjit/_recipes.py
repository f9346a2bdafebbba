"""What the hosts' operators share. A recipe is a call without its arrays, and a key is its text."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from indexjit._core import Recipe, at
from indexjit._interop import Array, convert_argument
from indexjit._pickle import plan_from_key

Operations = dict[str, Callable[[Any, Any], Any]]


@functools.lru_cache(1024)
def recipe_of(key: str) -> Recipe:
    """The key may be a plan's too."""
    return Recipe.of_plan(plan_from_key(key)) if key.startswith("[") else Recipe.from_key(key)


def formula_operations(
    minimum: Callable[[Any, Any], Any], maximum: Callable[[Any, Any], Any]
) -> Operations:
    """What the compiler's formulas for extents are made of. The host guards each comparison."""
    return {
        "add": operator.add,
        "multiply": operator.mul,
        "floor_divide": lambda a, b: 0 if b == 0 else a // b,
        "min": minimum,
        "max": maximum,
        "less": lambda a, b: 1 if a < b else 0,
        "equal": lambda a, b: 1 if a == b else 0,
    }


def as_numpy(foreign: Any) -> Array:
    """A copy of a list or of another library's array, in a form that any host takes."""
    copy = np.asarray(
        at(convert_argument(foreign) if isinstance(foreign, list | range) else foreign)
    )
    return copy.astype(copy.dtype.newbyteorder("="), copy=False)


def refuse_foreign_writes(recipe: Recipe, foreign: list[bool]) -> None:
    if any(foreign[at] for at in recipe.written):
        raise TypeError(
            "traced values can't be written in place into another library's array: use copy=True"
        )
