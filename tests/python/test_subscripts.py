"""What a subscript may hold, the modes, a view's attributes, and the errors of each."""

import array
import gc
import itertools
import weakref

import numpy as np
import pytest
import torch
from arrays import INTEGERS, assert_same, numbered

import indexjit as ij

s_ = np.s_


class Two:
    def __index__(self):
        return 2

    def __repr__(self):
        return "Two()"


@pytest.mark.parametrize(
    "key",
    [
        *((), ..., None, True, False, (True, False), (1, 2, 3), (1, 2, 3, ...), Two(), s_[Two() :]),
        *([], [[]], ([], []), range(2), ((0, 1),), [True, False, True], [True, 0], [np.array(1)]),
        *(np.int8(-1), np.array(1), s_[np.array(1) :], s_[True:], array.array("h", [2, -3])),
        *(np.zeros(0, bool), np.zeros((3, 0), bool), np.zeros((0, 4), bool), s_[:, [], None, 0]),
    ],
    ids=repr,
)
def test_unusual_subscripts_mean_what_they_do_in_numpy(key):
    x = numbered(3, 4, 5)
    assert_same(ij.at(x)[key].get(), x[key])


def test_every_small_slice(interpreted):
    bounds = [None, *range(-5, 6)]
    for size, start, stop, step in itertools.product(range(4), bounds, bounds, [1, 2, -1, -3]):
        key = slice(start, stop, step)
        assert ij.at(numbered(size))[key].get().tolist() == list(range(size))[key]


@pytest.mark.parametrize(
    ("key", "error", "message"),
    [
        (1.0, IndexError, "must be an integer or a bool"),
        (np.array([]), IndexError, "axis 0 is float64"),
        ([1.5], IndexError, "list of float64"),
        ("a", IndexError, "but got str"),
        (b"a", IndexError, "but got bytes"),
        ({1}, IndexError, "but got set"),
        (np.array([1], object), IndexError, "valid indices"),
        (np.timedelta64(1, "s"), IndexError, "must be an integer"),
        ((0, 0, 0), IndexError, "has 2 axes, but 3 were indexed"),
        ((..., ...), IndexError, "single ellipsis"),
        (([0, 1], [0, 1, 2]), IndexError, r"shapes \(2,\) and \(3,\)"),
        (([True, True], [0, 1, 2]), IndexError, r"shapes \(2,\) and \(3,\)"),
        ([True], IndexError, "does not match axis 0 with size 2"),
        ((0, -4), IndexError, "index -4 is out of bounds for axis 1 with size 3"),
        ((7, []), IndexError, "index 7"),
        (2**70, IndexError, "index 1180591620717411303424"),
        (-(2**200), IndexError, "out of bounds"),
        (s_[1.0:], TypeError, "slice bounds"),
        (s_[::0], ValueError, "step cannot be zero"),
        ([[0], [0, 1]], ValueError, "inhomogeneous"),
    ],
    ids=repr,
)
def test_bad_subscripts_raise_numpys_class_of_error(key, error, message):
    x = numbered(2, 3)
    with pytest.raises(error):
        x[key]
    with pytest.raises(error, match=message):
        ij.at(x)[key].get()


@pytest.mark.parametrize("length", [20, 100_000])
def test_the_message_names_the_first_bad_index_and_where_it_is(tier, length):
    block = np.zeros(length, np.int32)
    block[[-3, -1]] = 300, -999
    x = np.zeros((2, 256))
    message = (
        rf"^index 300 \(at position {length - 3}%s\) is out of bounds for axis 1 with size 256$"
    )
    with pytest.raises(IndexError, match=message % ""):
        ij.at(x)[:, block].get()
    with pytest.raises(IndexError, match=message % " of `block`"):
        ij.compile("x[:, block] += 1")(x, block)
    with pytest.raises(IndexError, match=rf"300 \(at position \(1, {length // 2 - 3}\)\)"):
        ij.at(x)[:, np.asfortranarray(block.reshape(2, -1))].get()


