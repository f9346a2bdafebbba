"""Tells whether the bytes between a record's fields may belong to fields that it leaves out."""

import math
from typing import Any

import numpy as np
from numpy.lib.recfunctions import repack_fields


def _spans(dtype: np.dtype[Any], start: int) -> list[tuple[int, int]]:
    if dtype.base.fields is None:
        return [(start, start + dtype.itemsize)]
    fields = dtype.base.fields.values()
    starts = (start + at * dtype.base.itemsize for at in range(math.prod(dtype.shape)))
    return [span for at in starts for field in fields for span in _spans(field[0], at + field[1])]


def hides_fields(dtype: np.dtype[Any]) -> bool:
    """The padding of a C struct is no one's; any other gap may be."""
    if dtype.isalignedstruct and dtype == repack_fields(dtype, align=True, recurse=True):
        return False
    reached = 0
    for start, stop in sorted(_spans(dtype, 0)):
        if start > reached:
            return True
        reached = max(reached, stop)
    return reached < dtype.itemsize
