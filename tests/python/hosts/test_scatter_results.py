"""The results of indexjit.torch.scatter, against loops."""

import math
import random
import statistics

import pytest
import scatter_model as model
import torch
from torch.testing import assert_close

import indexjit as ij
import indexjit.torch.scatter as ts

DTYPES = [torch.float64, torch.float32, torch.int64, torch.float16, torch.int32, torch.bfloat16]
REDUCTIONS = ["sum", "add", "mean", "min", "max"]
INF, NAN = math.inf, math.nan


@pytest.fixture(params=["interpreted", "compiled"])
def seeds(request):
    """Many calls in the interpreter, and a few compiled, since each needs kernels of its own."""
    request.getfixturevalue(request.param)
    return range(100) if request.param == "interpreted" else range(1000, 1004)


def expected_of(call, reduce, out, rounding):
    """The values, and for min and max their positions."""
    if reduce in ("min", "max"):
        return call.extremes(reduce, out)
    mean = model.mean(float if call.src.is_floating_point() else rounding)
    return call.totals({"mul": model.product, "mean": mean}.get(reduce, model.total), out)


def values_of(result):
    return result[0] if isinstance(result, tuple) else result


def random_out(call, seed):
    return model.small_numbers(random.Random(-seed), call.totals_shape, call.src.dtype)


@pytest.mark.parametrize("reduce", [*REDUCTIONS, "mul"])
def test_scatter(reduce, seeds):
    named = getattr(ts, f"scatter_{reduce}")
    for seed in seeds:
        call = model.labelled(seed, DTYPES[seed % len(DTYPES)])
        given = call.src, call.index, call.dim - call.src.dim() * (seed % 5 < 2)
        expected = expected_of(call, reduce, None, math.floor)
        assert_close(named(*given, dim_size=call.size), expected)
        assert_close(ts.scatter(*given, None, call.size, reduce), values_of(expected))

        out = random_out(call, seed)
        expected = expected_of(call, reduce, out, math.floor)
        assert_close(ts.scatter(*given, out.clone(), reduce=reduce), values_of(expected))
        result = named(*given, out)
        assert values_of(result) is out
        assert_close(result, expected)

        call.size = int(call.index.max()) + 1 if call.src.numel() else 0
        assert_close(named(*given), expected_of(call, reduce, None, math.floor))


@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_segment_coo(reduce, seeds):
    named = getattr(ts, f"segment_{reduce}_coo")
    for seed in seeds:
        call = model.labelled(seed, DTYPES[seed % len(DTYPES)], coo=True)
        given = call.src, call.index
        expected = expected_of(call, reduce, None, math.trunc)
        assert_close(named(*given, dim_size=call.size), expected)
        assert_close(ts.segment_coo(*given, None, call.size, reduce), values_of(expected))

        out = random_out(call, seed)
        expected = expected_of(call, reduce, out, math.trunc)
        assert_close(ts.segment_coo(*given, out.clone(), reduce=reduce), values_of(expected))
        result = named(*given, out)
        assert values_of(result) is out
        assert_close(result, expected)


@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_segment_csr(reduce, seeds):
    named = getattr(ts, f"segment_{reduce}_csr")
    for seed in seeds:
        call = model.segmented(seed, DTYPES[seed % len(DTYPES)])
        expected = expected_of(call, reduce, None, math.trunc)
        assert_close(named(call.src, call.index), expected)
        assert_close(ts.segment_csr(call.src, call.index, reduce=reduce), values_of(expected))

        out = random_out(call, seed)  # Its old values play no part.
        result = named(call.src, call.index, out)
        assert values_of(result) is out
        assert_close(result, expected)


def test_gather_coo(seeds):
    for seed in seeds:
        call = model.labelled(seed, DTYPES[seed % len(DTYPES)], coo=True)
        totals, out = random_out(call, seed), call.src.clone()
        assert_close(ts.gather_coo(totals, call.index), call.gathered(totals))
        assert ts.gather_coo(totals, call.index, out) is out
        assert_close(out, call.gathered(totals))


def test_gather_csr(seeds):
    for seed in seeds:
        call = model.segmented(seed, DTYPES[seed % len(DTYPES)])
        totals, out = random_out(call, seed), call.src.clone()
        end = int(call.index.max()) if call.index.numel() else 0
        expected = call.gathered(totals).narrow(call.dim, 0, end)
        assert_close(ts.gather_csr(totals, call.index), expected)
        assert ts.gather_csr(totals, call.index, out) is out
        assert_close(out, call.gathered(totals, call.src))


def squared_deviations(values, old):
    return (len(values) * statistics.pvariance(values) if values else 0) + (old or 0)


@pytest.mark.parametrize("unbiased", [True, False])
def test_std(unbiased, seeds):
    def rule(values, old):
        return math.sqrt(squared_deviations(values, old) / (max(len(values) - unbiased, 1) + 1e-6))

    for seed in seeds:
        call = model.labelled(seed, DTYPES[seed % len(DTYPES)])
        given, floats = (call.src, call.index, call.dim), call.src.is_floating_point()
        expected = call.totals(rule, dtype=None if floats else torch.float32)
        assert_close(ts.scatter_std(*given, None, call.size, unbiased), expected)
        if floats:
            out = random_out(call, seed).abs()
            expected, squares = call.totals(rule, out), call.totals(squared_deviations, out)
            assert_close(ts.scatter_std(*given, out, unbiased=unbiased), expected)
            assert_close(out, squares)


def logsumexp(values, old=None):
    terms = values if old is None else [*values, old]
    return math.log(sum(map(math.exp, terms))) if terms else 0


