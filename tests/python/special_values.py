"""Casts and arithmetic on the values at which number formats break, each as bytes and as NumPy's.

As a script it checks the compiled results for the CPU level in INDEXJIT_CPU.
"""

import itertools
import operator
import warnings

import numpy as np
from arrays import BF16, INTEGERS, NUMBERS, REALS, assert_same, fenced
from model import multiply, scatter

import indexjit as ij
from indexjit import _core

# Ties and limits of each format, and doubles that round wrongly by way of a float.
MAGNITUDES = [
    0,
    0.5,
    1,
    1.5,
    2.5,
    3,
    127,
    128,
    255.9,
    256,
    257,
    2049,
    2051,
    32767.5,
    65504,
    65519.99,
]
MAGNITUDES += [65520, 2**24 + 1, 2**31 - 1, 2**31, 2**32 - 1, 2**32, 2**53 + 2, 2**63, 2**64]
MAGNITUDES += [1 + 2**-11 + 2**-40, 1 + 2**-8, 2**-14, 2**-24, 2**-25, 2**-25 + 2**-60, 2**-149]
MAGNITUDES += [0.1, 1e-40, 5e-324, 3.39e38, 3.4028235e38, 1e300, np.inf, np.nan]


def special(dtype):
    if dtype == np.bool_:
        return np.array([False, True] * 8)
    if dtype in INTEGERS:
        limits = np.iinfo(dtype)
        near = {
            s * 2**p + d
            for s in (1, -1)
            for p in (0, 1, 7, 8, 11, 16, 24, 31, 32, 53, 63, 64)
            for d in (-1, 0, 1)
        }
        near |= {limits.min, limits.max, 7, -7, 65519, 65520, 2**62 + 2**38 + 1, 2**63 + 2**39 + 1}
        return np.array(sorted(n for n in near if limits.min <= n <= limits.max), dtype)
    reals = np.array([sign * float(value) for value in MAGNITUDES for sign in (1, -1)])
    if dtype.kind == "c":
        few = [0.0, -0.0, 1, -3, 0.1, 1e-40, 3e38, 1e300, np.inf, np.nan]
        reals = np.array(
            [complex(a, b) for a in few for b in few] + [complex(a, 0) for a in reals[::7]]
        )
    with np.errstate(all="ignore"):
        return reals.astype(dtype)


def in_both_tiers(run):
    """The compiled result, having checked that the interpreter gives the same."""
    results = []
    for tier in (2, 1):
        _core.set_tier(tier)
        try:
            results.append(run())
        finally:
            _core.set_tier(0)
    assert_same(results[1], results[0], "compiled against interpreted")
    return results[1]


def check_cast(source, to):
    x = fenced(
        np.arange(2**16, dtype="u2").view(source)
        if source in REALS[:2]
        else np.tile(special(source), 5)[1:]
    )
    result = in_both_tiers(lambda: ij.at(x).get(dtype=to))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        wide = x.astype("f4") if source == BF16 else x
        expected = (wide.real if to == BF16 else wide).astype(to)
        defined = np.ones(x.shape, bool)
        if to in INTEGERS and source not in INTEGERS:  # C leaves the others undefined.
            whole = np.trunc(wide.real.astype("f8"))
            defined = (whole >= np.iinfo(to).min) & (whole < float(np.iinfo(to).max + 1))
    assert_same(result[defined], expected[defined], f"{source} to {to}")


def check_arithmetic(dtype):
    values = special(dtype)
    a, b = (fenced(part.ravel()[1:]) for part in np.meshgrid(values, values))
    operators = [operator.add, operator.mul, operator.truediv]
    operators += [operator.sub, lambda x, _: -x] if dtype != np.bool_ else []
    operators += [operator.floordiv, operator.mod] if dtype in INTEGERS else []
    with np.errstate(all="ignore"):
        for op in operators:
            result = in_both_tiers(op(ij.at(a, mode="clip"), b).get)
            assert_same(result, (multiply if op is operator.mul else op)(a, b), f"{dtype} {op}")
    for verb in ["add", "multiply"] + (["min", "max"] if dtype.kind != "c" else []):
        result = in_both_tiers(lambda verb=verb: getattr(ij.at(a.copy()), verb)(b))
        assert_same(result, scatter(verb, a, np.arange(a.size), b), f"{dtype} {verb}")


if __name__ == "__main__":
    from statements import check_statements

    for pair in itertools.product(NUMBERS, REALS):
        check_cast(*pair)
    for pair in itertools.product(REALS, [INTEGERS[0], *INTEGERS[2:4], *INTEGERS[6:]]):
        check_cast(*pair)
    for each in [INTEGERS[0], INTEGERS[3], INTEGERS[7], *NUMBERS[-6:]]:
        check_arithmetic(each)
    _core.set_tier(1)
    check_statements(range(1000, 1100), "vector")
    check_statements(range(1000, 1060), "long")
    print(ij.at(np.zeros(1)).explain())
