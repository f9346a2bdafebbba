import numpy as np

import indexjit as ij

x = np.arange(24.0).reshape(4, 6)
rows, columns = np.array([3, 0, 3]), np.array([2, 1])

view = ij.at(x)[rows][:, ::2][:, columns]
assert view.shape == (3, 2)
assert np.array_equal(view.get(), x[rows][:, ::2][:, columns])
assert view.grad(np.ones((3, 2)))[3, 4] == 2

ij.at(x)[[0, 0]].add(0.5 * ij.at(x)[[1, 2]])  # Gather, scale and scatter in one pass.
assert x[0, 0] == 9

read = ij.compile("cache[table[req, pos // 4], pos % 4]")
assert read.parameters == ("cache", "table", "req", "pos")
cache, table = np.arange(12).reshape(3, 4), np.array([[2, 0]])
assert read(cache, table, req=0, pos=np.array([1, 6])).tolist() == [9, 2]

top = ij.compile("best[group] max= score")
assert top(np.zeros(2), np.array([1, 0, 1]), np.array([3.0, 1.0, 2.0])).tolist() == [1, 3]
