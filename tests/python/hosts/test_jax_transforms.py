"""Plans and views under JAX's transforms, against finite differences and eager calls."""

import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from differentiable_cases import TEXTS, Case
from jax.test_util import check_grads

import indexjit as ij

READ = ij.compile("x[i]")
STEP = ij.compile("out[dst] += w[:, None] * h[src]")
ROWS = np.int32([2, 0, 2])


@pytest.fixture(params=TEXTS)
def case(request):
    jax.config.update("jax_enable_x64", True)
    yield Case(request.param, jnp.asarray)
    jax.config.update("jax_enable_x64", False)


def assert_close(ours, theirs):
    def compare(a, b):
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        np.testing.assert_allclose(a, b, rtol=1e-6, atol=1e-9)

    jax.tree.map(compare, ours, theirs)


def test_jit_gives_the_bits_of_an_eager_call(case, tier):
    arguments = case.arguments()
    jax.tree.map(
        np.testing.assert_array_equal, jax.jit(case.results)(*arguments), case.results(*arguments)
    )


def test_derivatives_match_finite_differences(case):
    check_grads(jax.jit(lambda *inputs: case(*inputs)), case.inputs(), order=2)


def test_a_batch_of_any_argument_gives_what_its_members_give(case):
    for place, name in enumerate(case.plan.parameters):
        arguments, batch = case.arguments(), case.batch_of(name)

        def member(value, place=place, arguments=arguments):
            return case.results(*arguments[:place], value, *arguments[place + 1 :])

        expected = tuple(map(jnp.stack, zip(*map(member, batch), strict=True)))
        assert_close(jax.jit(jax.vmap(member, in_axes=-1))(jnp.moveaxis(batch, 0, -1)), expected)


def test_gradients_and_batches_commute(case):
    *others, last = case.inputs()
    batch = case.batch_of(case.names[-1])

    def loss(x):
        return sum(jnp.square(result).sum() for result in case(*others, x))

    expected = jnp.stack(list(map(jax.jit(jax.grad(loss)), batch)))
    assert_close(jax.jit(jax.vmap(jax.grad(loss)))(batch), expected)
    assert_close(jax.jit(jax.grad(lambda xs: jax.vmap(loss)(xs).sum()))(batch), expected)
    assert_close(jax.jit(jax.jacfwd(loss))(last), jax.jit(jax.jacrev(loss))(last))


def test_a_batch_of_tangents_can_be_transposed():
    def tangents(read):
        return jax.vmap(lambda t: jax.jvp(read, (jnp.arange(3.0),), (t,))[1])

    batch = jnp.arange(6.0).reshape(2, 3)
    ours = jax.linear_transpose(tangents(lambda x: (ij.at(x)[ROWS] * x).get()), batch)
    assert_close(ours(batch), jax.linear_transpose(tangents(lambda x: x[ROWS] * x), batch)(batch))


def test_complex_derivatives_follow_jax():
    z, other = jnp.array([1 + 2j, 3j, 2 - 1j]), jnp.array([1j, 2, 3 + 1j])
    ours, theirs = (lambda z: (ij.at(z)[ROWS] * z).get()), (lambda z: z[ROWS] * z)
    assert_close(jax.vjp(ours, z)[1](other), jax.vjp(theirs, z)[1](other))
    assert_close(jax.jvp(ours, (z,), (other,)), jax.jvp(theirs, (z,), (other,)))


def test_a_statement_carries_a_scan():
    def run(update, values):
        def body(total, each):
            total = update(total, *each)
            return total, total.sum()

        rows = jnp.array([[0, 0], [2, 1], [2, 2]])
        total, sums = jax.lax.scan(jax.checkpoint(body), jnp.ones(3), (rows, values))
        return (total * sums).sum()

    values = jnp.arange(6.0).reshape(3, 2)
    ours = jax.value_and_grad(lambda v: run(lambda t, i, v: ij.at(t)[i].add(ij.at(t)[i] * v), v))
    theirs = jax.value_and_grad(lambda v: run(lambda t, i, v: t.at[i].add(t[i] * v), v))
    assert_close(ours(values), theirs(values))


