import dask.array as da
import numpy as np

import indexjit.dask as ijd

table = da.zeros((1000, 8), dtype=np.float32, chunks=(250, 8))
tokens = da.from_array(np.array([7, 999, 7, -1, 300]), chunks=2)

updated = ijd.add(table, tokens, 0.5)  # lazy; `table` is as it was
rows = ijd.get(updated, (tokens, slice(2)))  # updated[tokens, :2]
assert rows.compute()[:, 0].tolist() == [1, 1, 1, 1, 0.5]

x = np.arange(24).reshape(2, 3, 4)
i, j = np.array([[1], [0]]), np.array([3, -1, 0])
lazy = ijd.get(da.from_array(x, chunks=2), np.s_[da.from_array(i), ::-1, j])
assert np.array_equal(lazy.compute(), x[i, ::-1, j])
