"""Kinds of fault that users have met in other indexing engines, each with its right value."""

import numpy as np
import pytest
import torch
from arrays import BF16, numbered

import indexjit as ij

pytestmark = pytest.mark.usefixtures("tier")


def test_an_integer_beside_an_array_is_an_advanced_index():
    x = numbered(2, 2, 3)
    assert ij.at(x)[1, :, [2, 0]].get().tolist() == [[8, 11], [6, 9]]
    assert ij.at(x, dialect="torch")[1, :, [2, 0]].get().tolist() == [[8, 6], [11, 9]]
    assert ij.at(torch.tensor(x))[1, :, [2, 0]].get().tolist() == [[8, 6], [11, 9]]
    assert ij.at(torch.tensor(x), dialect="numpy")[1, :, [2, 0]].get().tolist() == [[8, 11], [6, 9]]


def test_an_empty_ellipsis_still_separates_arrays():
    x = numbered(2, 2, 2)
    assert ij.at(x)[:, [1, 0], ..., [0, 0]].get().tolist() == [[2, 6], [0, 4]]
    assert ij.at(x, dialect="torch")[:, [1, 0], ..., [0, 0]].get().tolist() == [[2, 0], [6, 4]]


@pytest.mark.parametrize("true", [True, np.True_, np.array(True), torch.tensor(True)])
def test_a_bool_scalar_is_a_mask_without_axes(true):
    x = numbered(2, 3, 4)
    assert ij.at(x)[:, true, :, 1].get().shape == (1, 2, 3)
    assert ij.at(x, dialect="torch")[:, true, :, 1].get().shape == (2, 1, 3)


def test_a_mask_must_match_in_shape_and_not_only_in_size():
    with pytest.raises(
        IndexError, match=r"mask of shape \(3, 2\) does not match axis 0 with size 2"
    ):
        ij.at(numbered(2, 3))[np.zeros((3, 2), bool)].get()


def test_uint8_arrays_are_masks_only_in_the_torch_dialect():
    index = np.array([2, 0, 2], "u1")
    assert ij.at(numbered(3))[index].get().tolist() == [2, 0, 2]
    assert ij.at(numbered(3), dialect="torch")[index].get().tolist() == [0, 2]
    assert ij.at(torch.arange(3))[np.uint8(2)].get().tolist() == torch.arange(3)[np.uint8(2)].item()


def test_narrow_indices_are_widened_first():
    assert ij.at(numbered(400, 2))[300, np.array([-1], "i1")].get().tolist() == [601]
    assert ij.at(numbered(400))[np.array([-1], "i1")].get().tolist() == [399]
    assert ij.at(numbered(400))[ij.at(np.array([100], "i1")) * 3].get().tolist() == [300]


def test_reductions_wrap_negative_indices():
    assert ij.at(np.zeros(3))[[-1, -3]].max([4, 6]).tolist() == [6, 0, 4]


def test_an_empty_result_is_still_checked():
    with pytest.raises(IndexError, match="index 7"):
        ij.at(numbered(2, 3))[[7], :0].get()
    assert ij.at(numbered(2, 3))[[7], []].get().shape == (0,)


@pytest.mark.parametrize("key", [np.s_[:1], 0, [0], [True, False], np.s_[:0], False])
def test_a_discarded_index_is_still_checked(key):
    x = numbered(4)
    view = ij.at(x)[[0, 9]][key]
    for verb in (view.get, lambda: view.set(7), lambda: view.add(7), lambda: view.grad(1.0)):
        with pytest.raises(IndexError, match="index 9"):
            verb()
    assert x.tolist() == [0, 1, 2, 3]


def test_bounds_belong_to_the_link_and_not_the_base():
    with pytest.raises(IndexError, match=r"index 5 .* with size 3"):
        ij.at(numbered(9))[:3][[5]].get()
    assert ij.at(numbered(9))[:3][[-1]].get().tolist() == [2]


def test_slices_fold_without_overflow():
    assert ij.at(numbered(11))[::4][::-1].get().tolist() == [8, 4, 0]
    assert ij.at(numbered(4))[:: 2**62][::4].get().tolist() == [0]
    assert ij.at(numbered(4))[-(2**70) : 2**70].get().tolist() == [0, 1, 2, 3]
    assert ij.at(numbered(4))[:: -(2**70)].get().tolist() == [3]


