"""PyTorch Geometric, which calls `torch.jit.script` on import although newer PyTorch lacks it."""

import torch

vars(torch.jit).setdefault("script", lambda function: function)

from torch_geometric import EdgeIndex, nn  # noqa: E402

__all__ = ["EdgeIndex", "nn"]
