import numpy as np

import indexjit as ij

# With arrays on a GPU the calls are the same. Explaining needs no GPU.
view = ij.at(np.zeros((50_000, 256), np.float32))[np.arange(4096)]
assert "strategy: wide" in view.explain("grad", target="cuda")
assert ".target sm_" in view.explain("grad", target="cuda", stage="asm")
