"""Plans and groupings as data. Stored pickles name this module's loaders, so none may move."""

import json
from typing import Any

import numpy as np

from indexjit._core import Plan, compile
from indexjit._groupings import Grouping, groups, prepared, segments


def load_plan(version: int, text: str, options: dict[str, Any]) -> Plan:
    """Version 1 is the text and the keyword arguments that `compile` was given."""
    if version != 1:
        raise ValueError(
            f"this plan was pickled in format {version}, by a newer indexjit; upgrade to open it"
        )
    return compile(text, **options)


def load_grouping(version: int, named: dict[str, Any]) -> Grouping:
    """Version 1 has `offsets` and `total`, or `labels`, `size` and `keys`. All are checked."""
    if version != 1:
        raise ValueError(
            f"this grouping was pickled in format {version}, by a newer indexjit; "
            "upgrade to open it"
        )
    if "offsets" in named:
        return segments(named["offsets"], total=named["total"]).prepare()
    grouping = groups(named["labels"], named["size"]).prepare()
    if named["keys"] is None or grouping._parts is None:
        return grouping
    if tuple(named["keys"].shape) != (named["size"],):
        raise ValueError("a pickled grouping must have one key for each group")
    return prepared((*grouping._parts[:3], named["keys"]))


def plan_key(text: str, options: dict[str, Any]) -> str:
    """The plan as JSON, which outlives the process in a cached or exported PyTorch graph."""

    def encode(value: object) -> object:
        if isinstance(value, complex):
            return [value.real, value.imag]
        if isinstance(value, np.number | np.bool_):
            return value.item()
        raise TypeError(f"a traced plan needs numbers as options, but got {type(value).__name__}")

    return json.dumps([text, options], default=encode, sort_keys=True)


def plan_from_key(key: str) -> Plan:
    text, options = json.loads(key)
    if isinstance(options.get("fill_value"), list):
        options["fill_value"] = complex(*options["fill_value"])
    return compile(text, **options)
