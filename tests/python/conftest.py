import os
import tempfile

import pytest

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
