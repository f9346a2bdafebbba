"""An index that equals `padding` voids its element, through everything that follows."""

import numpy as np
import pytest

import indexjit as ij

pytestmark = pytest.mark.usefixtures("tier")


def run(text, *arguments, **options):
    plan = ij.compile(text, **{"padding": -1, "fill_value": -1} | options)
    return plan(*map(np.array, arguments)).tolist()


def test_voids_outlast_arithmetic_and_indexing():
    assert run("table[req, pos // 16] * 16 + pos % 16", [[1, 0]], [0, 0, -1], [0, -1, 3]) == [
        16,
        -1,
        -1,
    ]
    assert run("x[t[i] + 1]", [5, 6, 7], [0, 1], [1, -1]) == [7, -1]
    assert run("(x[i] + 1)[j]", [5, 6], [-1, 1], [0, 1, -1]) == [-1, 7, -1]
    assert run("x[-1] + x[-2]", [5, 6]) == -1
    assert run("x[i] // x[j]", [0, 6], [-1, 1], [0, 1]) == [-1, 1]
    assert run("x[i][:, None] + x[i]", [5, 6], [0, -1]) == [[10, -1], [-1, -1]]


def test_writes_and_reductions_skip_voids():
    assert run("out[d] max= h[s]", [-np.inf], [0, 0], [-3.0, -2], [0, -1]) == [-3]
    assert run("y[d] = h[s]", [9, 9, 9], [0, 0, 1, -1], [3, 4], [0, -1, -1, 1]) == [3, 9, 9]
    assert run("mean(h[s], axis=1)", [2.0, 4], [[0, 1, -1], [-1, 1, -1]]) == [3, 4]
    assert run("argmin(h[s], axis=1)", [2, 4], [[-1, 1, 0], [-1, -1, -1]]) == [2, -1]
    assert run("softmax(h[s])", [1.0], [0, -1, 0]) == [0.5, -1, 0.5]
    assert run("sum(v, where=m[s])", [1, 2, 4], [True], [0, -1, 0]) == 5
    assert run("v[m[s]]", [1, 2, 4], [True], [0, -1, 0]) == [1, 4]


def test_where_is_void_only_through_its_condition_or_its_choice():
    assert run("where(c, x[i], 3)", [True, False, True], [8], [-1, -1, 0]) == [-1, 3, 8]
    assert run("where(x[i] > 0, 1, 2)", [8], [-1, 0]) == [-1, 1]
    assert run("y[where(c, t[i], 0)]", [5, 6], [True, False, True], [1], [-1, -1, 0]) == [-1, 5, 6]


def test_other_bad_indices_follow_the_mode():
    cache = np.zeros(4)
    with pytest.raises(IndexError, match="index 400"):
        ij.compile("cache[slot] = v", padding=-1)(cache, np.array([0, -1, 400]), np.ones(3))
    assert not cache.any()
    arguments = "x[i] + 100", [1, 2], [-1, 5, -2]
    assert run(*arguments, mode="fill") == [-1, 99, 101]
    assert run(*arguments, mode="clip") == [-1, 102, 101]
    assert run(*arguments, mode="wrap") == [-1, 102, 101]


def test_any_integer_can_be_the_padding():
    x = np.arange(300) + 1
    assert ij.at(x, padding=0)[[0, 1, -1]].get().tolist() == [0, 2, 300]
    assert ij.at(x, padding=255)[np.uint8([255, 1])].get().tolist() == [0, 2]
    assert ij.at(x, padding=-1)[np.uint8([255, 1])].get().tolist() == [256, 2]
    assert ij.at(np.array(["ab", "cde"]), padding=2, fill_value="?")[[2, 1]].get().tolist() == [
        "?",
        "cde",
    ]
    assert ij.at(np.zeros((0, 2)), padding=-1)[[-1]].get().tolist() == [[0, 0]]
    assert ij.at(x[:2], padding=-1)[[-1, 1]].grad([5, 7]).tolist() == [0, 7]
    with pytest.raises(TypeError, match="padding must be an integer"):
        ij.at(x, padding=0.5)


@pytest.mark.parametrize("name", ["direct", "private"])
@pytest.mark.parametrize("dtype", ["u1", "f2", ">f4", "c16"])
def test_scattered_elements_among_random_padding(force, name, dtype):
    rng = np.random.default_rng(0)
    i = np.where(rng.random(5000) < 0.4, -1, rng.integers(300, size=5000))
    v, expected = rng.integers(4, size=5000).astype(dtype), np.ones(300, dtype)
    np.add.at(expected, i[i >= 0], v[i >= 0])
    plan = ij.compile("x[i] += v", padding=-1)
    force(name)
    x = plan(np.ones(300, dtype), i, v)
    assert x.tolist() == expected.tolist()
    assert plan(np.ones(0, dtype), np.full(5000, -1), v).size == 0
    i[4000:4002] = -1, 300
    with pytest.raises(IndexError, match="position 4001"):
        plan(x, i, v)
    assert x.tolist() == expected.tolist()
