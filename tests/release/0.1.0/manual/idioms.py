import jax
import jax.numpy as jnp
import numpy as np
import torch
import torch.nn.functional as F

import indexjit as ij

x = np.arange(12, dtype=np.float32).reshape(4, 3)
v = np.float32([[1, 2, 3], [40, 50, 60], [7, 8, 9]])  # One row for each index
w = np.float32([2, 1, 3])  # One weight for each index
i = np.array([3, 0, 3])  # Rows, with a duplicate
u = np.array([2, 0, 3])  # Rows, all different
k = np.array([[1, 0, 3], [2, 2, 0], [0, 1, 1]])  # A row for each element of v
cols = np.arange(3)
far = np.array([5, -1, 2])  # With an index out of bounds
bag = np.array([0, 0, 1])  # The bag or segment of each index

t, tv, tw, ti, tu, tk = (torch.tensor(a) for a in (x, v, w, i, u, k))
j = jnp.array(x)
