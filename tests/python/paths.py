"""Runs a call in each tier and on several counts of threads, which must all give the same bits."""

from indexjit import _core


def on_each_path(call, set_threads):
    results = []
    try:
        for tier, threads in [(2, 1), (1, 1), (1, 2), (1, 7)]:
            _core.set_tier(tier)
            set_threads(threads)
            results.append(call())
    finally:
        _core.set_tier(0)
    assert all(each.tobytes() == results[0].tobytes() for each in results)
    return results[0]
