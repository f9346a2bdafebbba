"""Tests that every library's arrays must pass. Each check_LIBRARY.py imports them."""

import pickle

import numpy as np
import pytest
from language_cases import EXACT, MEASURED, ROUNDED, arguments, as_tuple
from support import assert_same, whole_numbers

import indexjit as ij

rng = np.random.default_rng(0)
X, INDEX = whole_numbers(rng, (50, 20)), rng.integers(0, 50, 70)
VALUES = whole_numbers(rng, (70, 20))


def added(x, index, values):
    x = x.copy()
    np.add.at(x, index, values)
    return x


def with_bad(index):
    return np.r_[INDEX[:-1], index]


class TestArrays:
    def test_a_read_gives_the_librarys_array(self, library):
        result = ij.at(library.put(X))[library.put(INDEX)].get()
        assert library.holds(result)
        assert_same(library.fetch(result), X[INDEX])

    def test_an_empty_read(self, library):
        result = ij.at(library.put(X))[library.put(INDEX[:0])].get()
        assert library.holds(result)
        assert_same(library.fetch(result), X[:0])

    def test_host_indices_and_masks(self, library):
        x, mask = library.put(X), X[:, 0] > 0
        assert_same(library.fetch(ij.at(x)[INDEX].get()), X[INDEX])
        assert_same(library.fetch(ij.at(x)[library.put(mask)].get()), X[mask])

    def test_a_write_to_a_copy(self, library):
        x, i, v = map(library.put, (X, INDEX, VALUES))
        result = ij.at(x)[i].add(v, copy=True)
        assert library.holds(result)
        assert_same(library.fetch(result), added(X, INDEX, VALUES))
        assert_same(library.fetch(x), X)

    def test_a_write_in_place(self, library):
        x, i, v = map(library.put, (X, INDEX, VALUES))
        if library.is_mutable:
            assert ij.at(x)[i].add(v) is x
        else:
            with pytest.raises(ValueError, match="immutable"):
                ij.at(x)[i].add(v)
        assert_same(library.fetch(x), added(X, INDEX, VALUES) if library.is_mutable else X)

    def test_a_bad_index_changes_nothing_and_the_library_lives_on(self, library):
        x, i, v = map(library.put, (X, with_bad(77), VALUES))
        with pytest.raises(IndexError, match="index 77 "):
            ij.at(x)[i].add(v, copy=not library.is_mutable)
        assert_same(library.fetch(x), X)
        assert_same(library.fetch(ij.at(x)[library.put(INDEX)].get()), X[INDEX])

    def test_the_first_deferred_error_wins_and_no_failed_write_happens(self, library):
        x, v, *indices = map(library.put, (X, VALUES, with_bad(77), with_bad(66)))
        results = []

        def block():
            with ij.deferred_errors():
                for i in indices:
                    results.append(ij.at(x)[i].add(v, copy=not library.is_mutable))

        with pytest.raises(IndexError, match="index 77 "):
            block()
        assert len(results) == (2 if library.on_device else 0)
        assert_same(library.fetch(x), X)

    @pytest.mark.parametrize(("text", "options"), EXACT + ROUNDED + MEASURED)
    def test_plans_give_what_they_give_on_numpy_arrays(self, library, text, options):
        plan = ij.compile(text, dialect="numpy", **{"copy": not library.is_mutable} | options)
        on_host = [arguments()[name] for name in plan.parameters]
        given = [library.put(each) if each.ndim else int(each) for each in on_host]
        for actual, expected in zip(as_tuple(plan(*given)), as_tuple(plan(*on_host)), strict=True):
            assert library.holds(actual)
            if (text, options) in ROUNDED:
                np.testing.assert_allclose(library.fetch(actual), expected, 1e-5, 1e-5, strict=True)
            else:
                assert_same(library.fetch(actual), np.asarray(expected))
        for after, expected in zip(given, on_host, strict=True):
            if expected.ndim:
                assert_same(library.fetch(after), expected)

    def test_a_prepared_grouping_is_used_again_and_pickled(self, library):
        dst, w = arguments()["dst"], arguments()["w"]
        expected = np.bincount(dst[dst >= 0], w[dst >= 0], 40).astype("f4")
        g = ij.groups(library.put(dst), 40).prepare()
        for grouping in g, g, pickle.loads(pickle.dumps(g)):
            result = ij.sum(library.put(w), by=grouping).get()
            assert library.holds(result)
            assert_same(library.fetch(result), expected)
