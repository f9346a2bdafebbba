"""Seeded random statements against NumPy, and PyTorch for its dialect.

Every array lies against an unmapped page. INDEXJIT_TEST_ROUNDS=n runs n times as many seeds.
"""

import os

import pytest
from statements import check_statements

ROUNDS = int(os.environ.get("INDEXJIT_TEST_ROUNDS", "1"))
COUNTS = {
    "interpreter": {"tiny": 4000, "vector": 400, "long": 40},
    "jit": {"tiny": 100, "vector": 300, "long": 150},
}


@pytest.mark.parametrize("size", ["tiny", "vector", "long"])
def test_numpy_dialect(tier, size):
    check_statements(range(COUNTS[tier][size] * ROUNDS), size)


def test_torch_dialect(tier):
    check_statements(range(COUNTS[tier]["tiny"] * ROUNDS // 2), "tiny", "torch")
