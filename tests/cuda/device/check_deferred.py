"""Within `deferred_errors`, calls queue their checks, and its end raises the first error."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from devices import DEVICES
from support import (
    assert_same,
    captured,
    each_device,
    on_stream,
    outcome,
    stand_in_only,
    whole_numbers,
)

import indexjit as ij

GPU = DEVICES[0]
rng = np.random.default_rng(0)
X, INDEX, VALUES = whole_numbers(rng, 50), rng.integers(0, 50, 70), whole_numbers(rng, 70)
ADD = ij.compile("x[i] += v")


def with_bad(index, position, value):
    bad = index.copy()
    bad[position] = value
    return bad


def added(times=1):
    return X + times * np.bincount(INDEX, VALUES, len(X)).astype("f4")


@each_device
@pytest.mark.parametrize("count", [70, 9000])
@pytest.mark.parametrize("bad", ["i", "j", "ij"])
@pytest.mark.parametrize(
    "text", ["x[i] + y[j]", "x[i] += y[j]", "x[i] = y[j]", "t := y[j]; y[i] max= t; x[i] += t"]
)
def test_the_error_is_the_cpus_and_nothing_is_written(gpu, text, bad, count):
    plan = ij.compile(text)
    given = {"x": X, "y": X + 1, "i": rng.integers(0, 50, count), "j": rng.integers(0, 50, count)}
    for name, position in zip(bad, (count - 2, 3), strict=False):
        given[name][[position, -1]] = -51 - position, 50
    expected = outcome(plan, [given[name].copy() for name in plan.parameters])
    arrays = {name: gpu(given[name]) for name in plan.parameters}
    went_on = False
    with pytest.raises(IndexError) as error, ij.deferred_errors():  # noqa: PT012
        plan(**arrays)
        went_on = True
        for name in "ij":  # The message must not depend on what the indices are by the end.
            ij.at(arrays[name]).set(0)
    assert went_on
    assert str(error.value) == str(expected)
    for name in "xy":
        assert_same(arrays[name].numpy(), given[name])


def test_the_first_error_wins_and_later_writes_happen():
    x, v = GPU(X), GPU(VALUES)
    with pytest.raises(IndexError, match=r"index 61 \(at position 60 of `k`\)"):  # noqa: PT012, SIM117
        with ij.deferred_errors():
            ADD(x, GPU(INDEX), v)
            ij.compile("x[k] += v")(x, GPU(with_bad(INDEX, 60, 61)), v)
            ADD(x, GPU(with_bad(INDEX, 0, 62)), v)
            ADD(x, GPU(INDEX), v)
    assert_same(x.numpy(), added(2))
    with ij.deferred_errors():
        ADD(x, GPU(INDEX), v)
    assert_same(x.numpy(), added(3))


def test_more_checks_than_one_launch_takes():
    plan = ij.compile(" + ".join(f"x[i + {n}]" for n in range(11)))
    i = with_bad(INDEX % 30, 5, 40)
    with pytest.raises(IndexError) as error, ij.deferred_errors():
        plan(GPU(X), GPU(i))
    assert str(error.value) == str(outcome(plan, [X, i]))


@pytest.mark.parametrize(
    ("text", "index", "kind"),
    [
        ("x[:2] += sum(v, by=segments(i))", [0, 9, 3], ValueError),
        ("x[:2] += sum(v[:3], by=groups(i, 2))", [0, 2, 1], IndexError),
        ("x[:3] += v[7 // i]", [1, 0, 2], ZeroDivisionError),
    ],
)
def test_every_kind_of_check_is_deferred(text, index, kind):
    plan, x, went_on = ij.compile(text), GPU(X), False
    with pytest.raises(kind) as error, ij.deferred_errors():  # noqa: PT012
        plan(x, GPU(VALUES), GPU(np.array(index)))
        went_on = True
    assert went_on
    assert str(error.value) == str(outcome(plan, [X.copy(), VALUES, np.array(index)]))
    assert_same(x.numpy(), X)


def test_only_the_outermost_block_raises():
    left_inner = False
    with pytest.raises(IndexError), ij.deferred_errors():  # noqa: PT012
        with ij.deferred_errors():
            ij.at(GPU(X))[GPU(INDEX + 50)].get()
        left_inner = True
    assert left_inner


def test_a_deferred_error_comes_before_a_later_exception():
    with pytest.raises(IndexError) as error, ij.deferred_errors():  # noqa: PT012
        ij.at(GPU(X))[GPU(INDEX + 50)].get()
        raise KeyError
    assert isinstance(error.value.__context__, KeyError)


def test_a_call_that_waits_for_a_mask_raises_at_once_and_only_once():
    with ij.deferred_errors(), pytest.raises(IndexError):
        ij.at(GPU(X))[GPU(INDEX + 50)][GPU(VALUES > 0)].get()


def test_other_threads_and_the_cpu_raise_at_once():
    x, i = GPU(X), GPU(INDEX + 50)
    with ij.deferred_errors(), ThreadPoolExecutor(1) as pool:
        assert isinstance(pool.submit(lambda: ij.at(x)[i].get()).exception(), IndexError)
        with pytest.raises(IndexError):
            ij.at(X)[INDEX + 50].get()


@pytest.mark.parametrize("around_capture", [True, False])
def test_a_graph_checks_each_replay(stream, around_capture):
    x, i, v = on_stream(X, INDEX, VALUES)
    ADD.prepare(x, i, v)
    if around_capture:
        with ij.deferred_errors(), captured(stream) as graph:
            ADD(x, i, v)
    else:
        with captured(stream) as graph, ij.deferred_errors():
            ADD(x, i, v)

    def replay(index):
        ij.at(i).set(index.tolist())
        GPU.call("cuGraphLaunch", graph[0], stream)

    with pytest.raises(IndexError, match=r"index 77 \(at position 9 of `i`\)"):  # noqa: PT012, SIM117
        with ij.deferred_errors():
            for index in (INDEX, with_bad(INDEX, 9, 77), with_bad(INDEX, 2, 88), INDEX):
                replay(index)
            ij.at(x)[on_stream(INDEX + 50)[0]].get()
    assert_same(x.numpy(), added(2))

    replay(with_bad(INDEX, 1, 99))  # Outside any block, so the next one to end raises it.
    with pytest.raises(IndexError, match="index 99"), ij.deferred_errors():
        pass
    with ij.deferred_errors():
        replay(INDEX)
    assert_same(x.numpy(), added(3))


def test_a_read_that_has_run_outside_a_block_can_be_captured(stream):
    x, i, out = on_stream(X, INDEX, VALUES)
    ij.cache_clear()
    ij.at(x)[i].get(out=out)
    ij.at(out).set(0)
    with ij.deferred_errors():
        with captured(stream) as graph:
            ij.at(x)[i].get(out=out)
        GPU.call("cuGraphLaunch", graph[0], stream)
    assert_same(out.numpy(), X[INDEX])


@stand_in_only
def test_an_error_outlasts_a_block_that_cannot_wait(stream):
    x, i = GPU(X), GPU(INDEX + 50)
    with contextlib.ExitStack() as capture:  # noqa: SIM117
        with pytest.raises(RuntimeError, match="captured"), ij.deferred_errors():  # noqa: PT012
            ADD(x, i, GPU(VALUES))
            capture.enter_context(captured(stream))
    with pytest.raises(IndexError), ij.deferred_errors():
        pass
