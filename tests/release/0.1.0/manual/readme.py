import numpy as np

import indexjit as ij

h = np.arange(12, dtype=np.float32).reshape(4, 3)
src, dst, w = np.array([3, 0, 3]), np.array([1, 1, 0]), np.float32([1, 2, 3])

rows = ij.at(h)[src][:, ::2].get()  # h[src][:, ::2], in one pass
dh = ij.at(h)[src][:, ::2].grad(np.ones_like(rows))  # its backward pass
assert dh[3].tolist() == [2, 0, 2]

step = ij.compile("out[dst] += w[:, None] * h[src]")  # gather, scale and scatter, fused
assert step(np.zeros_like(h), dst, w, h, src)[1].tolist() == [9, 12, 15]
