"""torch.func's transforms and forward mode, against finite differences and plain calls."""

import pytest
import torch
from differentiable_cases import TEXTS, Case
from torch import func
from torch.autograd import forward_ad, gradcheck, gradgradcheck
from torch.autograd.functional import hessian, jacobian
from torch.testing import assert_close

import indexjit as ij

pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit.script")

READ = ij.compile("x[i]")
ROWS = torch.tensor([2, 0, 2])


@pytest.fixture(params=TEXTS)
def case(request):
    return Case(request.param, torch.as_tensor)


def test_tangents_and_batched_derivatives_match_finite_differences(case):
    inputs = [each.requires_grad_() for each in case.inputs()]
    both = {"fast_mode": True, "check_batched_grad": True}
    assert gradcheck(case, inputs, check_forward_ad=True, check_batched_forward_grad=True, **both)
    assert gradgradcheck(case, inputs, check_fwd_over_rev=True, **both)


def test_every_kind_of_jacobian_is_the_plain_one(case):
    inputs = case.inputs()
    every = tuple(range(len(inputs)))
    expected = jacobian(case, inputs)
    assert_close(func.jacrev(case, every)(*inputs), expected)
    assert_close(func.jacfwd(case, every)(*inputs), expected)
    assert_close(jacobian(case, inputs, vectorize=True), expected)
    assert_close(jacobian(case, inputs, vectorize=True, strategy="forward-mode"), expected)


@pytest.mark.parametrize("outer", [func.jacrev, func.jacfwd])
@pytest.mark.parametrize("inner", [func.jacrev, func.jacfwd])
def test_transforms_nest(case, outer, inner):
    *others, last = case.inputs()

    def loss(x):
        return sum(result.square().sum() for result in case(*others, x))

    assert_close(outer(inner(loss))(last), hessian(loss, last))


def test_a_batch_of_any_argument_gives_what_its_members_give(case, tier):
    for place, name in enumerate(case.plan.parameters):
        arguments, batch = case.arguments(), case.batch_of(name)

        def member(value, place=place, arguments=arguments):
            return case.results(*arguments[:place], value, *arguments[place + 1 :])

        expected = tuple(map(torch.stack, zip(*map(member, batch), strict=True)))
        assert_close(func.vmap(member, in_dims=-1)(batch.movedim(0, -1)), expected)
        twice = func.vmap(func.vmap(member))(batch[:, None].expand(-1, 2, *batch.shape[1:]))
        assert_close(tuple(each[:, 1] for each in twice), expected)


def test_gradients_and_batches_commute(case):
    *others, _ = case.inputs()
    batch = case.batch_of(case.names[-1])

    def loss(x, *others):
        return sum(result.square().sum() for result in case(*others, x))

    every = tuple(range(len(others) + 1))
    each = [func.grad(loss, every)(x, *others) for x in batch]
    stacked = tuple(map(torch.stack, zip(*each, strict=True)))
    axes = (0, *[None] * len(others))
    assert_close(func.vmap(func.grad(loss, every), axes)(batch, *others), stacked)
    whole = func.grad(lambda *a: func.vmap(loss, axes)(*a).sum(), every)(batch, *others)
    assert_close(whole, (stacked[0], *(gradient.sum(0) for gradient in stacked[1:])))


@pytest.mark.parametrize("size", [0, 1, 5000])
def test_a_batch_is_one_call_whatever_its_size(size):
    x, rows = torch.arange(4.0), torch.arange(size * 3).reshape(size, 3) % 4
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        result = func.vmap(lambda i: READ(x, i))(rows)
    assert torch.equal(result, x[rows])
    # Each level of the dispatcher records it.
    assert 1 <= sum(event.name == "indexjit::run" for event in profile.events()) <= 4


def test_views_take_every_transform():
    table = torch.arange(12.0).reshape(4, 3)
    by = ij.groups(torch.tensor([1, 0, 1]), 2).prepare()

    def ours(x):
        rows = ij.at(x, mode="fill", fill_value=0.5)[[2, 9, 2]].oindex[:, [0, 2]]
        assert (rows.shape, rows.ndim, rows.dtype) == ((3, 2), 2, torch.float32)
        return ij.at(x * 2)[:2, :2].add(ij.sum(rows**2, by=by))

    def theirs(x):
        added = torch.stack([torch.full((2,), 0.25), 2 * x[2, [0, 2]] ** 2])
        return x * 2 + torch.nn.functional.pad(added, (0, 1, 0, 2))

    for transform in (func.jacrev, func.jacfwd, func.hessian, func.functionalize):
        assert_close(transform(ours)(table), transform(theirs)(table))
    batch = torch.stack([table, -table])
    assert_close(func.vmap(ours)(batch), func.vmap(theirs)(batch))


def test_a_tangent_follows_a_write_in_place():
    with forward_ad.dual_level():
        out = torch.zeros(3)
        ij.at(out)[ROWS].add(forward_ad.make_dual(torch.ones(3), torch.tensor([1.0, 2, 4])))
        assert [each.tolist() for each in forward_ad.unpack_dual(out)] == [[1, 0, 2], [2, 0, 5]]