def test_only_a_donated_buffer_is_updated_in_place():
    out, rest = jnp.zeros((3, 64)), (ROWS, jnp.ones(3), jnp.ones((3, 64)), ROWS)
    assert jax.jit(STEP)(out, *rest)[:, 0].tolist() == [1, 0, 2]
    assert not out.any()
    address = out.unsafe_buffer_pointer()
    updated = jax.jit(STEP, donate_argnums=0)(out, *rest)
    assert updated.unsafe_buffer_pointer() == address
    assert updated[:, 0].tolist() == [1, 0, 2]


def test_a_destination_that_is_read_too_is_read_as_it_was():
    shift = ij.compile("x[1:] = y[:-1]")
    assert jax.jit(lambda x: shift(x, x), donate_argnums=0)(jnp.arange(4)).tolist() == [0, 0, 1, 2]


def test_the_call_has_no_python_in_it():
    text = jax.jit(READ).lower(jnp.ones(3), ROWS).as_text()
    assert "custom_call @indexjit" in text
    assert "callback" not in text


def test_the_backward_pass_keeps_only_what_it_reads():
    _, pull_back = jax.vjp(lambda x: READ(x, ROWS), jnp.ones((1000, 8)))
    assert sum(np.size(leaf) for leaf in jax.tree.leaves(pull_back)) <= ROWS.size


def test_views_know_their_types_and_take_numpy_operands():
    by = ij.groups(jnp.array([1, 0, 1]), 2).prepare()

    @jax.jit
    def means(x):
        rows = ij.at(x, mode="fill", fill_value=7)[np.array([2, 2**32, 0])] * [1.0, 2.0]
        assert (rows.shape, rows.dtype) == ((3, 2), jnp.float32)
        return ij.mean(rows, by=by).get()

    assert means(jnp.arange(6.0).reshape(3, 2)).tolist() == [[7, 14], [2, 6]]


@pytest.mark.parametrize("transform", [lambda f: f, jax.grad, jax.jacfwd])
def test_a_bad_index_is_an_error_even_if_only_a_derivative_runs(transform):
    total = ij.compile("sum(sum(x[i], by=segments(ptr)))")
    run = jax.jit(transform(total))
    x, ptr = jnp.ones(3), jnp.array([0, 1, 2])
    with pytest.raises(
        (jax.errors.JaxRuntimeError, ValueError), match=r"index 7 \(at position 1 of `i`\)"
    ):
        run(x, jnp.array([0, 7]), ptr).block_until_ready()
    with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match="offsets can't decrease"):
        run(x, jnp.array([0, 1]), ptr[::-1]).block_until_ready()
    assert run(x, jnp.array([0, 1]), ptr).sum() == 2


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda x, i: ij.at(x)[x > 0].get(), TypeError, "through a mask can't be traced"),
        (lambda x, i: ij.sum(x, by=ij.groups(i)).get(), ValueError, "known first under jax.jit"),
        (lambda x, i: ij.unique(i), ValueError, "known first under jax.jit"),
        (lambda x, i: ij.at(np.ones(3))[i].add(x), TypeError, "another library's array"),
        (lambda x, i: ij.at(x)[i].get(out=x), TypeError, "can't take out="),
        (lambda x, i: np.asarray(ij.at(x)[i]), TypeError, "can't become a NumPy array"),
        (lambda x, i: ij.at(x)[i].explain(), TypeError, "is traced"),
        (lambda x, i: ij.groups(i, 3).counts.get(), TypeError, "jax_enable_x64"),
    ],
)
def test_what_cannot_be_traced_says_why(function, error, message):
    with pytest.raises(error, match=message):
        jax.jit(function)(jnp.ones(3), ROWS)


