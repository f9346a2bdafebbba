"""The result of `cache_info`. Making such a class is slow, so that waits for its first use."""

from typing import NamedTuple


class _CacheInfo(NamedTuple):
    hits: int
    compiles: int
    disk_hits: int
    kernels: int
