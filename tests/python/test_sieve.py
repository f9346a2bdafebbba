"""Extremes with many values for each group, of which most are skipped once all totals are high."""

import numpy as np
import pytest
from arrays import assert_same, fenced, random_array
from paths import on_each_path

import indexjit as ij

COUNT = 200_003


@pytest.fixture(autouse=True)
def in_copies(force, retune):
    force("private")
    retune(piece_cost=100_000)  # So that several pieces go on in each copy.


def extreme(verb, start, labels, values, set_threads):
    def call():
        x = start.copy()
        getattr(ij.at(x)[labels], verb)(values)
        return x

    assert "strategy: private" in ij.at(start)[labels].explain(verb, values)
    return on_each_path(call, set_threads)


def weakest(verb, groups, dtype="f4"):
    return np.full(groups, -np.inf if verb == "max" else np.inf, dtype)


@pytest.mark.parametrize("verb", ["min", "max"])
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i1", "u2", "i4", "u8", "i8", "?"])
@pytest.mark.parametrize(("groups", "label_type"), [(2, "i8"), (37, "i1"), (300, "i4")])
def test_every_type_agrees_with_numpy(set_threads, verb, dtype, groups, label_type):
    rng = np.random.default_rng(groups)
    labels = fenced(rng.integers(-groups, groups, COUNT).astype(label_type))
    values, start = fenced(random_array(rng, (COUNT,), dtype)), random_array(rng, (groups,), dtype)
    expected = start.copy()
    {"min": np.minimum, "max": np.maximum}[verb].at(expected, labels, values)
    assert_same(extreme(verb, start, labels, values, set_threads), expected)


@pytest.mark.parametrize("verb", ["min", "max"])
@pytest.mark.parametrize("weak", [0, 15, 16, 36])
def test_a_weak_group_keeps_the_bar_low(set_threads, verb, weak):
    rng = np.random.default_rng(weak)
    labels, values = rng.integers(0, 37, COUNT), rng.random(COUNT, "f4")
    values[labels == weak] -= 5 if verb == "max" else -5
    found = extreme(verb, weakest(verb, 37), labels, values, set_threads)
    assert_same(found, np.array([getattr(values[labels == g], verb)() for g in range(37)]))


@pytest.mark.parametrize("verb", ["min", "max"])
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("late", [70_001, 150_000, COUNT - 5])
def test_late_nans_and_zeros_pass(set_threads, verb, dtype, late):
    sign = 1 if verb == "max" else -1
    labels, values = np.arange(COUNT) % 20, np.full(COUNT, -sign, dtype)
    values[::999] = -0.0 * sign
    values[3] = values[late] = np.nan
    values[late + 1] = 0.0 * sign
    expected = np.full(20, -0.0 * sign, dtype)
    expected[labels[[late + 1, 3, late]]] = 0.0 * sign, np.nan, np.nan
    found = extreme(verb, weakest(verb, 20, dtype), labels, values, set_threads)
    assert found.tobytes() == expected.tobytes()


def test_a_zero_replaces_the_minus_zero_that_an_earlier_piece_left(set_threads):
    labels, values = np.arange(COUNT) % 5000, np.full(COUNT, -1, "f4")
    values[:5000] = -0.0
    values[60_000:65_000] = 0.0
    found = extreme("max", weakest("max", 5000), labels, values, set_threads)
    assert found.tobytes() == bytes(found.nbytes)


@pytest.mark.parametrize("position", [5, 70_001, COUNT - 1])
@pytest.mark.parametrize("bad", [10, -11, 1 << 40])
def test_the_index_of_a_skipped_value_is_checked(compiled, position, bad):
    labels, values = np.arange(COUNT) % 10, -np.arange(COUNT, dtype="f4")
    labels[position] = bad
    x = weakest("max", 10)
    with pytest.raises(IndexError, match=f"index {bad} .*position {position}"):
        ij.at(x)[labels].max(values)
    assert_same(x, weakest("max", 10))


@pytest.mark.parametrize("name", ["max", "min", "argmax", "argmin"])
def test_values_without_a_group_take_no_part(set_threads, name):
    rng = np.random.default_rng(1)
    labels, values = rng.integers(-1, 50, COUNT), rng.standard_normal(COUNT, "f4").round(2)
    values[labels < 0] *= 10
    view = getattr(ij, name)(ij.at(values), by=ij.groups(labels, 50))
    members = [np.flatnonzero(labels == g) for g in range(50)]
    best = np.array([m[getattr(values[m], "arg" + name[-3:])()] for m in members])
    assert_same(on_each_path(view.get, set_threads), best if "arg" in name else values[best])


@pytest.mark.parametrize(("size", "strategy"), [(4, "private"), (5, "hot")])
def test_hot_keys_are_sieved_only_if_no_other_total_holds_the_bar_down(force, size, strategy):
    force("")
    labels, values = np.random.default_rng(0).integers(0, 4, COUNT), np.zeros(COUNT, "f4")
    assert f"strategy: {strategy}" in ij.at(weakest("max", size))[labels].explain("max", values)
