"""`Plan.export`: puts its arguments in the forms that the extension takes."""

import os
from collections.abc import Iterable, Mapping

import numpy as np

from indexjit import _core


def _as_number(fill_value: object) -> complex:
    number = fill_value if isinstance(fill_value, int) else np.asarray(fill_value).tolist()
    if not isinstance(number, int | float | complex):
        raise TypeError(f"an export's fill_value must be a number, but got {fill_value!r}")
    # No integer dtype holds a wider one, so it can only be meant for a float.
    return float(number) if isinstance(number, int) and not -(2**63) <= number < 2**64 else number


def export_plan(
    text: str,
    options: Mapping[str, object],
    /,
    name: str,
    args: Iterable[str],
    folder: str | bytes | os.PathLike[str],
    *,
    target: str | None = None,
    cpu: str | None = None,
    triple: str | None = None,
    arch: str | None = None,
) -> None:
    if isinstance(args, str | bytes | Mapping):
        raise TypeError('args must be a list of types, such as ["x:f32[rows,256]", "i:i64[n]"]')
    options = {**options, "fill_value": _as_number(options.get("fill_value", 0))}
    cpu, triple, arch = ("" if each is None else each for each in (cpu, triple, arch))
    path = os.fsencode(folder)
    _core.export_plan(text, options, name, list(args), path, target, cpu, triple, arch)
