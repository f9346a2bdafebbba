import numpy as np

import indexjit as ij

x, i = np.zeros((50_000, 64), np.float32), np.arange(4096)
view = ij.at(x)[i][:, 16:48]
assert "x[64 + 4*p1 + 256*t1]" in view.explain()
assert "llvm.prefetch" in view.explain(stage="source")