def test_empty_arrays_and_a_write_through_a_mask_are_traced():
    assert jax.jit(READ)(jnp.ones((3, 2)), ROWS[:0]).shape == (0, 2)
    assert jax.jit(jax.grad(lambda x: READ(x, ROWS[:0]).sum()))(jnp.ones(2)).tolist() == [0, 0]
    clamp = jax.jit(lambda x, v: ij.at(x)[ij.at(x) < 0].set(v))
    assert clamp(jnp.array([-1.0, 2, -3]), jnp.array([5.0, 6])).tolist() == [5, 2, 6]


@pytest.mark.parametrize(
    "name",
    [
        "bool",
        "int8",
        "int16",
        "uint8",
        "uint16",
        "uint32",
        "float16",
        "bfloat16",
        "complex64",
        "float8_e4m3fn",
        "float8_e5m2",
        "float8_e4m3b11fnuz",
        "float8_e5m2fnuz",
        "float8_e4m3fnuz",
        "float8_e4m3",
        "float8_e3m4",
        "float8_e8m0fnu",
    ],
)
def test_xla_hands_over_every_type(name, interpreted):
    x = jnp.asarray(np.array([1, 2, 4]).astype(jnp.dtype(name)))
    result = jax.jit(READ)(x, ROWS)
    assert (result.dtype, np.asarray(result).tobytes()) == (x.dtype, np.asarray(x)[ROWS].tobytes())


def test_a_derivative_keeps_the_indices_that_only_its_checks_read():
    rows = jnp.zeros(100_000, jnp.int32)
    shifted = jax.grad(lambda y, i: (ij.at(jnp.ones(3))[i] + y).get().sum())
    assert shifted(jnp.zeros(100_000), rows).min() == 1
    assert jax.grad(lambda x: READ(x, rows).sum())(jnp.ones(1)).tolist() == [100_000]
    unchanged = jax.jit(jax.grad(lambda x, i: ij.at(x)[i].add(1.0).sum()))
    assert unchanged(jnp.ones(3), jnp.array([2])).tolist() == [1, 1, 1]
    for run in (shifted, unchanged):
        with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match="index 99"):
            jax.jit(run)(jnp.ones(1), jnp.array([99])).block_until_ready()


def test_a_numpy_destination_is_never_narrowed():
    with pytest.raises(TypeError, match="jax_enable_x64"):
        jax.jit(lambda i: ij.at(np.array([2**40, 1]))[i].add(1, copy=True))(jnp.array([1]))


def test_the_gradient_of_a_shared_table_sums_over_devices():
    script = """
import jax, jax.numpy as jnp, numpy as np, indexjit as ij
from jax.sharding import Mesh, PartitionSpec as P
jax.config.update("jax_num_cpu_devices", 2)
total = jax.shard_map(
    lambda x, i: jax.lax.psum(ij.at(x)[i].get().sum(), "d"),
    mesh=Mesh(np.array(jax.devices()), "d"), in_specs=(P(), P("d")), out_specs=P(),
)
for slopes in (jax.grad(total), jax.jit(jax.grad(total)), jax.jacfwd(total)):
    assert slopes(jnp.arange(4.0), jnp.array([0, 1, 2, 2])).tolist() == [1, 1, 2, 0]
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("kept", [0, 1])
def test_a_gradient_that_nothing_uses_is_not_worked_out(kept):
    def gradients(w, h):
        loss = lambda w, h: (STEP(jnp.zeros_like(h), ROWS, w, h, ROWS[::-1]) ** 2).sum()  # noqa: E731
        return jax.grad(loss, (0, 1))(w, h)

    arguments = jnp.arange(3.0), jnp.arange(20.0).reshape(4, 5)
    one = jax.jit(lambda w, h: gradients(w, h)[kept])
    assert_close(one(*arguments), gradients(*arguments)[kept])
    calls = [line for line in one.lower(*arguments).as_text().splitlines() if "@indexjit" in line]
    assert calls[-1].rpartition("->")[2].strip() == ["tensor<3xf32>", "tensor<4x5xf32>"][kept]
