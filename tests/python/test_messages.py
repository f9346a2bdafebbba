"""Errors name their cause, and objects show what they are."""

import inspect
import pydoc
import re

import ml_dtypes
import numpy as np
import pytest
import torch

import indexjit as ij

pytestmark = pytest.mark.usefixtures("interpreted")


@pytest.mark.parametrize(
    "dtype",
    ["U2", "S8", "V8", [("a", "i4"), ("b", "f4")], "M8[3s]", ml_dtypes.float8_e3m4],
    ids=str,
)
def test_a_type_without_arithmetic_is_named(dtype):
    x = np.zeros(3, dtype)
    for call in (lambda: (ij.at(x) * x).get(), lambda: ij.at(np.ones(3))[x].get()):
        with pytest.raises((TypeError, IndexError), match=re.escape(str(x.dtype))):
            call()


@pytest.mark.parametrize("name", ["float8_e5m2fnuz", "float8_e8m0fnu", "float4_e2m1fn_x2"])
def test_a_tensors_type_without_arithmetic_is_named(name):
    x = torch.zeros(3, dtype=torch.uint8).view(getattr(torch, name))
    with pytest.raises(TypeError, match=f"{name}$"):
        ij.at(x)[[0]].add(x[:1])


@pytest.mark.parametrize(
    ("text", "ending"),
    [
        ("a + b", "(3,) and (4,); the first is from `a`, and the second from `b`"),
        ("b[i] * a[j]", "(3,) and (4,); the first is from `i`, and the second from `j`"),
        ("a * a[i] + b", "the first is from `a` and `i`, and the second from `b`"),
        ("a + empty", "the first is from `a`, and the second from `empty`"),
        ("a + sum(x, axis=0)", "the first is from `a`, and the second from `x`"),
        ("b[i] += b[j]", "to shape (3,); the first is from `j`, and the second from `i`"),
        ("x[i, j]", "broadcast together; the first is from `i`, and the second from `j`"),
        ("x[i, [0, 1]]", "broadcast together; the first is from `i`"),
        ("b[m]", "with size 4; the first is from `m`, and the second from `b`"),
        ("sum(b, where=m)", "the first is from `m`, and the second from `b`"),
        ("a[i, i]", "the array (from `a`) has 1 axes, but 2 were indexed"),
        ("x[a]", "for axis 0 is float64 (from `a`)"),
    ],
)
def test_a_plan_names_the_arguments_that_do_not_fit(text, ending):
    arrays = {"a": np.ones(3), "b": np.ones(4), "x": np.ones((3, 4)), "empty": np.ones(0)}
    arrays |= {"i": np.zeros(3, int), "j": np.zeros(4, int), "m": np.ones(3, bool)}
    plan = ij.compile(text)
    with pytest.raises((ValueError, IndexError), match=re.escape(ending) + "$"):
        plan(*(arrays[name] for name in plan.parameters))


def test_a_plan_names_them_when_only_a_mask_can_tell():
    with pytest.raises(ValueError, match="the second from `v`"):
        ij.compile("x[m] * v")(np.ones(4), np.ones(4, bool), np.ones(3))


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("x[:, np.newaxis]", "a plan has no np.newaxis: write None instead"),
        ("x[jnp.newaxis]", "write None instead"),
        ("minimum(x, math.inf)", "a plan has no math.inf: pass it as an argument instead"),
        ("numpy.sum(x)", "no prefix: write sum(...)"),
        ("np.take(x, i)", "write a subscript"),
        ("np.sin(x)", "a plan has no np.sin; a plan can call"),
        ("x[i].sum(1)", "write sum(x, ...)"),
        ("x.unsqueeze(1)", "write a subscript with None"),
        ("x.float()", "x.astype(float32)"),
        ("x[: y.shape[0]]", "pass the number as an argument"),
        ("x.reshape(2, 3)", "before the call"),
        ("x[a and b]", "write '&' instead"),
        ("x[not m]", "write '~' instead"),
        ("x if m else y", "write where(condition, x, y) instead"),
        ("x @ y", "write the product as a sum"),
        ("x[\u22121]", "U+2212 ('\u2212'): write '-' instead"),
        ("x[\u2026]", "write '...' instead"),
        ("x\uff3bi]", "write '[' instead"),
        ("x \u2603 y", "U+2603 ('\u2603')\n"),
    ],
    ids=ascii,
)
def test_text_from_elsewhere_gets_what_to_write_instead(text, advice):
    with pytest.raises(ValueError, match=re.escape(advice)):
        ij.compile(text)


def test_a_parameter_may_have_a_modules_name():
    assert ij.compile("np.T[math.astype(int)] + cp.size").parameters == ("np", "math", "cp")


def test_a_view_shows_its_shape_and_dtype():
    view = ij.at(np.zeros((5, 2), "f4"))[np.arange(5) > 1]
    assert repr(view) == "<indexjit.View shape=(3, 2) dtype=float32>"
    assert repr(view.oindex) == f"{view!r}.oindex"
    assert repr(ij.at(torch.ones(2))) == "<indexjit.View shape=(2,) dtype=torch.float32>"
    assert repr(view[0, 0, 0]).startswith("<indexjit.View that raises IndexError: too many indices")


def test_a_plan_has_the_signature_of_its_parameters():
    assert str(inspect.signature(ij.compile("x[i] * w"))) == "(x, i, w, *, out=None)"
    assert str(inspect.signature(ij.compile("out[i] += v"))) == "(out, i, v)"
    # Python has no such name, so this plan keeps the general signature.
    assert "*args" in str(inspect.signature(ij.compile("x[\u2116]")))


def test_help_has_the_grammar():
    page = pydoc.render_doc(ij.compile, renderer=pydoc.plaintext)
    for part in ("compile(text, *, mode='raise'", "name := expression", "max=", "logsumexp"):
        assert part in page
    assert "parameters" in pydoc.render_doc(ij.Plan)
