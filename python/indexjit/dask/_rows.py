"""Lists the rows that an index block names, for the receivers that own them.

Each receiver's rows are one stretch of a list. Where a block has many duplicates, the list holds
each row once, in order. Where it has few, finding them would cost more than sending them, so the
list holds a row for each point, and each stretch keeps the order of the points.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from indexjit import _functions, _groupings
from indexjit._core import at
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
    """Where a sender's rows go."""

    span: range  # All of them lie within it.
    cuts: tuple[int, ...]  # The first row of each receiver but the first.
    row_bytes: int


class Listing(NamedTuple):
    rows: Array
    slots: Array  # For each point, where its row is among `rows`; or VOID.


def listed(numbers: Array, outlet: Outlet) -> Listing:
    """The cheaper list for these numbers. The choice depends on nothing else."""
    return (distinct if has_many_duplicates(numbers, outlet) else partitioned)(numbers, outlet)


def has_many_duplicates(numbers: Array, outlet: Outlet) -> bool:
    """Whether a sample says that combining pays.

    It samples rows, by a hash of their numbers, rather than points. Each distinct row is then as
    likely to be seen as any other, however often and wherever it occurs.
    """
    named = numbers.size if numbers.min(initial=0) >= 0 else np.count_nonzero(numbers >= 0)
    thinning = max(1, int(named) // _SAMPLE_SIZE)
    view = at(numbers)
    hashed_low = view * _SPREADER <= 2**64 // thinning - 2**63 - 1
    sample = np.sort(view[hashed_low & (view >= 0)].get())
    found = sample.size - np.count_nonzero(sample[1:] == sample[:-1])
    share = max(_LEAST_SHARE, _COMBINING_BYTES / (_COMBINING_BYTES + max(8, outlet.row_bytes)))
    return bool(found <= (1 - share) * max(named / thinning, sample.size))


def partitioned(numbers: Array, outlet: Outlet) -> Listing:
    """Every number that isn't void, stably sorted by its receiver."""
    flat = at(numbers.reshape(-1))
    receivers = (flat >= 0).astype(np.int8) - 1
    for cut in outlet.cuts:
        receivers = receivers + (flat >= cut).astype(np.int8)
    order = _groupings.groups(receivers.get(), len(outlet.cuts) + 1).order.get()
    slots: Array = np.full(numbers.size, VOID, _narrowest(numbers.size))
    at(slots)[order].set(_functions.arange(order.size), duplicates="rare")
    rows = flat[order].get(dtype=_narrowest(outlet.span.stop))
    return Listing(rows, slots.reshape(numbers.shape))


def distinct(numbers: Array, outlet: Outlet) -> Listing:
    """The distinct numbers that aren't void, in order."""
    span = outlet.span
    if len(span) <= numbers.size * _MAX_MARKS_PER_INDEX:
        rows, slots = _by_marking(numbers, span)
    else:
        rows, slots = _by_sorting(numbers.reshape(-1), span)
    return Listing(rows.astype(_narrowest(span.stop), copy=False), slots.reshape(numbers.shape))


def _by_marking(numbers: Array, span: range) -> Listing:
    offsets = numbers - span.start if span.start else numbers
    found = np.flatnonzero(skipping_void(np.zeros(len(span), bool))[offsets].set(True))
    ranks: Array = np.arange(found.size, dtype=_narrowest(found.size))
    slot_of = at(np.empty(len(span), ranks.dtype))[found].set(ranks)
    return Listing(found + span.start, skipping_void(slot_of, VOID)[offsets].get())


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


def union(
    parts: Sequence[Rows], outlet: Outlet, listing: Callable[[Array, Outlet], Listing] = listed
) -> tuple[Rows, list[Array | slice]]:
    """One list of the rows in all the parts, and the slots in it of each part's rows."""
    span = outlet.span
    if any(isinstance(part, range) for part in parts):
        return span, [slice(None) if isinstance(p, range) else offsets(p, span) for p in parts]
    rows, slots = listing(joined(parts), outlet)
    return rows, list(np.split(slots, np.cumsum([len(part) for part in parts[:-1]], dtype=int)))


def joined(parts: Sequence[Rows]) -> Array:
    arrays = [np.arange(p.start, p.stop) if isinstance(p, range) else p for p in parts]
    return np.concatenate(arrays, dtype=np.int64)


def offsets(rows: Array, span: range) -> Array:
    """Counts rows from the start of a span. Void ones stay negative."""
    if span.start == 0:
        return rows
    return np.asarray(np.subtract(rows, span.start, dtype=np.int64))


def within(rows: Rows, span: range) -> tuple[Rows, slice]:
    """The rows of one receiver, sharing no memory with the rest, and their slots."""
    if isinstance(rows, range):
        return span, slice(span.start - rows.start, span.stop - rows.start)
    # A binary search needs only that the rows below a receiver's first come before the others.
    slots = slice(*np.searchsorted(rows, np.array([span.start, span.stop], rows.dtype)))
    return rows[slots].copy(), slots
