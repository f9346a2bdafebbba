"""Each operator that the torch.compile backend translates, against eager PyTorch."""

import math

import pytest
import torch
from backend_cases import Rewritten, checked, floats, generator, positions
from torch.nn import functional

pytestmark = pytest.mark.usefixtures("interpreted")

X, CUBE, ROWS = floats(6, 4), floats(5, 6, 4), floats(9, 4)
I, J = positions(6, 9), positions(6, 9, seed=1)  # noqa: E741  (Both repeat rows, and miss some.)
NEGATIVE = positions(4, 9, low=-4)
REDUCTIONS = ("sum", "prod", "mean", "amax", "amin")


def along(index, like):
    return index.view(-1, *[1] * (like.ndim - 1)).expand_as(like)


def cases(**named):
    return pytest.mark.parametrize("case", named.values(), ids=named.keys())


@cases(
    index=(lambda x, i: x[i], X, NEGATIVE),
    inner_axis=(lambda x, i: x[:, i], CUBE, NEGATIVE.view(3, 3)),
    neighbours=(lambda x, i, j: x[:, i[:, None], j], CUBE, I, NEGATIVE[:5]),
    apart=(lambda x, i, j: x[i, :, j], CUBE, NEGATIVE, NEGATIVE.flip(0)),
    apart_inside=(lambda x, i: x[:, i, :, i], floats(2, 4, 3, 4), NEGATIVE),
    axes_of_one=(lambda x, i, j: x[:, i, :, j], floats(1, 4, 1, 1), NEGATIVE, torch.tensor([-1])),
    chain=(lambda x, i, j: x[i][:, j], X, I, NEGATIVE),
    nested=(lambda x, t, p: x[t[p // 2] * 2 + p % 2], positions(99, 6, 4), positions(3, 3), I),
    index_select=(lambda x, i: x.index_select(-2, i), CUBE, I.int()),
    take=(lambda x, i: x.take(i), X, NEGATIVE),
    embedding=(lambda x, i: functional.embedding(i, x, padding_idx=5), X, I.view(3, 3)),
    gather=(lambda x, i: x.gather(1, i), CUBE, positions(6, 5, 7, 4)),
    gather_of_a_corner=(lambda x, i: x.gather(-1, i), CUBE, positions(4, 1, 3, 50)),
    gather_of_rows=(
        lambda x, i: x.gather(1, i[..., None].expand(5, 7, 3)),
        CUBE,
        positions(6, 5, 7),
    ),
    gather_around=(lambda x, i: x.gather(0, i.expand(7, 6, 4)), CUBE, positions(5, 7, 1, 4)),
    expanded_outside=(lambda x, i: x.gather(0, i), X, along(I, ROWS)),
    strided=(lambda x, i: x[i], floats(8, 6).T[:, ::2], torch.stack([I, J], 1)[:, 0]),
)
def test_reads_and_their_gradients_become_plans(case):
    assert checked(*case).left == []


@cases(
    index_add=(lambda x, i, v: x.index_add(0, i, v, alpha=-1.5), X, I, ROWS),
    index_add_inside=(lambda x, i, v: x.index_add(1, i, v), CUBE, I, floats(5, 9, 4)),
    accumulate=(lambda x, i, v: x.index_put((i,), v, accumulate=True), X, NEGATIVE, floats(4)),
    two_indices=(lambda x, i, j, v: x.index_put((i, j), v, True), X, I, NEGATIVE, floats(9)),
    scatter_add=(lambda x, i, v: x.scatter_add(0, i, v), X, positions(6, 9, 4), ROWS),
    larger_source=(lambda x, i, v: x.scatter_add(1, i, v.exp()), X, positions(4, 5, 3), ROWS),
    row_index=(lambda x, i, v: x.scatter_add(0, along(i, v), v), X, I, ROWS),
    transposed=(lambda x, i, v: x.index_put((i,), v, True).T.view(-1), floats(4, 6).T, I, ROWS),
    constant=(lambda i: torch.full((6,), 2.5).index_add(0, i, torch.ones(9)), I),
    in_place=(lambda x, i, v: x.index_add_(0, i, v), X, I, ROWS),
    through_a_view=(lambda x, i, v: x[1].scatter_add_(0, along(i, v), v), CUBE, I, ROWS),
    index_reduce=(lambda x, i, v: x.index_reduce(0, i, v, "amax", include_self=False), X, I, ROWS),
)
def test_writes_become_plans(case):
    assert checked(*case, gradients=False).left == []


@pytest.mark.parametrize("include_self", [True, False])
@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_scatter_reduce_shares_gradients_among_ties_as_pytorch_does(reduce, include_self):
    def function(base, x, i, j):
        rows = x.index_select(0, j)
        return base.scatter_reduce(0, along(i, rows), rows, reduce, include_self=include_self)

    # Small whole numbers tie with each other, and with the destination's old values.
    rewritten = checked(function, floats(8, 4).round(), X.round(), I, J)
    operator = {"prod": "*=", "amax": "max=", "amin": "min="}.get(reduce, "+=")
    assert operator in rewritten.plans[0]


def test_a_maximum_keeps_nan_infinities_and_empty_groups():
    def function(x, i):
        return x.new_full((5,), 7.0).scatter_reduce(0, i, x, "amax", include_self=False)

    x = torch.tensor([1, math.nan, -math.inf, math.inf, 2, -3])
    assert "max=" in checked(function, x, torch.tensor([0, 0, 1, 2, 2, 4])).plans[0]


def test_the_gradient_of_a_maximum_finds_the_elements_that_inexact_arithmetic_gave():
    def function(x, i, j):
        rows = x[j].exp()
        return x.new_zeros(6, 4).scatter_reduce(0, along(i, rows), rows, "amax"), rows.cos()

    rewritten = checked(function, X.float(), I, J)
    assert "max=" in rewritten.plans[0]
    assert not any("exp" in plan for plan in rewritten.plans)


@cases(
    scatter=(lambda x, i, v: (x * 1).scatter(0, along(i, v), v), X, I, ROWS),
    number=(lambda x, i: (x * 1).scatter(1, i, 2.5), X, positions(4, 6, 2)),
    index_put=(lambda x, i, v: (x * 1).index_put((i,), v), X, NEGATIVE, ROWS),
    index_copy=(lambda x, i, v: (x * 1).index_copy(0, i, v), X, I, ROWS),
    index_fill=(lambda x, i: (x * 1).index_fill(0, i, -math.inf), X, NEGATIVE),
)
def test_the_last_duplicate_wins_a_store(case):
    assert " = " in checked(*case).plans[0]


@cases(
    dot=lambda x, i, j: (x[i] * x[j]).sum(-1),
    kept=lambda x, i, j: (x[i] - x[j]).pow(2).sum(1, keepdim=True),
    mean=lambda x, i, j: x[i.view(3, 3)].mean(1),
    everything=lambda x, i, j: x[i].sum(),
    two_axes=lambda x, i, j: x[i.view(3, 1, 3)].sum((0, 1, 3), dtype=torch.float32),
    extremes=lambda x, i, j: (x[i].amax(0), x[j].amin(1)),
    count=lambda x, i, j: (x[i] > x[j]).sum(1),
)
def test_a_reduction_of_reads_is_one_plan(case):
    rewritten = checked(case, X, I, J, gradients=False)
    assert rewritten.left == []
    assert len(rewritten.plans) == len(rewritten.nodes[-1].args[0])


def test_reads_with_their_arithmetic_are_one_plan():
    rewritten = checked(lambda x, i, j: (x[i] + x[j]).relu() @ x.T, X, I, J, gradients=False)
    assert (len(rewritten.plans), rewritten.left) == (1, [])


@cases(
    arithmetic=lambda a, b, w: torch.sub(-a, b, alpha=3) / (w.abs() + 1) + (1 - a.reciprocal()),
    functions=lambda a, b, w: a.exp().log().sigmoid() + b.abs().sqrt() * (a * a + 1).rsqrt(),
    bounds=lambda a, b, w: a.clamp(-0.5, 0.5) + a.minimum(b) + b.maximum(w) + a.relu() + b**3,
    choices=lambda a, b, w: torch.where(((a > b) | ~(w <= 0)) & (a != 0.5), a, -math.inf),
    leaky=lambda a, b, w: functional.leaky_relu(a + b) * torch.logical_not(w > 0),
    promotion=lambda a, b, w: a.float() * w.sum() + (b > 0).long() * 3 + b.float(),
    untranslated=lambda a, b, w: a.cos() * w + b.long(),
    not_a_number=lambda a, b, w: torch.where(a > 1, math.nan, b),
)
def test_arithmetic_between_a_read_and_a_write_matches(case):
    def function(x, w, i, j):
        rows = case(x[i], x[j], w[:, None])
        return rows.new_zeros(6, 4).index_add(0, j, rows)

    assert "index_put" not in checked(function, X, floats(9), I, J, tolerance=1e-5).left


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32], ids=str)
def test_each_float_type_is_kept(dtype):
    def function(x, w, i, j):
        return torch.zeros_like(x).index_add(0, i, x[j] * w[:, None] * 0.5)

    tolerance = 8 * torch.finfo(dtype).eps
    assert (
        checked(function, X.to(dtype), floats(9, dtype=dtype), I, J, tolerance=tolerance).left == []
    )


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int32, torch.int64], ids=str)
def test_integers_are_exact_and_wrap(dtype):
    def function(x, i, j):
        return tuple(
            x.scatter_reduce(0, along(i, x[j]), x[j], reduce, include_self=False)
            for reduce in ("sum", "prod", "amax", "amin")
        )

    x = torch.randint(-200, 200, (6, 4), generator=generator()).to(dtype)
    assert checked(function, x, I, J).left == []


