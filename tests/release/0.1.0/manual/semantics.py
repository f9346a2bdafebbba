import numpy as np
import pytest

import indexjit as ij

x = np.arange(12).reshape(4, 3)
assert ij.at(x)[[3, 0]][:, ::-1].get().tolist() == [[11, 10, 9], [2, 1, 0]]
with pytest.raises(IndexError, match="index 9 .* axis 0 with size 4"):
    ij.at(x)[[0, 9]][:1].get()

padded = ij.at(x, mode="fill", fill_value=-7, wrap_negative=False)
assert padded[[1, -1], 0].get().tolist() == [3, -7]

y = np.arange(4)
ij.at(y)[[1, 2, 3]].set(y[:3])
assert y.tolist() == [0, 0, 1, 2]
assert ij.at(y)[[0, 0]].add([10, 20]).tolist() == [30, 0, 1, 2]

half = np.zeros(1, np.float16)
assert ij.at(half)[np.zeros(3000, int)].add(1)[0] == 3000  # NumPy stalls at 2048.
