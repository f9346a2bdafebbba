"""Where the GPU benchmark's arrays live: on a GPU, or on the stand-in driver and the CPU."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.utils.deterministic

import indexjit as ij


class Device(ABC):
    name: str
    is_stand_in: bool
    patience: int  # The seconds that one contender may take in all, with its compiles.

    @abstractmethod
    def ours(self, array: np.ndarray) -> Any:
        """A copy for indexjit."""

    @abstractmethod
    def theirs(self, array: np.ndarray) -> torch.Tensor:
        """A copy for PyTorch."""

    @abstractmethod
    def wait(self) -> None: ...

    def fetch(self, result: Any) -> np.ndarray:
        return (result.cpu() if isinstance(result, torch.Tensor) else result).numpy()

    @contextmanager
    def settings(self, contender: str) -> Iterator[None]:
        """A name's ending turns on PyTorch's `.deterministic` algorithms or `.deferred` errors."""
        torch.utils.deterministic.fill_uninitialized_memory = False  # It would only slow the peers.
        torch.use_deterministic_algorithms(contender.endswith(".deterministic"))
        try:
            with ij.deferred_errors() if contender.endswith(".deferred") else nullcontext():
                yield
        finally:
            torch.use_deterministic_algorithms(False)


class Gpu(Device):
    """Both sides take PyTorch's CUDA tensors."""

    is_stand_in, patience = False, 45

    def __init__(self) -> None:
        if not torch.cuda.is_available():
            raise SystemExit(f"PyTorch {torch.__version__} finds no GPU")
        self.name = f"{torch.cuda.get_device_name()}, with PyTorch {torch.__version__}"

    def theirs(self, array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array).cuda()

    ours = theirs

    def wait(self) -> None:
        torch.cuda.synchronize()


class StandIn(Device):
    """PyTorch can't run on the stand-in driver, so in a rehearsal the peers stay on the CPU."""

    name = f"the stand-in driver, with PyTorch {torch.__version__} on the CPU"
    is_stand_in, patience = True, 1200

    def __init__(self) -> None:
        sys.path.append(str(Path(__file__).resolve().parent.parent / "tests/cuda/device"))
        import devices

        self._device = devices.DEVICES[0]

    def ours(self, array: np.ndarray) -> Any:
        return self._device(array)

    def theirs(self, array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array.copy())

    def wait(self) -> None:
        self._device.call("cuCtxSynchronize")
