"""Tests of deferred errors that every library with streams and graphs must pass."""

import pytest
from libraries import needs_device, stall, still_queued
from library_arrays import INDEX, VALUES, X, added, with_bad
from library_streams import OnSideStream
from support import assert_same

import indexjit as ij

add = ij.compile("x[i] += v")


class TestDeferredErrors(OnSideStream):
    def test_no_call_waits(self, library):
        needs_device(library, "streams")
        x, i, v = map(library.put, (X, INDEX, VALUES))
        with ij.deferred_errors():
            add(x, i, v)
            library.fetch(x)
            stall(library, library.stream())
            with still_queued(library.stream()):
                add(x, i, v)
        assert_same(library.fetch(x), added(X, INDEX, 2 * VALUES))

    def test_a_replay_reports_its_error_at_the_end_of_the_block(self, library):
        x, i, v, bad = map(library.put, (X, INDEX, VALUES, with_bad(77)))
        add(x, i, v)
        replays = []

        def block():
            with ij.deferred_errors():
                replay = library.capture(lambda: add(x, i, v))
                replays.append(replay())
                library.assign(i, bad)
                replays.append(replay())

        with pytest.raises(IndexError, match="index 77 "):
            block()
        assert len(replays) == (2 if library.on_device else 1)
        assert_same(library.fetch(x), added(X, INDEX, 2 * VALUES))

    def test_a_replay_after_the_block_is_safe_and_its_error_is_not_lost(self, library):
        needs_device(library, "graphs")
        x, i, v, bad = map(library.put, (X, INDEX, VALUES, with_bad(77)))
        add(x, i, v)
        with ij.deferred_errors():
            replay = library.capture(lambda: add(x, i, v))
        replay()
        library.assign(i, bad)
        replay()
        assert_same(library.fetch(x), added(X, INDEX, 2 * VALUES))
        with pytest.raises(IndexError, match="index 77 "), ij.deferred_errors():
            add(x, library.put(INDEX), v)
        assert_same(library.fetch(x), added(X, INDEX, 3 * VALUES))
