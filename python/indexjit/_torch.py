"""Autograd's rules for calls on tensors."""

from typing import Any

import torch


def refuse_gradient() -> None:
    if torch.is_grad_enabled():
        raise RuntimeError("this call would drop a gradient: use torch.no_grad() or detach()")


def check_writable_tensor(tensor: Any) -> None:
    if tensor.is_inference() and not torch.is_inference_mode_enabled():
        raise RuntimeError("an inference tensor can be written in place only in inference mode")


def bump_version(tensor: Any) -> None:
    torch.autograd.graph.increment_version(tensor)
