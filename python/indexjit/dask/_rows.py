"""Lists the rows that an index block names, for the receivers that own them.

Where a block has many duplicates, the list holds each row once, in order. Where it has few, finding
them would cost more than sending them, so the list is just the row at each point, void ones too.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from indexjit._core import View, at
from indexjit._functions import arange
from indexjit.dask._grids import edges
from indexjit.dask._numbering import VOID, skipping_void
from indexjit.dask._operands import Array

# A list of row numbers. A range stands for every row, whether named or not.
Rows = Array | range

# Marking rows in a table is faster than sorting, until the table is this many times the indices.
_MAX_MARKS_PER_INDEX = 8
# About so many rows are sampled. More would measure the share of duplicates to better than 2%.
_SAMPLE_SIZE = 2048
# Finding duplicates takes as long as sending this many bytes for each point.
_COMBINING_BYTES = 8
# However wide the rows, a smaller share of duplicates than this is too near the sample's error.
_LEAST_SHARE = 1 / 8
# 2**64 over the golden ratio, as an int64: its multiples spread evenly over all 64 bits.
_SPREADER = 0x9E3779B97F4A7C15 - 2**64


class Outlet(NamedTuple):
    """What a sender's rows are."""

    span: range  # All of them lie within it.
    row_bytes: int


class Listing(NamedTuple):
    rows: Array
    slots: Array  # For each point, where its row is among `rows`; or VOID.


def pays_to_combine(numbers: Array, outlet: Outlet) -> bool:
    """Whether a sample finds enough duplicates and void points. It depends on nothing else.

    It samples rows, by a hash of their numbers, rather than points. Each distinct row is then as
    likely to be seen as any other, however often and wherever it occurs.
    """
    thinning = max(1, numbers.size // _SAMPLE_SIZE)
    view = at(numbers).astype(np.int64)
    hashed_low = view * _SPREADER <= 2**64 // thinning - 2**63 - 1
    sample = np.sort(view[hashed_low & (view >= 0)].get())
    found = sample.size - np.count_nonzero(sample[1:] == sample[:-1])
    share = max(_LEAST_SHARE, _COMBINING_BYTES / (_COMBINING_BYTES + max(8, outlet.row_bytes)))
    return bool(found <= (1 - share) * max(numbers.size / thinning, sample.size))


def uncombined(numbers: Array, span: range) -> Array:
    """The row at each point, as a flat list."""
    rows: Array = at(numbers).get(dtype=_narrowest(span.stop))
    return rows.reshape(-1)


def distinct(numbers: Array, span: range) -> Listing:
    """The distinct numbers that aren't void, in order; all lie within `span`."""
    if len(span) <= numbers.size * _MAX_MARKS_PER_INDEX:
        rows, slots = _by_marking(numbers, span)
    else:
        rows, slots = _by_sorting(numbers.reshape(-1).astype(np.int64, copy=False), span)
    return Listing(rows.astype(_narrowest(span.stop), copy=False), slots.reshape(numbers.shape))


def _by_marking(numbers: Array, span: range) -> Listing:
    own = offsets(numbers, span)
    found = np.flatnonzero(skipping_void(np.zeros(len(span), bool))[own].set(True))
    ranks: Array = np.arange(found.size, dtype=_narrowest(found.size))
    slot_of = at(np.empty(len(span), ranks.dtype))[found].set(ranks)
    return Listing(found + span.start, skipping_void(slot_of, VOID)[own].get())


def _by_sorting(numbers: Array, span: range) -> Listing:
    bits = numbers.size.bit_length()
    if span.stop << bits < 2**63:
        # Sorting numbers with their positions in the low bits is several times faster than argsort.
        ordered = numbers << bits
        ordered |= np.arange(numbers.size)
        ordered.sort()
        order = ordered & ((1 << bits) - 1)
        ordered >>= bits
    else:
        order = np.argsort(numbers)
        ordered = at(numbers)[order].get()
    first = ordered != VOID  # Void points sort first, and so get the slot before the first.
    np.not_equal(ordered[1:], ordered[:-1], out=first[1:])
    ranks: Array = np.cumsum(first, dtype=_narrowest(numbers.size))
    slots = at(np.empty_like(ranks))[order].set(at(ranks) - 1, duplicates="rare")
    return Listing(at(ordered)[first].get(), slots)


def _narrowest(stop: int) -> type:
    return np.int32 if stop < 2**31 else np.int64


class RowList(NamedTuple):
    """The rows that several parties name."""

    rows: Rows
    slots: list[Array | slice]  # For each party, where its rows are among `rows`.
    combined: bool  # Then the rows are distinct and ascending.


def union(parts: Sequence[Rows], outlet: Outlet, always_combine: bool = False) -> RowList:
    """One list for the rows of several."""
    span = outlet.span
    if any(isinstance(part, range) for part in parts):
        own = [slice(None) if isinstance(part, range) else offsets(part, span) for part in parts]
        return RowList(span, list(own), combined=True)
    numbers = joined(parts, span)
    stretches = [slice(*ends) for ends in itertools.pairwise(edges([len(part) for part in parts]))]
    if not always_combine and not pays_to_combine(numbers, outlet):
        return RowList(numbers, list(stretches), combined=False)
    rows, slots = distinct(numbers, span)
    return RowList(rows, [slots[stretch] for stretch in stretches], combined=True)


def joined(parts: Sequence[Rows], span: range) -> Array:
    arrays = [np.arange(p.start, p.stop) if isinstance(p, range) else p for p in parts]
    return np.concatenate(arrays, dtype=_narrowest(span.stop))


def offsets(rows: Array, span: range) -> Array:
    """Counts rows from the start of a span. Void ones stay negative."""
    return np.asarray(rows - span.start) if span.start else rows


def is_within(rows: Array, span: range) -> View:
    return (at(rows) >= span.start) & (at(rows) < span.stop)


def within(rows: Rows, span: range) -> tuple[Rows, Array | slice]:
    """The rows that lie in `span`, in their order, and their slots.

    A scan for each of a few receivers is faster than one sort by receiver.
    """
    if isinstance(rows, range):
        return span, slice(span.start - rows.start, span.stop - rows.start)
    slots = arange(len(rows))[is_within(rows, span)].get(dtype=_narrowest(len(rows)))
    return at(rows)[slots].get(), slots
