"""Tests that every library with streams and graphs must pass. Its check_LIBRARY.py imports them."""

import numpy as np
import pytest
from language_cases import arguments
from libraries import needs_device, stall, still_queued
from library_arrays import INDEX, VALUES, X, added, with_bad
from support import assert_same

import indexjit as ij


class OnSideStream:
    @pytest.fixture(autouse=True)
    def side_stream(self, library):
        with library.side_stream():
            yield


class TestStreams(OnSideStream):
    def test_a_call_takes_its_turn_on_the_current_stream(self, library):
        for shift in 1, 2:  # The first round loads kernels, which may wait for the device.
            later = np.roll(INDEX, shift)
            x, i, new, copy = map(library.put, (X, INDEX, later, VALUES))
            stall(library, library.stream())
            library.assign(i, new)
            library.assign(copy, ij.at(x, mode="clip")[i].get())
            assert_same(library.fetch(copy), X[later])

    def test_a_bad_index_that_is_still_on_its_way_is_found(self, library):
        x, i, v, bad = map(library.put, (X, INDEX, VALUES, with_bad(77)))
        ij.at(x)[i].add(v)
        stall(library, library.stream())
        library.assign(i, bad)
        with pytest.raises(IndexError, match="index 77 "):
            ij.at(x)[i].add(v)
        assert_same(library.fetch(x), added(X, INDEX, VALUES))

    def test_clip_mode_does_not_wait(self, library):
        needs_device(library, "streams")
        x, i, v = map(library.put, (X, INDEX, VALUES))
        ij.at(x, mode="clip")[i].add(v)
        library.fetch(x)
        stall(library, library.stream())
        with still_queued(library.stream()):
            ij.at(x, mode="clip")[i].add(v)
        assert_same(library.fetch(x), added(X, INDEX, 2 * VALUES))


class TestGraphs(OnSideStream):
    def test_each_replay_reads_the_arrays_anew(self, library):
        x, i, v = map(library.put, (X, INDEX, VALUES))
        plan, expected = ij.compile("x[i] += v", mode="clip"), X
        plan.prepare(x, i, v)
        replay = library.capture(lambda: plan(x, i, v))
        for shift in range(3):
            library.assign(i, library.put(np.roll(INDEX, shift)))
            expected = added(expected, np.roll(INDEX, shift), VALUES)
            assert_same(library.fetch(replay()), expected)

    def test_a_sum_by_a_prepared_grouping(self, library):
        dst, weights = arguments()["dst"], arguments()["w"]
        g = ij.groups(library.put(dst), 40).prepare()
        w, out = library.put(weights), library.put(np.zeros(40, "f4"))
        total = ij.sum(ij.at(w, mode="clip"), by=g)
        total.get(out=out)
        replay = library.capture(lambda: total.get(out=out))
        library.assign(w, library.put(3 * weights))
        expected = np.bincount(dst[dst >= 0], 3 * weights[dst >= 0], 40).astype("f4")
        assert_same(library.fetch(replay()), expected)

    def test_a_call_that_would_wait_is_refused_and_the_capture_goes_on(self, library):
        needs_device(library, "graphs")
        x, i, v = map(library.put, (X, INDEX, VALUES))
        plan = ij.compile("x[i] += v", mode="clip")
        plan.prepare(x, i, v)

        def calls():
            with pytest.raises(ValueError, match="wait"):
                ij.at(x)[i].add(v)
            return plan(x, i, v)

        assert_same(library.fetch(library.capture(calls)()), added(X, INDEX, VALUES))