def test_an_index_with_stride_zero_has_duplicates():
    assert ij.at(np.zeros(3))[np.broadcast_to(1, (2,))].add([1, 2]).tolist() == [0, 3, 0]


def test_offsets_are_64_bits_wide():
    x = np.zeros((3, 2**30), np.uint8)
    x[2, :2], x[2, -1] = (1, 2), 3
    rows = ij.at(x)[np.array([2], np.int32)]
    assert rows[:, [0, 1, 2, -1]].get().tolist() == [[1, 2, 0, 3]]
    assert rows[:, :100].get().tolist() == [x[2, :100].tolist()]


def test_values_may_overlap_the_destination():
    x = numbered(4)
    assert ij.at(x)[[1, 2, 3]].set(x[:3]).tolist() == [0, 0, 1, 2]


def test_indices_may_overlap_the_destination():
    x = np.array([1, 2, 3, 4, 5])
    assert ij.at(x)[x[:3]].set(0).tolist() == [1, 0, 0, 0, 5]


def test_values_may_have_extra_leading_unit_axes():
    assert ij.at(np.zeros(3))[[2, 0]].set(np.array([[[8, 9]]])).tolist() == [9, 0, 8]


@pytest.mark.parametrize(("dtype", "total"), [(np.float16, 3000), (BF16, 3008)])
def test_half_precision_sums_do_not_stall(dtype, total):
    slots = np.zeros(3000, int)
    assert ij.at(np.zeros(1, dtype))[slots].add(np.ones(3000, dtype)).item() == total
    assert ij.at(np.zeros(1))[slots].grad(np.ones(3000, dtype)).item() == total


def test_max_does_not_start_from_zero():
    assert ij.at(np.array([-np.inf]))[[0, 0]].max([-7, -2]).tolist() == [-2]


@pytest.mark.parametrize("verb", ["min", "max"])
@pytest.mark.parametrize(
    ("start", "values"), [(3, [np.nan, 1]), (3, [1, np.nan]), (np.nan, [1, 5])]
)
def test_min_and_max_propagate_nan(verb, start, values):
    assert np.isnan(getattr(ij.at(np.array([start], float))[[0, 0]], verb)(values)).all()


def test_lazy_bits_of_tensors_are_honoured():
    z = torch.tensor([3 + 4j, 1 - 2j])
    assert ij.at(z.conj().imag)[[0]].get().tolist() == [-4]
    assert ij.at(z.conj())[[1]].get().tolist() == [1 + 2j]
    assert ij.at(torch.zeros(2))[[1, 0]].add(z.conj().imag).tolist() == [2, -4]
    ij.at(z.conj())[[0, 0]].add(1j)
    ij.at(z.conj().imag)[[1]].max(5.0)
    assert z.tolist() == [3 + 2j, 1 - 5j]


def test_the_stride_of_a_unit_axis_means_nothing():
    strided, dense = numbered(4, 3)[::2][:1], numbered(1, 3)
    assert ij.at(dense)[:, [2, 0]].get().tolist() == [[2, 0]]
    compiles = ij.cache_info().compiles
    assert ij.at(strided)[:, [2, 0]].get().tolist() == [[2, 0]]
    assert ij.cache_info().compiles == compiles
    assert ij.at(strided).explain() == ij.at(dense).explain()


def test_operands_may_be_big_endian_or_unaligned():
    assert ij.at(np.array([10, 20], ">i4"))[np.array([1], ">i8")].get().tolist() == [20]
    packed = np.array([(0, 10, 1), (0, 20, 0)], "u1,f8,i8")
    assert ij.at(packed["f1"])[packed["f2"]].get().tolist() == [20, 10]


def test_large_unsigned_indices_are_not_negative():
    index = np.array([2**64 - 1], np.uint64)
    with pytest.raises(IndexError, match="index 18446744073709551615"):
        ij.at(numbered(7))[index].get()
    results = [ij.at(numbered(7), mode=m)[index].get().item() for m in ("wrap", "clip", "fill")]
    assert results == [(2**64 - 1) % 7, 6, 0]
