"""Runs a function through the backend's pass without Inductor's slow code generation."""

import json

import torch
from functorch.compile import make_boxed_func
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch._inductor.decomposition import select_decomp_table

from indexjit.torch._backend import IndexingPass, accesses, bags


class Rewritten:
    """The function with Inductor's decompositions, the pass and the partitioner, interpreted."""

    def __init__(self, function, *, dynamic=False, min_elements=0, check_bounds=False):
        self.graphs = []  # Each as the pass left it, with both directions in it.
        self.saved = []  # The shapes of the tensors that the last backward pass takes.
        indexing = IndexingPass(min_elements=min_elements, check_bounds=check_bounds)

        def rewrite(module):
            indexing(module.graph)
            module.graph.lint()
            module.recompile()
            self.graphs.append(list(module.graph.nodes))
            return module

        def partition(module, inputs, **options):
            forward, backward = min_cut_rematerialization_partition(
                rewrite(module), inputs, **options
            )
            taken = (node.meta["val"] for node in backward.graph.find_nodes(op="placeholder"))
            self.saved = [tuple(each.shape) for each in taken if isinstance(each, torch.Tensor)]
            return forward, backward

        backend = aot_autograd(
            fw_compiler=lambda module, _: make_boxed_func(module.forward),
            inference_compiler=lambda module, _: make_boxed_func(rewrite(module).forward),
            partition_fn=partition,
            decompositions=select_decomp_table(),
            keep_inference_input_mutations=True,
        )
        torch.compiler.reset()
        self.function = torch.compile(function, backend=backend, dynamic=dynamic)

    def __call__(self, *args, **named):
        return self.function(*args, **named)

    @property
    def nodes(self):
        return [node for graph in self.graphs for node in graph]

    @property
    def plans(self):
        """The text of each plan."""
        ours = [node for node in self.nodes if getattr(node.target, "namespace", "") == "indexjit"]
        return [json.loads(node.args[0])[0] for node in ours]

    @property
    def left(self):
        """The indexing operators that are still in the graphs."""
        indexing = accesses.OPERATORS | bags.OPERATORS
        return [
            node.target.overloadpacket.__name__ for node in self.nodes if node.target in indexing
        ]


def generator(seed=0):
    return torch.Generator().manual_seed(seed)


def floats(*shape, dtype=torch.float64, seed=0):
    return torch.randn(shape, generator=generator(seed + sum(shape))).to(dtype)


def positions(size, *shape, low=0, seed=0):
    return torch.randint(low, size, shape, generator=generator(seed + size))


def outcome(function, arguments, *, gradients=True):
    """The results, the arguments afterwards, and the gradient for each argument of floats."""

    def copy(each):
        if not isinstance(each, torch.Tensor):
            return each
        own = torch.empty(0, dtype=each.dtype).set_(
            each.untyped_storage().clone(), each.storage_offset(), each.shape, each.stride()
        )
        return own.requires_grad_(gradients and each.is_floating_point())

    arguments = [copy(each) for each in arguments]
    results = function(*arguments)
    results = results if isinstance(results, tuple) else (results,)
    leaves = [each for each in arguments if getattr(each, "requires_grad", False)]
    outputs = [each for each in results if each.requires_grad]
    upstreams = [floats(*each.shape, dtype=each.dtype, seed=7) for each in outputs]
    found = outputs and torch.autograd.grad(outputs, leaves, upstreams, materialize_grads=True)
    return results, arguments, found


def assert_as_eager(compiled, function, *arguments, gradients=True, **tolerances):
    got = outcome(compiled, arguments, gradients=gradients)
    expected = outcome(function, arguments, gradients=gradients)
    torch.testing.assert_close(got, expected, equal_nan=True, **tolerances)


def checked(function, *arguments, gradients=True, tolerance=None, **options):
    """The rewritten function, once it has given eager PyTorch's outcome."""
    rewritten = Rewritten(function, **options)
    tolerances = {"rtol": tolerance, "atol": tolerance} if tolerance else {}
    assert_as_eager(rewritten, function, *arguments, gradients=gradients, **tolerances)
    assert rewritten.graphs
    return rewritten