@pytest.mark.parametrize(
    ("mode", "wrap_negative", "expected"),
    [
        ("wrap", True, [12, 10, 12, 10, 12, 10, 11]),
        ("wrap", False, [12, 10, 12, 10, 12, 10, 11]),
        ("clip", True, [10, 10, 12, 10, 12, 12, 12]),
        ("clip", False, [10, 10, 10, 10, 12, 12, 12]),
        ("fill", True, [-1, 10, 12, 10, 12, -1, -1]),
        ("fill", False, [-1, -1, -1, 10, 12, -1, -1]),
    ],
)
def test_modes_treat_arrays_and_scalars_alike(tier, mode, wrap_negative, expected):
    view = ij.at(np.array([10, 11, 12]), mode=mode, wrap_negative=wrap_negative, fill_value=-1)
    indices = [-4, -3, -1, 0, 2, 3, 7]
    assert view[indices].get().tolist() == expected
    for kind in (int, np.int8, np.array):
        assert [view[kind(index)].get().item() for index in indices] == expected
    assert view[-9:9].get().tolist() == [10, 11, 12]


@pytest.mark.parametrize("mode", ["wrap", "clip", "fill"])
@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_the_extremes_of_every_index_type(tier, dtype, mode):
    limits = np.iinfo(dtype)
    indices = [limits.min, limits.min + 1, 0, limits.max - 1, limits.max] * 15
    for size in (7, 255, 256, 65_536):
        shifted = [index + size if index < 0 else index for index in indices]
        expected = {
            "wrap": [index % size for index in shifted],
            "clip": [min(max(index, 0), size - 1) for index in shifted],
            "fill": [index if 0 <= index < size else -1 for index in shifted],
        }
        view = ij.at(numbered(size), mode=mode, fill_value=-1)
        assert view[np.array(indices, dtype)].get().tolist() == expected[mode]


def test_without_wrapping_a_negative_index_raises(tier):
    for key in (-1, [-1]):
        with pytest.raises(IndexError, match="index -1"):
            ij.at(numbered(3), wrap_negative=False)[key].get()


@pytest.mark.parametrize("key", [0, [0]])
def test_only_fill_mode_can_index_an_empty_axis(tier, key):
    x = np.zeros((0, 2))
    for mode in ("raise", "wrap", "clip"):
        with pytest.raises(IndexError, match="with size 0"):
            ij.at(x, mode=mode)[key].get()
    view = ij.at(x, mode="fill", fill_value=5)[key]
    assert view.get().ravel().tolist() == [5, 5]
    assert view.add(1) is x
    assert view.grad(1.0).shape == (0, 2)


