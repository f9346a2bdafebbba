"""What the torch.compile backend takes as one plan, what it leaves, and what it says about it."""

import logging
import random

import pytest
import torch
from backend_cases import Rewritten, assert_as_eager, checked, floats, positions
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

pytestmark = pytest.mark.usefixtures("interpreted")

X, WEIGHTS, SRC, DST = floats(6, 4), floats(9), positions(6, 9), positions(6, 9, seed=1)


def pass_messages(x, w, src, dst):
    rows = w.view(-1, 1) * x.index_select(0, src)
    return x.new_zeros(x.shape).scatter_add_(0, dst.view(-1, 1).expand_as(rows), rows)


def test_message_passing_neither_makes_nor_saves_the_gathered_rows():
    rewritten = checked(pass_messages, X, WEIGHTS, SRC, DST)
    assert len(rewritten.plans) == 3  # The result, and the two gradients.
    assert not any("arange" in plan for plan in rewritten.plans)
    values = [node.meta.get("val") for node in rewritten.nodes]
    assert (9, 4) not in [each.shape for each in values if isinstance(each, torch.Tensor)]
    assert (9, 4) not in rewritten.saved


def test_one_graph_serves_every_size():
    def function(x, w, src, dst, bags):
        src, dst = torch.cat([src, dst]), torch.cat([dst, src])  # An extent that no input has.
        wide = dst[:, None].expand(-1, x.shape[1])
        top = x.new_zeros(x.shape[0] + 1, x.shape[1])
        return (
            pass_messages(x, torch.cat([w, w]), src, dst),
            top.scatter_reduce(0, wide, x[src] * x.shape[0], "amax", include_self=False),
            x.gather(1, (x > 0).long()),
            x.scatter_add(
                0, wide[:, 1:], x[src].detach()
            ),  # The index is narrower than the others.
            functional.embedding_bag(src, x, bags, mode="mean"),
            functional.embedding_bag(src, x, bags, mode="sum", per_sample_weights=x[dst, 0]),
        )

    rewritten = Rewritten(function, dynamic=True)
    for nodes, edges, width, bags in [(6, 9, 4, [0, 0, 18]), (7, 30, 5, [0, 9]), (5, 5, 5, [0, 1])]:
        indices = positions(nodes, edges), positions(nodes, edges, seed=1), torch.tensor(bags)
        assert_as_eager(rewritten, function, floats(nodes, width), floats(edges), *indices)
    assert (len(rewritten.graphs), rewritten.left) == (1, [])


