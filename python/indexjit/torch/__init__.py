"""What ties indexjit to PyTorch. Tensors need none of it to work with `at` and `compile`.

Importing it registers the operators that `torch.export.load` needs for a saved program.
"""

from indexjit.torch import _operators as _operators
