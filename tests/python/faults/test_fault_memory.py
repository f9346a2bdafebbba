"""Memory that runs out, memory that must stay flat, and arrays that are huge or backed by files."""

import contextlib
import mmap
import re
import resource
from pathlib import Path

import numpy as np
import pytest
from fault_support import (
    address_space,
    check_large_calls,
    check_signature,
    in_fork,
    isolated,
    resident_bytes,
    run_function,
)

import indexjit as ij

MIB = 1 << 20


@contextlib.contextmanager
def only(spare_bytes):
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (address_space() + spare_bytes, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)


def untouched(shape, dtype):
    """Zeros that take memory only where they are written."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    no_reserve = getattr(mmap, "MAP_NORESERVE", 0x4000)
    memory = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | no_reserve)
    return np.frombuffer(memory, dtype).reshape(shape)


@isolated(INDEXJIT_NUM_THREADS=1)
def test_a_result_that_does_not_fit_is_a_memory_error():
    x = untouched(1 << 26, np.float64)
    index, mask = np.broadcast_to(0, x.shape), np.broadcast_to(True, x.shape)
    for call in [
        lambda: ij.at(x)[index].get(),
        lambda: ij.at(x)[mask].get(),
        lambda: ij.at(x)[[1]].grad(np.ones(1)),
        lambda: ij.at(x)[[1]].set(1, copy=True),
    ]:
        with only(200 * MIB), pytest.raises(MemoryError):
            call()
    check_large_calls()


@pytest.mark.parametrize("need", ["overlap", "half sums", "mask positions"])
@isolated(INDEXJIT_NUM_THREADS=1)
def test_scratch_that_does_not_fit_leaves_the_destination_unchanged(need):
    x = untouched(1 << 27, np.float16)
    x[:4] = [1, 2, 3, 4]
    index = np.broadcast_to(np.arange(4096), (8192, 4096))
    mask, everywhere = np.broadcast_to(True, x.shape), np.broadcast_to(np.float16(9), x.shape)
    call = {
        "overlap": lambda: ij.at(x)[::-1].set(x),
        "half sums": lambda: ij.at(x)[index].add(1, ordered=True),
        "mask positions": lambda: ij.at(x)[mask][::-1].set(everywhere),
    }[need]
    with only(150 * MIB), pytest.raises(MemoryError):
        call()
    assert x[:5].tolist() == [1, 2, 3, 4, 0]
    assert not x[4:].view(np.uint16).any()
    check_large_calls()


@pytest.mark.parametrize("first", [True, False])
@isolated(INDEXJIT_TIER="jit")
def test_a_compile_that_does_not_fit_is_a_memory_error(first):
    x, index = np.zeros((50, 3), np.float32), np.arange(50)
    refused = 7

    def attempt(spare_bytes):
        ballast = []
        with only(0), contextlib.suppress(MemoryError):  # Uses up what malloc already holds.
            while True:
                ballast.append(bytes(2000))
        del ballast[-20:]
        try:
            with only(spare_bytes):
                ij.at(x)[index].add(1)
        except MemoryError:
            assert not x.any()
            outcome = refused
            ij.at(x)[index].add(1)
        else:
            outcome = 0
        assert (x == 1).all()
        return outcome

    if not first:
        check_signature(0)
    spares = [0, *(MIB // 4 << n for n in range(4)), 33 * MIB, 500 * MIB]
    outcomes = [in_fork(lambda spare=spare: attempt(spare)) for spare in spares]
    assert set(outcomes) == {0, refused}, outcomes


@isolated(INDEXJIT_NUM_THREADS=1)
def test_threads_that_cannot_start_cost_only_speed():
    check_large_calls()
    ij.set_num_threads(256)
    with only(150 * MIB):
        x = np.arange(200_000)
        for _ in range(3):
            assert np.array_equal(ij.at(x)[x].get(out=np.empty_like(x)), x)


def growth(work, warm_up, count):
    for number in range(warm_up):
        work(number)
    before = resident_bytes()
    for number in range(warm_up, warm_up + count):
        work(number)
    return resident_bytes() - before


@isolated()
def test_memory_is_flat_over_a_million_calls():
    x, i, mask = np.zeros((64, 4)), np.arange(8), np.arange(64) < 3
    plan = ij.compile("x[i]")

    def ten_calls(number):
        plan(x, i)
        plan(x=x, i=i, out=x[8:16])
        plan(x, number % 64)
        ij.at(x)[i, number % 4].get()
        ij.at(x)[[1, 2]].set([1.5, 2, 3, 4])
        ij.at(x)[i].add(2 * ij.at(x)[i + 8])
        ij.at(x)[mask].get()
        ij.at(x)[i].grad(x[:8])
        with contextlib.suppress(IndexError):
            plan(x, 64)
        with contextlib.suppress(TypeError):
            ij.at(x)[i].add(1j)

    # One leaked block in any of the ten would come to 1.6 MB or more.
    assert growth(ten_calls, 10_000, 100_000) < MIB


@isolated()
def test_memory_is_flat_over_thousands_of_signatures():
    # All of one length, so that the cache's entries are all of one size.
    assert growth(lambda number: check_signature(9841 + number), 3000, 6000) < MIB


@pytest.mark.parametrize("disk", [False, True])
def test_memory_is_flat_as_kernels_come_and_go(disk, tmp_path):
    folder = tmp_path if disk else ""
    run_function(load_and_drop, 2000 if disk else 100, INDEXJIT_CACHE_DIR=folder)


def load_and_drop(count):
    x, i = np.zeros(9), np.arange(4)

    def work(_):
        ij.cache_clear()
        ij.compile("x[i]").prepare(x, i)
        assert ij.cache_info().kernels > 0

    # A kernel that stayed loaded would keep at least a page.
    assert growth(work, 30, count) < count * mmap.PAGESIZE // 2


@pytest.mark.usefixtures("tier")
def test_offsets_past_32_bits():
    x = untouched(2**32 + 4096, np.uint8)
    far = np.array([2**31, 2**32 - 1, 2**32, 2**32 + 4095])
    ij.at(x)[far].set([1, 2, 3, 4])
    ij.at(x)[far - x.size].add(10)
    assert x[far].tolist() == ij.at(x)[far].get().tolist() == [11, 12, 13, 14]
    assert ij.at(x)[np.uint32([2**31, 2**32 - 1])].get().tolist() == [11, 12]
    assert ij.at(x)[:: 2**31].get().tolist() == [0, 11, 13]
    assert ij.at(x)[::-1][np.int32([0, 4095])].get().tolist() == [14, 13]
    assert ij.at(x.reshape(-1, 4096))[np.int32([2**19, 2**20]), 0].get().tolist() == [11, 13]
    with pytest.raises(IndexError, match=f"index {x.size} .* size {x.size}"):
        ij.at(x)[far + 1].get()


@pytest.mark.parametrize("duplicates", ["auto", "rare", "frequent", "sorted"])
def test_long_sums_into_offsets_past_32_bits(duplicates):
    x = untouched(2**32 + 4096, np.int16)
    far = np.array([5, 2**31 + 5, 2**32 + 5])
    ij.at(x)[np.repeat(far, [10_000, 20_000, 30_000])].add(1, duplicates=duplicates)
    assert x[far].tolist() == [10_000, 20_000, 30_000]


def test_a_mask_of_more_than_2_to_the_32_elements():
    x, mask = untouched(2**32 + 4096, np.uint8), untouched(2**32 + 4096, bool)
    far = [7, 2**31 + 7, 2**32 + 7]
    x[far], mask[far] = [1, 2, 3], True
    assert ij.at(x)[mask].get().tolist() == [1, 2, 3]


@pytest.mark.usefixtures("tier")
def test_file_backed_arrays(tmp_path):
    path = tmp_path / "table"
    expected = np.arange(4096, dtype=np.float32).reshape(-1, 8)
    path.write_bytes(b"odd" + expected.tobytes())
    np.array([511, 0, 511]).tofile(tmp_path / "index")
    index = np.memmap(tmp_path / "index", np.int64, "r")

    def table(mode):
        return np.memmap(path, np.float32, mode, offset=3, shape=expected.shape)

    assert np.array_equal(ij.at(table("r"))[index].get(), expected[index])
    with pytest.raises(ValueError, match="read-only"):
        ij.at(table("r"))[index].add(1)
    with pytest.raises(ValueError, match="read-only"):
        ij.at(expected)[:].get(out=table("r"))
    assert ij.at(table("r"))[index].set(-1, copy=True)[0, 0] == -1
    assert ij.at(table("c"))[index].set(-1)[0, 0] == -1
    assert path.read_bytes()[3:] == expected.tobytes()

    ij.at(table("r+"))[index].add(1).flush()
    np.add.at(expected, index, 1)
    assert path.read_bytes()[3:] == expected.tobytes()


@pytest.mark.parametrize("size", [MIB, MIB + 8, 2 * MIB + 8, 9 * MIB // 2 + 8])
@isolated(INDEXJIT_NUM_THREADS=1, INDEXJIT_TIER="jit")
def test_large_results_take_little_more_than_their_size(size):
    view = ij.at(np.ones(1))[np.zeros(size // 8, "i1")]
    results = [view.get()]
    before = resident_bytes()
    results += [view.get() for _ in range(40)]
    assert resident_bytes() - before < 1.1 * 40 * size


@isolated(INDEXJIT_NUM_THREADS=1, INDEXJIT_TIER="jit")
def test_a_smaller_result_takes_a_freed_block_and_gives_back_the_rest():
    view = ij.at(np.ones(1))[np.zeros(4 * MIB, "i1")]
    view[:9].get()
    address = view.get().ctypes.data
    before = resident_bytes()
    smaller = view[: 5 * MIB // 2].get()
    assert smaller.ctypes.data == address
    assert resident_bytes() < before - 8 * MIB


def asks_for_huge_pages(array):
    address, maps = array.ctypes.data + array.nbytes // 2, Path("/proc/self/smaps").read_text()
    for start, end, flags in re.findall(r"(?ms)^(\w+)-(\w+) .*?^VmFlags:(.*?)$", maps):
        if int(start, 16) <= address < int(end, 16):
            return "hg" in flags.split()
    raise AssertionError("the array is in no mapping")


@pytest.mark.skipif(
    not Path("/sys/kernel/mm/transparent_hugepage").exists(), reason="the system has no huge pages"
)
@isolated(NUMPY_MADVISE_HUGEPAGE=0)
def test_numpys_switch_for_huge_pages_is_obeyed():
    view = ij.at(np.ones(1))[np.zeros(MIB, "i1")]
    assert not asks_for_huge_pages(view.get())
    for allowed in (True, False):
        np._core.multiarray._set_madvise_hugepage(allowed)
        assert asks_for_huge_pages(view.get()) == allowed