def test_a_symbolic_extent_that_is_broadcast_counts_in_full():
    def function(x, i):
        rows = x[i[: i.shape[0] // 8]]
        return rows.expand(i.shape[0], -1).sum(0), x.index_put((i,), rows, accumulate=True)

    rewritten = checked(function, X, SRC, dynamic=True)
    assert_as_eager(rewritten, function, X, positions(6, 12))


def test_a_count_of_edges_may_depend_on_data():
    def function(x, src, dst):
        keep = src != dst
        return x.index_add(0, dst[keep], x[src[keep]])

    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        rewritten = checked(function, X, SRC, DST, check_bounds=True)
        for dst in (SRC, torch.cat([SRC[:8], 5 - SRC[8:]])):  # No edge is left, and one.
            assert_as_eager(rewritten, function, X, SRC, dst)
    assert len(rewritten.graphs) == 1
    assert "index_put" not in rewritten.left


def test_inference_mode_takes_the_same_plan():
    with torch.inference_mode():
        rewritten = checked(pass_messages, X, WEIGHTS, SRC, DST, gradients=False)
    assert (len(rewritten.plans), rewritten.left) == (1, [])


def test_a_checkpoint_recomputes_its_plans():
    def function(x, w, src, dst):
        return checkpoint(lambda: pass_messages(x, w, src, dst).sin(), use_reentrant=False)

    rewritten = checked(function, X, WEIGHTS, SRC, DST)
    assert rewritten.left == []
    assert rewritten.saved.count((6, 4)) == 2  # `x` and the upstream, without the sums.


@pytest.mark.parametrize("tracked", [False, True])
def test_rows_are_not_gathered_again_from_an_input_that_has_been_overwritten(tracked):
    def function(state, w, src, dst):
        result = pass_messages(state, w, src, dst)
        state.mul_(2)
        return result

    gradients = []
    for each in (function, Rewritten(function)):
        w, state = WEIGHTS.clone().requires_grad_(), X.clone().requires_grad_(tracked).clone()
        gradients.append(torch.autograd.grad(each(state, w, SRC, DST).sum(), w))
    torch.testing.assert_close(*gradients)
    assert each.plans


def test_a_long_expression_is_cut_into_arguments():
    def function(i, j, *tables):
        return torch.zeros(6, 4, dtype=X.dtype).index_add(0, i, sum(each[j] for each in tables))

    tables = [floats(6, 4, seed=seed) for seed in range(70)]
    assert "index_put" not in checked(function, DST, SRC, *tables, gradients=False).left


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x, i: x[i[:1]], "it has 4 elements, and a plan pays from 8"),
        (lambda x, i: x[i].tanh(), "Inductor fuses it"),
        (lambda x, i: (lambda rows: (rows.tanh(), rows.sum(1)))(x[i]), "gathered for other uses"),
        (lambda x, i: x.repeat(9, 1).index_add(0, i[:6], x), "updates 24 of 216 elements"),
        (lambda x, i: x.index_put_((i,), x.new_ones(())), "may do in place"),
        (lambda x, i: x.index_put((x > 0,), x[0, 0], True), "a mask"),
        (lambda x, i: x.index_add(0, i[:6], x).to(torch.complex128)[i], "complex"),
        (
            lambda x, i: x.long().scatter_reduce(0, i[:6, None].expand(6, 4), x.long(), "mean"),
            "mean of",
        ),
        (lambda x, i: x.scatter_add(0, i[:4].expand(6, 4), x), "broadcast along the axis"),
        (lambda x, i: functional.embedding_bag(i.view(3, 3), x.float()), "ATen's own kernel"),
        (lambda x, i: functional.embedding_bag(i.view(3, 3), x, mode="max"), "maxima"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_the_log_says_why_a_node_is_left(function, reason, caplog):
    with caplog.at_level(logging.INFO, "indexjit"):
        assert checked(function, X, SRC, gradients=False, min_elements=1).left
    assert any("to Inductor" in line and reason in line for line in caplog.messages)


def test_positions_that_fit_need_no_check():
    def function(table, tokens):
        return functional.embedding(torch.arange(len(tokens))[None] + 1, table)

    rewritten = checked(function, X, SRC[:3], dynamic=True, min_elements=99, check_bounds=True)
    assert_as_eager(rewritten, function, X, SRC[:5])
    assert (len(rewritten.graphs), rewritten.plans) == (1, [])
    with pytest.raises(IndexError, match="index 6 "):
        rewritten(X, SRC[:6])


def test_empty_tensors_are_left():
    rewritten = checked(pass_messages, X, WEIGHTS[:0], SRC[:0], DST[:0], check_bounds=True)
    assert rewritten.plans == []


def random_program(seed):
    """Reads, arithmetic and views on edges, which writes and reductions take back to nodes."""
    rng = random.Random(seed)
    width = rng.choice([(), (1,), (3,), (2, 3), (1, 3)])
    ones = (1,) * len(width)

    def on_edges(depth, nodes):
        x, i = rng.choice(nodes), rng.choice(["src", "dst"])
        if depth == 0:
            return rng.choice(
                [
                    f"{x}[{i} - 6]",
                    f"{x}.index_select(0, {i})",
                    f"{x}.gather(0, {i}.view(9, *{ones}).expand(9, *{width}))",
                    f"{x}.gather(0, scattered)",
                    f"({x}[{i}] * w.view(9, *{ones}))",
                ]
            )
        a, b = on_edges(depth - 1, nodes), on_edges(rng.randrange(depth), nodes)
        return rng.choice(
            [
                f"({a} {rng.choice('+-*')} {b})",
                f"torch.where({a} > 0.1, {b}, 0.5)",
                f"torch.maximum({a}, {b})",
                f"{a}.{rng.choice(['sigmoid', 'tanh', 'relu', 'clone'])}()",
                f"({a}.unsqueeze(1) * w[:2].view(2, *{ones})).sum(1)",
                f"({a} * {b}.mean(-1, keepdim=True))",
                f"{a}.flip(0)",
                f"({a}[None, :9][0] - {b}[1:2])",
            ]
        )

    lines, nodes = [], ["x", "y"]
    for name in ("p", "q"):
        rows, base = on_edges(rng.randint(1, 2), nodes), rng.choice([*nodes, "torch.zeros_like(x)"])
        index = rng.choice([f"dst.view(9, *{ones}).expand(9, *{width})", "scattered"])
        reduce = (
            f"{rng.choice(['sum', 'mean', 'amax', 'amin'])!r}, include_self={rng.random() < 0.5}"
        )
        write = rng.choice(
            [
                f"index_add(0, src, {rows})",
                f"index_put((dst - 6,), {rows}, accumulate=True)",
                f"scatter_reduce(0, {index}, {rows}, {reduce})",
            ]
        )
        lines.append(f"{name} = {base}.{write}")
        nodes.append(name)
    text = "\n ".join(["def program(x, y, w, src, dst, scattered):", *lines, "return p, q"])
    tensors = floats(6, *width), floats(6, *width, seed=1), WEIGHTS
    return text, (*tensors, SRC, DST, positions(6, 9, *width))


@pytest.mark.parametrize("seed", range(12))
def test_random_programs_match_eager_ones(seed):
    text, arguments = random_program(seed)
    print(text)
    namespace = {"torch": torch}
    exec(text, namespace)
    assert checked(namespace["program"], *arguments, check_bounds=seed % 2 == 0).plans


def test_a_broadcast_that_has_been_written_to_is_no_longer_one():
    def function(x, v, j):
        return x.index_add(0, j, torch.slice_scatter(x[0].expand(len(j), 4), v, 0, 2, 4))

    checked(function, floats(6, 4), floats(2, 4), positions(6, 9))


def test_the_last_bag_runs_to_the_end_of_the_indices():
    def function(table, i, offsets):
        return torch.nn.functional.embedding_bag(
            i, table, offsets, mode="sum", include_last_offset=True
        )

    arguments = floats(6, 4), positions(6, 9), torch.tensor([0, 4, 7])
    assert checked(function, *arguments, gradients=False).plans


def test_a_mask_that_selects_nothing_has_a_gradient_of_zeros():
    def function(x, i, mask):
        return x[i[mask]].T.sum(1)

    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        checked(function, floats(6, 4), positions(6, 9), torch.zeros(9, dtype=torch.bool))


def test_the_gradient_of_an_embedding_is_a_plan():
    def function(table, i):
        return torch.nn.functional.embedding(i, table, padding_idx=1).cos()

    assert any("+=" in plan for plan in checked(function, floats(6, 4), positions(6, 3, 5)).plans)


def test_the_labels_of_a_loss_are_checked():
    def function(logits, labels):
        return torch.nn.functional.cross_entropy(logits, labels)

    loss = Rewritten(function, min_elements=32_768, check_bounds=True)
    logits = floats(3, 5)
    assert loss(logits, torch.tensor([4, -100, 0])) > 0
    with pytest.raises(IndexError, match="index 5 "):
        loss(logits, torch.tensor([4, 5, 0]))