def test_logsumexp_and_the_softmaxes(seeds):
    dtypes = [dtype for dtype in DTYPES if dtype.is_floating_point]
    for seed in seeds:
        call = model.labelled(seed, dtypes[seed % len(dtypes)])
        given, out = (call.src, call.index, call.dim), random_out(call, seed)
        assert_close(ts.scatter_logsumexp(*given, dim_size=call.size), call.totals(logsumexp))
        expected = call.totals(logsumexp, out)
        assert ts.scatter_logsumexp(*given, out) is out
        assert_close(out, expected)
        shares = call.elements(lambda x, values: math.exp(x - logsumexp(values)))
        assert_close(ts.scatter_softmax(*given), shares)
        logarithms = call.elements(lambda x, values: x - logsumexp(values))
        assert_close(ts.scatter_log_softmax(*given, dim_size=call.size), logarithms)


@pytest.mark.parametrize("best", ["min", "max"])
def test_nan_and_the_worst_infinity_never_win(best, seeds):
    for seed in seeds:
        labels, segments = model.labelled(seed), model.segmented(seed)
        for src in (labels.src, segments.src):
            for number, special in ((-2, -INF), (0, NAN), (2, INF)):
                src[src == number] = special
        given, expected = (labels.src, labels.index, labels.dim), labels.extremes(best)
        assert_close(getattr(ts, f"scatter_{best}")(*given, dim_size=labels.size), expected)
        assert_close(ts.scatter(*given, dim_size=labels.size, reduce=best), expected[0])
        given, expected = (segments.src, segments.index), segments.extremes(best)
        assert_close(getattr(ts, f"segment_{best}_csr")(*given), expected)
        assert_close(ts.segment_csr(*given, reduce=best), expected[0])


def test_wide_rows_and_many_elements(compiled):
    """Sizes at which the kernels use whole vectors, and a remainder."""
    rng = random.Random(0)
    labels = [rng.randrange(40) for _ in range(700)]
    src = model.tensor_of((700, 37), lambda _: rng.randint(-9, 9), torch.float32)
    call = model.Call(src, torch.tensor(labels), 0, 43, lambda point: labels[point[0]])
    for reduce in ("sum", "mean", "max"):
        result = getattr(ts, f"scatter_{reduce}")(src, call.index, 0, dim_size=43)
        assert_close(result, expected_of(call, reduce, None, None))
    assert_close(ts.scatter_logsumexp(src, call.index, 0, dim_size=43), call.totals(logsumexp))


def test_large_and_infinite_scores():
    src = torch.tensor([1000.0, 1000.0, -INF, -INF, -INF, 3.0, NAN, 3.0, INF, 1.0])
    index, half = torch.arange(10) // 2, math.log(0.5)
    expected = torch.tensor([1000 - half, 0, 3, 3, INF, 0])
    assert_close(ts.scatter_logsumexp(src, index, dim_size=6), expected)
    expected = torch.tensor([0.5, 0.5, NAN, NAN, 0, 1, NAN, NAN])
    assert_close(ts.scatter_softmax(src, index)[:8], expected, equal_nan=True)
    expected = torch.tensor([half, half, -INF, -INF, -INF, 0, NAN, NAN])
    assert_close(ts.scatter_log_softmax(src, index)[:8], expected, equal_nan=True)


def test_nan_spreads_through_sums_and_deviations():
    src, index = torch.tensor([NAN, 1.0, 2.0, 4.0]), torch.tensor([0, 0, 1, 1])
    for function in (ts.scatter_sum, ts.scatter_mul, ts.scatter_mean, ts.scatter_std):
        assert function(src, index).isnan().tolist() == [True, False]


def test_eps_joins_the_scaled_sum():
    src, index = torch.tensor([5.0, 5.0]), torch.tensor([0, 0])
    assert_close(ts.scatter_logsumexp(src, index, eps=1.0), torch.tensor([5 + math.log(3)]))
    assert_close(ts.scatter_log_softmax(src, index, eps=1.0), torch.full((2,), -math.log(3)))


def test_narrow_integers_wrap_in_sums_but_not_in_means():
    src, index = torch.tensor([200, 100, 0, 255], dtype=torch.uint8), torch.tensor([0, 0, 1, 3])

    def uint8(*values):
        return torch.tensor(values, dtype=torch.uint8)

    assert_close(ts.scatter_sum(src, index), uint8(44, 0, 0, 255))
    assert_close(ts.scatter_mean(src, index), uint8(150, 0, 0, 255))
    assert_close(ts.scatter_min(src, index), (uint8(100, 0, 0, 255), torch.tensor([1, 2, 4, 3])))
    assert_close(ts.scatter_max(src, index), (uint8(200, 0, 0, 255), torch.tensor([0, 2, 4, 3])))


def test_bools_and_complex_numbers():
    truths, index = torch.tensor([True, True, False, True]), torch.tensor([0, 0, 1, 1])
    assert_close(ts.scatter_sum(truths, index, dim_size=3), torch.tensor([True, True, False]))
    assert_close(ts.scatter_min(truths, index), (torch.tensor([True, False]), torch.tensor([0, 2])))
    numbers = torch.tensor([1j, 2, 3, 1 + 2j])
    assert_close(ts.scatter_sum(numbers, index), torch.tensor([2 + 1j, 4 + 2j]))
    assert_close(ts.scatter_mean(numbers, index), torch.tensor([1 + 0.5j, 2 + 1j]))


def test_the_softmax_takes_no_bit_from_pytorchs_exp():
    """That one depends on the CPU."""
    torch.manual_seed(0)
    below = -8 * torch.rand(5000)
    src, power = torch.stack([torch.zeros_like(below), below]), ij.exp(below).get()
    shares = ts.scatter_softmax(src, torch.tensor([0, 0]), dim=0)
    assert torch.equal(shares[1], power / (1 + power))
