"""Checks exp and log on every float32, against NumPy's in float64. It takes a few minutes."""

import sys

import numpy as np

import indexjit as ij

BLOCK = 1 << 16
LIMIT = 2  # In units of the last place.


def worst_error(name: str) -> float:
    """The largest error, or infinity if a NaN, an infinity or a zero of the exact value is off."""
    plan, exact_function, worst = ij.compile(f"{name}(x)"), getattr(np, name), 0.0
    low_bits = np.arange(BLOCK, dtype=np.uint32)
    for first in range(0, 1 << 32, BLOCK):
        x = (low_bits + np.uint32(first)).view(np.float32)
        got, exact = plan(x), exact_function(x.astype(np.float64))
        nearest = exact.astype(np.float32)
        # Where the nearest float is given, the error is at most half a unit.
        off = (got != nearest) & ~(np.isnan(got) & np.isnan(nearest))
        errors = np.abs(got[off] - exact[off]) / np.spacing(np.abs(nearest[off]))
        if np.isnan(errors).any() or (exact[off] == 0).any():
            return np.inf
        worst = max(worst, errors.max(initial=0.5))
    return worst


if __name__ == "__main__":
    np.seterr(all="ignore")
    errors = {name: worst_error(name) for name in ("exp", "log")}
    for name, error in errors.items():
        print(f"{name}: at most {error:.3f} ulp")
    sys.exit(1 if max(errors.values()) > LIMIT else 0)