@pytest.mark.parametrize(
    ("mode", "weighted", "options"),
    [
        ("sum", True, {}),
        ("sum", True, {"padding_idx": 5, "include_last_offset": True}),
        ("mean", False, {}),
        ("mean", False, {"padding_idx": 5}),
    ],
)
def test_embedding_bags_become_plans(mode, weighted, options):
    def function(table, i, offsets, w):
        weights = w if weighted else None
        return functional.embedding_bag(
            i, table, offsets, mode=mode, per_sample_weights=weights, **options
        )

    # One bag is empty, and one holds only padding.
    i, offsets = torch.tensor([5, 1, 5, 1, 0, 3, 5, 5, 2]), torch.tensor([0, 4, 4, 6, 8, 9])
    offsets = offsets if "include_last_offset" in options else offsets[:-1]
    assert checked(function, X, i, offsets, floats(9)).left == []


@pytest.mark.parametrize("offsets", [[1, 4], [0, 10]])
def test_bad_offsets_of_bags_raise(offsets):
    rewritten = Rewritten(lambda table, i, offsets: functional.embedding_bag(i, table, offsets))
    with pytest.raises((IndexError, ValueError)):
        rewritten(X, I, torch.tensor(offsets))
    assert rewritten.left == []


@pytest.mark.parametrize("min_elements", [0, 1000], ids=["taken", "left"])
@pytest.mark.parametrize(
    ("function", "wraps"),
    [
        pytest.param(lambda x, i: x[i], True, id="index"),
        pytest.param(lambda x, i: x.index_put((i,), x[0], True), True, id="index_put"),
        pytest.param(lambda x, i: x.index_select(0, i), False, id="index_select"),
        pytest.param(lambda x, i: x.gather(0, along(i, x)), False, id="gather"),
        pytest.param(lambda x, i: functional.embedding(i, x), False, id="embedding"),
        pytest.param(lambda x, i: x.index_add(0, i, x), False, id="index_add"),
        pytest.param(lambda x, i: x.scatter_add(0, along(i, x), x), False, id="scatter_add"),
        pytest.param(lambda x, i: x.index_add(0, i * 0, x[i]), True, id="index in index_add"),
        pytest.param(
            lambda x, i: x.index_put((i * 0 - 1,), x.index_select(0, i), True),
            False,
            id="index_select in index_put",
        ),
    ],
)
def test_bad_indices_raise_and_negative_ones_follow_the_operator(function, wraps, min_elements):
    rewritten = checked(
        function, X, I[:6], gradients=False, min_elements=min_elements, check_bounds=True
    )
    assert bool(rewritten.left) == bool(min_elements)
    for index in (6, -1, -6, -7):
        i = torch.tensor([0, 1, index, 2, 3, 4])
        if wraps and -6 <= index < 0:
            torch.testing.assert_close(rewritten(X, i), function(X, i))
        else:
            with pytest.raises(IndexError, match=f"index {index} .* size 6"):
                rewritten(X, i)
