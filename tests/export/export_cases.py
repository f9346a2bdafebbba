"""Plans with named extents, and random arguments for them."""

import re

import language_cases
import ml_dtypes
import numpy as np
from exports import failure_of

import indexjit as ij

ERRORS = {IndexError: 1, ValueError: 2, ZeroDivisionError: 3}
FILL = {"mode": "fill", "fill_value": -7, "wrap_negative": False}

# Each is a text, its types and its options.
PLANS = [
    ("x[i]", "x:f32[r,37] i:i64[n]", {}),
    ("x[:, 0, [0, -1], :]", "x:i16[a,b,c,d]", {}),
    ("x[i, j]", "x:f64[r,c] i:i32[n,1] j:u8[m]", {}),
    ("x[1, :, i]", "x:u8[a,b,c] i:i64[n]", {"dialect": "torch"}),
    ("x[i][::-2, 1:].T", "x:c64[r,c] i:i16[n]", {}),
    ("x[i][j]", "x:f32[r,c] i:i64[n] j:i64[m]", FILL),
    ("x[i, j]", "x:i32[r,c] i:i64[n] j:i64[n]", {"mode": "wrap"}),
    ("x.oindex[i, j]", "x:bool[r,c] i:i64[n] j:i8[m]", {"mode": "clip"}),
    ("x[a:b:s][k]", "x:i64[r,2] a:i64 b:i32 s:i8 k:i16", {}),
    ("x[k, j]", "x:f16[r,c] k:i64 j:u32[]", {}),
    ("c[t[q, p // 2], p % 2]", "c:f32[b,2,4] t:i32[r,k] q:i64[n] p:i64[n]", {}),
    ("t[p // B] * B + p % B", "t:i64[r] p:i64[n] B:i64", {}),
    ("x[i] * s + z", "x:c128[r] i:i64[n] s:f32 z:c128", {}),
    ("x[m]", "x:f32[r,c] m:bool[r,c]", {}),
    ("x[m]", "x:i16[r,c] m:bool[r]", {}),
    ("x[:, m][1:]", "x:f32[r,c] m:bool[c]", {}),
    ("x[m][1:, k] * 2", "x:i32[r,c] m:bool[r] k:bool[c]", {}),
    ("x[m][i]", "x:f32[r] m:bool[r] i:i64[n]", {}),
    ("x[i] = v", "x:f32[r,c] i:i64[n] v:f64[n,c]", {}),
    ("x[:, i] += v", "x:i32[r,c] i:i32[n] v:i32[n]", {}),
    ("x[i] += v", "x:bf16[r,3] i:i64[n] v:bf16[n,3]", FILL),
    ("x[i, j] max= s", "x:f64[r,c] i:i64[n] j:i64[n] s:f64", {}),
    ("x[i] min= h", "x:f16[r] i:i64[n] h:f16", {"mode": "clip"}),
    ("x[i] *= v", "x:i64[r] i:u64[n] v:i8[n]", {"mode": "wrap"}),
    ("x[m] = 5", "x:u16[r,c] m:bool[r]", {}),
    ("x[m] += y[m]", "x:f32[r,c] m:bool[r] y:f32[r,c]", {}),
    ("x[i] = x[j]", "x:i32[r,c] i:i64[n] j:i64[n]", {}),
    ("x[x[:2]] = -1", "x:i64[r]", {}),
    ("y[d] += w[:, None] * h[s]", "y:f32[r,c] d:i64[e] w:f32[e] h:f32[k,c] s:i32[e]", {}),
]

# The same with arrays in Fortran order, alone and beside others.
FORTRAN_PLANS = [
    ("x[i]", "x:f32[r,37]:F i:i64[n]", {}),
    ("x[:, i, j]", "x:i16[3,b,c]:F i:i32[n,m]:F j:i64[n,m]:C", {}),
    ("x[m]", "x:f64[r,c]:F m:bool[r,c]:F", {}),
    ("x[i] += v", "x:f32[r,c]:F i:i64[n] v:f32[n,c]", {}),
    ("x[:, i] max= v", "x:i32[4,c]:F i:i64[n] v:i32[4,n]:F", FILL),
    ("x[i] = x[j]", "x:i32[r,c]:F i:i64[n] j:i64[n]", {}),
    ("x[i] = v", "x:f32[r,c]:F i:i64[n] v:f32[n,c]:F", {"copy": True}),
    ("sum(x, by=groups(i, 4))", "x:f32[n,c]:F i:i64[n]", {}),
]

KINDS = {"i": "int", "u": "uint", "f": "float", "c": "complex"}


def dtype_of(brief):
    special = {"bool": bool, "bf16": ml_dtypes.bfloat16}
    return np.dtype(special.get(brief) or KINDS[brief[0]] + brief[1:])


def random_arguments(rng, parameters, types):
    """Small whole numbers, whose sums are exact in any order; indices are mostly in bounds."""
    sizes, made = {}, {}
    for each in types:
        name, brief, extents, order = re.fullmatch(r"(\w+):(\w+)(\[.*\])?:?(.)?", each).groups()
        shape = [
            int(e) if e.isdigit() else sizes.setdefault(e, rng.choice([0, 1, 2, 4, 5, 6, 9, 70]))
            for e in re.findall(r"\w+", extents or "")
        ]
        dtype = dtype_of(brief)
        low, high = 0 if dtype.kind in "ub" else -3, 2 if dtype.kind == "b" else 4
        values = np.asarray(rng.integers(low, high, shape)).astype(dtype, order or "C")
        made[name] = values if extents else values[()]
    return [made[name] for name in parameters]


def copies(arguments):
    return [a.copy("K") for a in arguments]


def assert_same_bits(got, expected):
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
    assert got.tobytes() == expected.tobytes()


def check_against_plan(export, types, rng, trials):
    """On random arguments it gives the plan's results and errors. Returns how many succeeded."""
    successes = 0
    for trial in range(trials):
        arguments = random_arguments(rng, export.plan.parameters, types)
        own, workspace = copies(arguments), True if trial % 2 else None
        try:
            expected = export.plan(*copies(arguments))
        except tuple(ERRORS) as error:
            assert failure_of(export, *own, workspace=workspace).status == ERRORS[type(error)]  # noqa: PT017
            assert_same_bits(own[0], arguments[0])
            continue
        assert_same_bits(export(*own, workspace=workspace), expected)
        successes += 1
    return successes


def check_language(make_export, text, options, exact):
    """Exports one of `language_cases`, and runs it at two sizes."""
    names = ij.compile(text).parameters
    export = make_export(
        text, [f"{name}:{language_cases.TYPES[name]}" for name in names], **options
    )
    for sizes, keywords in [((40, 700), {}), ((12, 9000), {"workspace": True})]:
        ours, theirs = ([language_cases.arguments(*sizes)[name] for name in names] for _ in "ab")
        actual, expected = export(*ours, **keywords), export.plan(*theirs)
        pairs = zip(*map(language_cases.as_tuple, (actual, expected)), strict=True)
        for got, wanted in [*pairs, *zip(ours, theirs, strict=True)]:
            if exact:
                assert_same_bits(np.asarray(got), np.asarray(wanted))
            else:
                np.testing.assert_allclose(got, wanted, 1e-5, 1e-5, strict=True)