def test_complex_tangents_are_not_conjugated():
    z, tangent = torch.tensor([1 + 2j, 3j, 2 - 1j]), torch.tensor([1j, 2, 3 + 1j])
    ours = func.jvp(lambda z: (ij.at(z)[ROWS] * z).get(), (z,), (tangent,))
    assert_close(ours, func.jvp(lambda z: z[ROWS] * z, (z,), (tangent,)))


def test_an_element_that_takes_no_part_has_no_tangent():
    root = ij.compile("where(x > 0, sqrt(x), 0)")
    x = torch.tensor([4.0, -1, 0])
    assert func.jvp(root, (x,), (torch.ones(3),))[1].tolist() == [0.25, 0, 0]


def test_a_captured_parameter_keeps_its_gradient_under_a_transform():
    table = torch.ones(3, requires_grad=True)
    scaled = func.vmap(lambda scale: READ(table, ROWS) * scale)(torch.tensor([1.0, 2.0]))
    assert torch.autograd.grad(scaled.sum(), table)[0].tolist() == [3, 0, 6]


def test_a_read_of_plain_tensors_belongs_to_the_transform_around_it():
    table = torch.arange(3.0)
    assert func.grad(lambda s: READ(table, ROWS).mul_(s).sum())(torch.tensor(1.0)) == 4


def test_a_batch_of_masks_must_select_equally_many():
    select = func.vmap(lambda m: ij.at(torch.arange(3))[m].get())
    assert select(torch.tensor([[1, 0, 1], [0, 1, 1]]).bool()).tolist() == [[0, 2], [1, 2]]
    with pytest.raises(ValueError, match="one shape for all members"):
        select(torch.tensor([[1, 0, 1], [0, 1, 0]]).bool())


def test_a_bad_index_in_a_batch_is_named_with_its_member():
    with pytest.raises(IndexError, match=r"index 7 \(at position \(1, 0\) of `i`\)"):
        func.vmap(lambda i: READ(torch.ones(3), i))(torch.tensor([[0, 1], [7, 2]]))


def test_a_write_that_a_transform_would_lose_is_refused():
    out = torch.zeros(3)
    with pytest.raises(RuntimeError, match="vmap"):
        func.vmap(lambda v: ij.at(out)[ROWS].add(v))(torch.ones(2, 3))
    with pytest.raises(RuntimeError, match="captured"):
        func.grad(lambda v: ij.at(out)[ROWS].add(v).sum())(torch.ones(3))
    with pytest.raises(TypeError, match="another library's array"):
        func.vmap(lambda v: ij.at(out.numpy())[ROWS].add(v))(torch.ones(2, 3))
    assert out.tolist() == [0, 0, 0]


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_transforms_work_inside_torch_compile(backend):
    step = ij.compile("out[i] += v")
    x, tangent = torch.zeros(3), torch.tensor([1.0, 2, 3])

    def transformed(x, tangent):
        with forward_ad.dual_level():
            dual = forward_ad.make_dual(x, tangent)
            plain = forward_ad.unpack_dual(step(torch.zeros(3), ROWS, READ(dual, ROWS))).tangent
        return (
            plain,
            func.jvp(lambda x: READ(x, ROWS), (x,), (tangent,))[1],
            func.jvp(lambda v: step(torch.zeros(3), ROWS, v), (x,), (tangent,))[1],
            func.grad(lambda x: READ(x, ROWS).sum())(x),
            func.vmap(lambda x: READ(x, ROWS))(tangent[None])[0],
        )

    torch.compiler.reset()
    results = torch.compile(transformed, fullgraph=True, backend=backend)(x, tangent)
    assert [r.tolist() for r in results] == [[1, 0, 6], [3, 1, 3], [2, 0, 4], [1, 0, 2], [3, 1, 3]]


TWO_WRITES = ij.compile("a[i] += v; b[j] += v")


def test_writes_by_way_of_copies_refuse_destinations_that_overlap():
    def write(z, v, second=slice(1, 4)):
        TWO_WRITES(z[:2], [1], v, z[second], [0])
        return z

    z, v = torch.zeros(4), torch.ones(1, requires_grad=True)
    with pytest.raises(RuntimeError, match="may share memory"):
        write(z, v)
    with pytest.raises(RuntimeError, match="may share memory"):
        func.vmap(write)(z[None], v.detach()[None])
    assert z.tolist() == [0, 0, 0, 0]
    assert write(z, v, slice(2, 4)).tolist() == [0, 1, 1, 0]


def test_writes_by_way_of_copies_all_happen_or_none_does():
    z, leaf = torch.zeros(2), torch.zeros(2, requires_grad=True)
    with pytest.raises(RuntimeError, match="leaf"):
        TWO_WRITES(z, [0], torch.ones(1, requires_grad=True), leaf[:], [1])
    assert z.tolist() == [0, 0]
