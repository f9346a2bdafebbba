"""The names and signatures of indexjit.torch.scatter, its errors, and its choice of a plan."""

import inspect

import pytest
import torch
from torch.testing import assert_close

import indexjit.torch.scatter as ts
from indexjit.torch.scatter import _layout, _segment_csr
from indexjit.torch.scatter.composite import scatter_softmax
from indexjit.torch.scatter.utils import broadcast

SCATTER = "src, index, dim=-1, out=None, dim_size=None"
COO, CSR = "src, index, out=None, dim_size=None", "src, indptr, out=None"
REDUCTIONS = ["sum", "add", "mean", "min", "max"]
SIGNATURES = {
    **{f"scatter_{name}": SCATTER for name in [*REDUCTIONS, "mul"]},
    **{f"segment_{name}_coo": COO for name in REDUCTIONS},
    **{f"segment_{name}_csr": CSR for name in REDUCTIONS},
    "scatter": f"{SCATTER}, reduce='sum'",
    "segment_coo": f"{COO}, reduce='sum'",
    "segment_csr": f"{CSR}, reduce='sum'",
    "gather_coo": "src, index, out=None",
    "gather_csr": CSR,
    "scatter_std": f"{SCATTER}, unbiased=True",
    "scatter_logsumexp": f"{SCATTER}, eps=1e-12",
    "scatter_softmax": "src, index, dim=-1, dim_size=None",
    "scatter_log_softmax": "src, index, dim=-1, eps=1e-12, dim_size=None",
}
SRC = torch.arange(6.0).view(2, 3)


def longs(*values):
    return torch.tensor(values)


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    return ", ".join(str(each.replace(annotation=each.empty)) for each in parameters)


def test_the_names_and_signatures_are_those_of_torch_scatter():
    assert {name: signature(getattr(ts, name)) for name in ts.__all__} == SIGNATURES
    assert scatter_softmax is ts.scatter_softmax
    assert signature(broadcast) == "src, other, dim"


def test_broadcast_places_one_dimension_along_dim_and_several_at_the_front():
    other = torch.empty(2, 3, 4)
    assert broadcast(torch.arange(3), other, -2).stride() == (0, 1, 0)
    assert broadcast(SRC, other, 2).stride() == (3, 1, 0)
    assert broadcast(SRC, other, 2).shape == other.shape


def test_a_repeated_index_takes_the_plans_for_rows():
    src, index = torch.empty(2, 3, 4), longs(1, 0, 1)

    def form(index):
        return _layout.of_scatter(src, index, 1, None, None).form

    for same in (index, index[None], broadcast(index, src, 1), longs(1), torch.tensor(1)):
        assert form(same) == "stacked rows"
    assert form(broadcast(index, src, 1).contiguous()) == "cells"
    indptr = longs(0, 1, 3).expand(2, 3)
    assert _segment_csr._reducing(src, indptr, None).form == "stacked segments"


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int8, torch.int16, torch.int32])
def test_narrow_indices_hold_positions(dtype):
    assert ts.scatter_sum(SRC, longs(1, 0, 1).to(dtype)).tolist() == [[1, 2], [4, 8]]
    assert ts.segment_csr(SRC[1], longs(0, 1, 3).to(dtype)).tolist() == [3, 9]


def test_dim_size_may_be_a_tensor_and_gives_way_to_out():
    index = longs(1, 0, 1)
    assert ts.scatter_sum(SRC, index, dim_size=index.max() + 2).shape == (2, 3)
    assert ts.scatter_sum(SRC, index, out=torch.zeros(2, 4), dim_size=2).shape == (2, 4)


def test_the_coo_functions_take_an_unsorted_index():
    assert ts.segment_coo(SRC[1], longs(1, 0, 1)).tolist() == [4, 8]
    assert ts.gather_coo(SRC[1], longs(2, 0)).tolist() == [5, 3]


TAKE_OUT = [f"scatter_{name}" for name in [*REDUCTIONS, "mul", "std", "logsumexp"]]


@pytest.mark.parametrize("bad", [-1, 2])
@pytest.mark.parametrize("name", [*TAKE_OUT, "scatter_softmax", "scatter_log_softmax"])
def test_a_bad_index_is_named_and_nothing_is_written(name, bad, tier):
    function, out = getattr(ts, name), torch.ones(2, 2)
    for index, position in ((longs(0, 1, bad), "2"), (longs([0, 1, 1], [bad, 0, 0]), r"\(1, 0\)")):
        message = rf"index {bad} \(at position {position} of `index`\) .* dim 1 with size 2"
        with pytest.raises(IndexError, match=message):
            function(SRC, index, dim_size=2)
        if name in TAKE_OUT:
            with pytest.raises(IndexError, match=message):
                function(SRC, index, out=out)
            assert_close(out, torch.ones(2, 2))


