"""Tensors of every kind, under PyTorch's modes and in its workers."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import indexjit as ij


def test_importing_and_using_indexjit_imports_no_host():
    script = (
        "import sys, numpy as np, indexjit as ij\n"
        "ij.compile('x[i] += 1').__call__(np.zeros(2), [0])\n"
        "assert not {'torch', 'jax', 'dask'} & set(sys.modules)\n"
        "assert 'libtorch' not in open('/proc/self/maps').read()"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_parameter_is_plain_data_without_gradients(mode, tier):
    x = torch.nn.Parameter(torch.arange(3.0))
    with mode():
        y = ij.at(x)[[2]].get()
        assert ij.at(x)[[1, 1]].multiply(3) is x
    assert (type(y), y.tolist(), y.requires_grad) == (torch.Tensor, [2], False)
    assert (x.tolist(), x.is_leaf, x._version) == ([0, 9, 2], True, 1)


def test_an_inference_tensor_is_written_only_in_inference_mode():
    with torch.inference_mode():
        x, index = torch.zeros(2), torch.tensor([1, 1])
        ij.at(x)[index].add(1)
    with pytest.raises(RuntimeError, match="only in inference mode"):
        ij.at(x)[0].set(5)
    with pytest.raises(RuntimeError, match="inference tensor"):
        ij.at(x)[:].set(torch.ones(2, requires_grad=True))
    assert ij.at(x)[:].get().tolist() == [0, 2]
    table = torch.ones(2, requires_grad=True)
    ij.at(table)[index].get().sum().backward()
    assert table.grad.tolist() == [0, 2]


def test_a_failed_write_leaves_the_version():
    x = torch.zeros(2)
    with pytest.raises(IndexError):
        ij.at(x)[[0, 2]].set(1)
    assert (x.tolist(), x._version) == ([0, 0], 0)


def test_autocast_leaves_types_as_pytorchs_indexing_does():
    torch.manual_seed(0)
    linear, x, w = torch.nn.Linear(4, 4), torch.randn(3, 4), torch.randn(3, requires_grad=True)
    dst, src = torch.tensor([0, 0, 2]), torch.tensor([2, 1, 0])
    step = ij.compile("out[dst] += w[:, None] * h[src]")
    with torch.autocast("cpu", torch.bfloat16):
        h = linear(x)
        assert ij.at(h)[src].get().dtype == torch.bfloat16
        assert ij.at(x)[src].get().dtype == torch.float32
        ours = step(torch.zeros(3, 4), dst, w, h, src)
        theirs = torch.zeros(3, 4).index_add(0, dst, w[:, None] * h[src])
    found = [
        (y, torch.autograd.grad(y.sum(), (w, linear.weight), retain_graph=True))
        for y in (ours, theirs)
    ]
    torch.testing.assert_close(*found)


def test_lazy_conjugation_and_negation_are_honoured(tier):
    z = torch.tensor([3 + 4j, 1 - 2j])
    assert ij.at(z.conj())[[0]].get().tolist() == [3 - 4j]
    assert ij.at(z.conj().imag)[[0]].get().tolist() == [-4]
    assert ij.at(torch.zeros(2))[:].add(z.conj().imag).tolist() == [-4, 2]
    ij.at(z.conj())[[0]].add(1j)
    ij.at(z.conj().imag)[[1]].max(5)
    assert z.tolist() == [3 + 3j, 1 - 5j]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("make", "kind"),
    [
        (lambda x: x.to_sparse(), "sparse"),
        (lambda x: x.to_sparse_csr(), "sparse"),
        (lambda x: torch.quantize_per_tensor(x, 0.5, 0, torch.qint8), "quantised"),
        (lambda x: x.to("meta"), "meta"),
        (lambda x: torch.nested.nested_tensor([x, x[:1]]), "nested"),
        (lambda x: torch.masked.masked_tensor(x, x > 0), "MaskedTensor"),
    ],
)
def test_tensors_without_plain_elements_are_refused(make, kind):
    tensor = make(torch.eye(2))
    with pytest.raises(TypeError, match=kind):
        ij.at(tensor)[0].get()
    with pytest.raises(TypeError, match=kind):
        ij.at(torch.eye(2))[:].set(tensor)


def test_a_result_is_an_ordinary_tensor():
    y = ij.at(torch.arange(6.0).reshape(3, 2))[np.array([2, 0])].get()
    assert y.is_contiguous()
    assert y.mul_(2).share_memory_().tolist() == [[8, 10], [0, 2]]


@pytest.mark.parametrize("length", [0, 3, 1 << 20])
def test_the_storage_of_a_result_can_be_resized(length):
    y = ij.at(torch.ones(length)).get()
    assert y.untyped_storage().nbytes() == 4 * length
    assert y.resize_(length + 1)[:length].sum() == length
    assert y.untyped_storage().resize_(0).nbytes() == 0


@pytest.mark.parametrize(
    "keep", [lambda y: y, lambda y: y[1:], torch.Tensor.untyped_storage, torch.Tensor.numpy]
)
def test_the_memory_of_a_large_result_is_reused_only_once_nothing_holds_it(keep):
    x = torch.ones((1 << 20) + 3)
    address = ij.at(x).get().data_ptr()
    in_between = torch.empty_like(x)  # This would take the memory, had it been given back.
    y = ij.at(x).get()
    assert y.data_ptr() == address != in_between.data_ptr()
    kept = keep(y)
    del y
    assert all(ij.at(x).get().data_ptr() != address for _ in range(3))
    del kept


@pytest.mark.parametrize("length", [1 << 20, (1 << 23) + 1001])
def test_a_large_gradient_starts_as_zeros_in_reused_memory(length):
    x = torch.ones(length)
    ij.at(x).get()
    assert ij.at(x)[[5]].grad(torch.ones(1)).nonzero().tolist() == [[5]]


def test_a_result_is_on_the_cpu_whatever_the_default_device():
    x = torch.ones(1 << 20)
    with torch.device("meta"):
        assert (ij.at(x)[:2].get().sum(), ij.at(x).get().sum()) == (2, 1 << 20)


def test_an_upstream_without_storage_is_zeros():
    x = torch.ones(3, requires_grad=True)
    torch.sgn(ij.at(x)[[2, 0]].get()).sum().backward()
    assert x.grad.tolist() == [0, 0, 0]


def test_a_subclass_with_subscripts_of_its_own_is_refused():
    class Halving(torch.Tensor):
        def __getitem__(self, key):
            return super().__getitem__(key) / 2

    class Plain(torch.Tensor):
        pass

    with pytest.raises(TypeError, match="Halving is not supported"):
        ij.at(torch.ones(2).as_subclass(Halving))
    assert ij.at(torch.ones(2).as_subclass(Plain))[[0]].get().tolist() == [1]


def test_a_range_or_a_constant_among_tensors_is_a_tensor():
    x = torch.tensor([4.0, 5.0])
    assert torch.equal(ij.compile("c := (2).astype(float32); c[None] * x")(x), 2 * x)
    assert torch.equal(ij.compile("arange(2)[::-1] / 2 * x")(x), torch.tensor([2.0, 0.0]))
    assert ij.compile("x[i] + arange(2) * 0.1")(np.zeros(2), torch.tensor([1, 0]))[1] == 0.1


class Batches:
    """Large enough for the compiled, threaded path."""

    def __init__(self):
        self.plan = ij.compile("table[rows]")
        self.table = torch.arange(64_000.0).reshape(1000, 64)

    def __len__(self):
        return 3

    def rows(self, item):
        return torch.arange(20_000) * (item + 1) % 1000

    def __getitem__(self, item):
        return self.plan(self.table, self.rows(item))


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize(("start", "workers"), [("fork", 2), ("spawn", 1)])
def test_plans_run_in_dataloader_workers(start, workers):
    batches = Batches()
    batches[0]  # The parent has threads and kernels before it forks.
    loader = DataLoader(
        batches, batch_size=None, num_workers=workers, multiprocessing_context=start, timeout=300
    )
    same = [torch.equal(got, batches.table[batches.rows(item)]) for item, got in enumerate(loader)]
    assert same == [True] * 3


def test_subnormal_halves_widen_exactly_while_floats_are_flushed(tier):
    halves = np.arange(1024, dtype="u2").view("f2")
    expected = halves.astype("f4")
    assert torch.set_flush_denormal(True)
    try:
        widened = ij.at(halves).get(dtype="f4")
        narrowed = ij.at(expected).get(dtype="f2")
    finally:
        torch.set_flush_denormal(False)
    assert (widened.tobytes(), narrowed.tobytes()) == (expected.tobytes(), halves.tobytes())
