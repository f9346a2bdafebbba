import os
import tempfile

import pytest

pytest.register_assert_rewrite("arrays", "statements")

# Tests never touch the user's own disk cache, and start from an empty one.
_cache = tempfile.TemporaryDirectory(prefix="indexjit-tests-")
os.environ["INDEXJIT_CACHE_DIR"] = _cache.name

from indexjit import _core  # noqa: E402

TIERS = {"auto": 0, "jit": 1, "interpreter": 2}


@pytest.fixture(params=["interpreter", "jit"])
def tier(request):
    """Runs a test in the interpreter, and again compiled."""
    _core.set_tier(TIERS[request.param])
    yield request.param
    _core.set_tier(TIERS["auto"])


@pytest.fixture
def compiled():
    """Runs a test compiled only."""
    _core.set_tier(TIERS["jit"])
    yield
    _core.set_tier(TIERS["auto"])


@pytest.fixture
def interpreted():
    """Runs a test in the interpreter only, for rules that folding alone decides."""
    _core.set_tier(TIERS["interpreter"])
    yield
    _core.set_tier(TIERS["auto"])


@pytest.fixture
def set_threads():
    """`set_num_threads`, undone after the test."""
    before = _core.get_num_threads()
    yield _core.set_num_threads
    _core.set_num_threads(before)


@pytest.fixture
def force():
    """Makes jobs take the named strategy wherever it is right, until the test ends."""
    yield _core.force_strategy
    _core.force_strategy("")


@pytest.fixture
def retune():
    """Sets fields of the tuning, until the test ends."""
    before = {}

    def change(**fields):
        for name, value in fields.items():
            before.setdefault(name, _core.retune(name, int(value)))

    yield change
    for name, value in before.items():
        _core.retune(name, value)