def test_bad_indices_are_found_without_a_size_and_in_reads():
    with pytest.raises(IndexError, match=r"index -3 \(at position 0 "):
        ts.scatter_sum(SRC, longs(-3, -2, -2))
    with pytest.raises(IndexError, match=r"index 2 \(at position 1 .* dim 0 with size 2"):
        ts.gather_coo(SRC, longs(0, 2))


@pytest.mark.parametrize("reduce", ["sum", "mean", "max"])
@pytest.mark.parametrize(
    ("indptr", "message"),
    [
        ([[0, 2, 1]], "offsets can't decrease"),
        ([[0, 2, 4]], "end at 4, but the data has 3"),
        ([[-1, 2, 3]], "one is -1"),
        ([[0, 1, 3], [0, 2, 1]], "offsets can't decrease"),
        ([[0, 1, 4], [1, 2, 3]], r"offset 4 \(at position \(0, 2\) of `indptr`\) .* 3 elements"),
        ([[0, 1, 2], [-1, 2, 3]], r"offset -1 \(at position \(1, 0\) of `indptr`\)"),
    ],
)
def test_a_bad_offset_is_named_and_nothing_is_written(indptr, message, reduce):
    out = torch.ones(2, 2)
    with pytest.raises(ValueError, match=message):
        ts.segment_csr(SRC, torch.tensor(indptr), out, reduce)
    assert_close(out, torch.ones(2, 2))
    with pytest.raises(ValueError, match=message):
        ts.gather_csr(out, torch.tensor(indptr), SRC.clone())


INDEX = longs(0, 1, 1)
MISTAKES = [
    (lambda: ts.scatter([1.0], INDEX), TypeError, "`src` must be a tensor, but got list"),
    (lambda: ts.scatter(SRC, [0, 1, 1]), TypeError, "`index` must be a tensor"),
    (lambda: ts.scatter(SRC, INDEX.float()), TypeError, "`index` must hold integers"),
    (lambda: ts.scatter(SRC, INDEX.bool()), TypeError, "`index` must hold integers"),
    (lambda: ts.scatter(SRC, INDEX, 2), IndexError, "dim 2 is out of range"),
    (lambda: ts.scatter(SRC, INDEX, 0), ValueError, r"stands for \(3, 1\), and that doesn't"),
    (lambda: ts.scatter(SRC, INDEX[None, None]), ValueError, "doesn't broadcast"),
    (lambda: ts.scatter(SRC, INDEX, dim_size=-1), ValueError, "can't be negative"),
    (lambda: ts.scatter(SRC, INDEX, dim_size=2.0), TypeError, "integer"),
    (lambda: ts.scatter(SRC, INDEX, out=torch.zeros(3, 2)), ValueError, "differ only in dim 1"),
    (lambda: ts.scatter(SRC, INDEX, out=SRC.double()), TypeError, "`out` has torch.float64"),
    (lambda: ts.scatter(SRC, INDEX, reduce="amax"), ValueError, "but got 'amax'"),
    (lambda: ts.segment_coo(SRC[0], INDEX, reduce="mul"), ValueError, "but got 'mul'"),
    (lambda: ts.segment_csr(SRC, INDEX, reduce="mul"), ValueError, "but got 'mul'"),
    (lambda: ts.segment_coo(SRC[0], INDEX[None]), ValueError, "at most the 1 of `src`"),
    (lambda: ts.segment_csr(SRC, INDEX.expand(3, 3)), ValueError, "must be 1 or as in `src`"),
    (lambda: ts.segment_csr(SRC, INDEX, torch.zeros(3, 3)), ValueError, "but needs 2"),
    (lambda: ts.gather_coo(SRC, INDEX, torch.zeros(2, 3)), ValueError, "but needs 3"),
    (lambda: ts.gather_csr(SRC, INDEX[:2]), ValueError, "has 1 segments, but `src` has size 2"),
    (lambda: ts.scatter_softmax(INDEX, INDEX), ValueError, "needs floating-point"),
    (lambda: ts.scatter_log_softmax(INDEX, INDEX), ValueError, "needs floating-point"),
    (lambda: ts.scatter_logsumexp(INDEX, INDEX), ValueError, "needs floating-point"),
    (lambda: ts.scatter_std(INDEX, INDEX, out=INDEX.clone()), ValueError, "needs floating-point"),
]


@pytest.mark.parametrize(("call", "error", "message"), MISTAKES)
def test_mistakes_in_the_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()
