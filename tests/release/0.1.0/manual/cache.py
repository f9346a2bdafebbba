import numpy as np

import indexjit as ij

read = ij.compile("x[i]")
x, i = np.arange(10.0), np.array([3, 1])

read.prepare(x, i)  # Compiles now, and writes the kernel to disk.
ij.cache_clear()  # Forgets what is in memory, as a new process would have.
read.prepare(x, i)
assert ij.cache_info().compiles == 0
assert ij.cache_info().disk_hits > 0