def test_a_failed_lookup_inside_an_index_voids_the_element(tier):
    table = ij.at(np.array([2, 0]), mode="fill", fill_value=1)
    x = np.array([10, 20, 30])
    assert ij.at(x, fill_value=-1)[table[[0, 5, 1]]].get().tolist() == [30, -1, 10]
    assert ij.at(x)[4 // table[[0, 5]] - 1].get().tolist() == [20, 0]
    assert ij.at(x)[table[[0, 5, 1]]].grad(1).tolist() == [1, 0, 1]
    assert ij.at(x)[table[[5, 1]]].set(0).tolist() == [0, 20, 30]
    assert ij.at(x)[:2].add(table[[0, 5]]).tolist() == [2, 21, 30]  # As a value it is filled.


def test_an_index_keeps_its_own_mode(tier):
    with pytest.raises(IndexError, match="index 5"):
        ij.at(numbered(3), mode="fill")[ij.at(np.array([2, 0]))[[5]]].get()


def test_outer_and_vectorised_indexing():
    x = numbered(3, 4, 5)
    mask = np.array([True, False, True, True])
    assert_same(ij.at(x).oindex[[2, 0], mask, [1, 4]].get(), x[np.ix_([2, 0], mask, [1, 4])])
    assert_same(ij.at(x).oindex[1, :, [2, 0]].get(), x[1][:, [2, 0]])
    assert_same(ij.at(x).vindex[:, [2, 0], [1, 4]].get(), x[:, [2, 0], [1, 4]].T)
    assert_same(ij.at(x).vindex[:, mask, [1, 4]].get(), x[:, mask][..., [1, 4]].transpose(2, 0, 1))


def test_permute_takes_axes_as_numpy_does():
    x = numbered(2, 3, 4)
    for view in (ij.at(x).permute(2, 0, -2), ij.at(x).permute((2, 0, 1))):
        assert_same(view.get(), x.transpose(2, 0, 1))
    for axes, message in [((0, 1), "needs 3"), ((0, 1, 1), "repeated"), ((0, 1, 3), "axis 3")]:
        with pytest.raises(ValueError, match=message):
            ij.at(x).permute(*axes).get()


def test_a_view_reads_its_operands_when_a_verb_runs():
    x, index, mask = numbered(4), np.array([0, 1]), np.array([True, False])
    view = ij.at(x)[index][mask]
    assert view.shape == (1,)
    x *= 10
    index[:], mask[:] = (3, 2), True
    assert view.shape == (2,)
    assert np.asarray(view).tolist() == [30, 20]


def test_a_view_keeps_its_operands_alive_and_no_longer():
    x, index = np.arange(4), np.array([3])
    references = [weakref.ref(x), weakref.ref(index)]
    view = ij.at(x).oindex[index] + 1
    del x, index
    gc.collect()
    assert view.get().tolist() == [4]
    del view
    assert [reference() for reference in references] == [None, None]


def test_the_result_belongs_to_the_first_subscripted_array():
    x, tensor = numbered(3), torch.arange(3)
    assert type(ij.at(x)[tensor].get()) is np.ndarray
    assert type((tensor * ij.at(x)).get()) is np.ndarray
    assert type((x * ij.at(tensor)[x]).get()) is torch.Tensor
    assert type(ij.compile("a * b[a]")(x, tensor)) is torch.Tensor
    assert ij.at(tensor)[x].dtype == torch.int64
    assert np.asarray(ij.at(tensor)[1]).shape == ()


@pytest.mark.parametrize("misuse", [list, bool, len, lambda v: 1 in v, lambda v: bool(v == 0)])
def test_a_view_is_not_an_array(misuse):
    with pytest.raises(TypeError):
        misuse(ij.at(numbered(3)))


def test_views_hash_by_identity():
    first, second = ij.at(numbered(3)), ij.at(numbered(3))
    assert {first: 1, second: 2}[first] == 1


def test_item_assignment_says_what_to_write():
    with pytest.raises(TypeError, match=r"\.set\(values\)"):
        ij.at(numbered(3))[0] = 1


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"mode": "drop"}, ValueError, "'raise', 'wrap', 'clip', 'fill', but got 'drop'"),
        ({"mode": 1}, TypeError, "mode must be a str"),
        ({"dialect": "jax"}, ValueError, "'numpy', 'torch'"),
        ({"fill": 1}, TypeError, "unexpected keyword argument 'fill'"),
        ({"mode": "fill", "fill_value": [1, 2]}, ValueError, "must be a scalar"),
        ({"mode": "fill", "fill_value": 2**63}, OverflowError, "out of bounds for int64"),
        ({"mode": "fill", "fill_value": np.nan}, ValueError, "NaN"),
    ],
)
def test_bad_options_are_named(options, error, message):
    with pytest.raises(error, match=message):
        ij.at(numbered(3), **options)[[0]].get()


@pytest.mark.parametrize(
    "hold",
    [
        lambda x: ij.at(x)[0],
        lambda x: ij.at(x).oindex,
        lambda x: ij.at(x).vindex,
        lambda x: ij.groups(x),
        lambda x: ij.compile("x[i]", fill_value=x),
    ],
    ids=["view", "oindex", "vindex", "grouping", "plan"],
)
def test_a_cycle_through_an_array_is_collected(hold):
    class Owner(np.ndarray):
        pass

    x = np.zeros(3, int).view(Owner)
    x.held, alive = hold(x), weakref.ref(x)
    del x
    assert alive() is not None
    gc.collect()
    assert alive() is None
