"""Plans inside torch.compile's CUDA graphs. On CPU tensors it compiles, but makes no graphs."""

import numpy as np
import pytest
from torch_layers import eager_messages, graph, library, messages, slopes
from torch_library import torch

import indexjit as ij

assert_close = torch.testing.assert_close
store = ij.compile("cache[slot] = rows", padding=-1)


def reduce_overhead(function):
    torch.compiler.reset()
    return torch.compile(function, mode="reduce-overhead", fullgraph=True)


def test_a_layer_trains_under_reduce_overhead():
    """Inductor warms up in the first step, records graphs in the second, and then replays them."""
    from torch._inductor import cudagraph_trees

    def layer(pass_messages, m, given):
        return pass_messages(given["w"], given["h"] @ m, given["src"], given["dst"]) @ m

    compiled = reduce_overhead(lambda m, given: layer(messages, m, given))
    m = graph()["h"].detach()[:8].clone().requires_grad_()
    for seed in range(5):
        torch.compiler.cudagraph_mark_step_begin()
        given = graph(seed)
        leaves = m, given["w"], given["h"]
        expected, actual = layer(eager_messages, m, given), compiled(m, given)
        assert_close(actual, expected)
        assert_close(slopes(actual, leaves), slopes(expected, leaves))
    if library.on_device:
        manager = cudagraph_trees.get_manager(0, create_if_none_exists=False)
        assert manager is not None
        assert list(manager.get_roots()), "Inductor recorded no graph"

    torch.compiler.cudagraph_mark_step_begin()
    given["src"][-1] = 77
    with pytest.raises(IndexError, match="index 77 "):
        compiled(m, given)


@torch.no_grad()
def test_a_cache_is_written_in_place_under_reduce_overhead():
    compiled = reduce_overhead(lambda cache, slot, x, m: store(cache, slot, x @ m) @ m)
    cache, m = graph()["h"].detach(), graph(1)["h"][:8].clone()
    torch._dynamo.mark_static_address(cache)
    expected = cache.clone()
    for step in range(5):
        torch.compiler.cudagraph_mark_step_begin()
        slot, x = library.put(np.array([step, -1, 30 - step])), graph(step)["h"][:3].clone()
        expected[slot[::2]] = (x @ m)[::2]
        assert_close(compiled(cache, slot, x, m), expected @ m)
        assert_close(cache, expected)
