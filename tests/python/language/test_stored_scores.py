"""A grouped softmax stores the scores that it would otherwise gather three times."""

import numpy as np
import pytest
import torch
from arrays import assert_same

import indexjit as ij

GROUPINGS = ["groups(g, 7)", "groups(g, 7).prepare()", "segments(ptr, total=60)"]


def arguments_of(plan, **given):
    rng = np.random.default_rng(0)
    labels = rng.integers(-1, 7, 60)
    known = {"g": labels, "ptr": np.r_[3, 3, 9, 10, 30, 31, 50, 55], "i": rng.integers(9, size=60)}
    known = {name: torch.tensor(array) for name, array in known.items()} | given
    return {name: known[name] for name in plan.parameters}


def run(text, by, padding=None, **given):
    grouping = by.removesuffix(".prepare()")
    if grouping != by:
        labels = arguments_of(ij.compile("g + 0"))["g"]
        grouping, given = "prepared", given | {"prepared": ij.groups(labels, 7).prepare()}
    plan = ij.compile(text.replace("BY", grouping), padding=padding)
    return plan(**arguments_of(plan, **given))


@pytest.mark.parametrize("dtype", [torch.float16, torch.float64, torch.int32])
@pytest.mark.parametrize("row", [(), (3,)])
@pytest.mark.parametrize("by", GROUPINGS)
def test_it_gives_what_the_gathered_scores_do(tier, by, row, dtype):
    t = (torch.arange(9 * np.prod(row, dtype=int)) % 5).reshape(9, *row).to(dtype)
    i = torch.arange(60) * 7 % 9
    result = run("softmax(t[i], by=BY)", by, t=t, i=i)
    assert_same(result.numpy(), run("softmax(v, by=BY)", by, v=t[i]).numpy())


@pytest.mark.parametrize("by", GROUPINGS)
def test_padding_is_left_out(tier, by):
    t, i = torch.linspace(0, 1, 9), torch.arange(60) * 7 % 10 - 1
    result = run("softmax(t[i], by=BY)", by, padding=-1, t=t, i=i)
    assert_same(result.numpy(), run("softmax(v, by=BY, where=i >= 0)", by, v=t[i], i=i).numpy())


@pytest.mark.parametrize("by", GROUPINGS)
def test_no_gradient_reaches_what_takes_no_part(tier, by):
    """The slope of the logarithm is infinite at the two zeros."""
    t = torch.tensor([0, 0, 1, 2, 3, 4, 5, 6, 7], dtype=torch.float64, requires_grad=True)
    in_group = run("softmax(v, by=BY)", by, v=torch.ones(60)) > 0
    i = torch.where(in_group, torch.arange(60) % 8 + 1, 0)
    upstream = torch.linspace(0, 1, 60, dtype=torch.float64)
    result = run("softmax(log(t[i]), by=BY, where=i != 1)", by, t=t, i=i)
    expected = run("softmax(v, by=BY, where=i != 1)", by, v=t[i.clamp(min=2)].log(), i=i)
    torch.testing.assert_close(*(torch.autograd.grad(y, t, upstream) for y in (result, expected)))


def test_a_bad_index_is_reported_even_in_no_group(tier):
    plan = ij.compile("softmax(t[i], by=groups(g, 2))")
    with pytest.raises(IndexError, match="index 9 "):
        plan(np.ones(9), np.array([0, 9, 1]), np.array([0, -1, 1]))


@pytest.mark.parametrize(
    ("text", "row", "stores"),
    [
        ("softmax(t[i], by=s)", (8,), True),
        ("softmax(t[i], by=s)", (64,), False),
        ("softmax(t[s] * 2, by=s)", (), False),
        ("softmax(t[i], axis=0)", (), False),
        ("softmax(t[:60, 1], by=s)", (3,), True),
        ("softmax(t[:60], by=s)", (), False),
        ("logsumexp(t[i], by=s)", (), False),
    ],
)
def test_nothing_else_takes_such_a_temporary(text, row, stores):
    plan = ij.compile(f"s := segments(ptr, total=60); {text}")
    explained = plan.explain(**arguments_of(plan, t=torch.ones(99, *row)))
    assert ("temporary: scores" in explained) == stores


def test_scores_that_use_their_own_group_are_gathered_once():
    plan = ij.compile("s := segments(ptr); e := t[i] + t[s]; softmax(where(e > 0, e, e / 5), by=s)")
    explained = plan.explain(np.array([0, 2, 5]), np.ones(9), np.arange(5))
    assert explained.count(" = i[") == 1
