"""Large float32 matrix products, by the faster of torch's two libraries for a CPU."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Computes `torch.nn.functional.linear`, through oneDNN where that can be used.

    On AMD's processors, oneDNN multiplies large matrices about twice as fast as MKL, which torch would take.

    Args:
        inputs: …×C.
        weight: D×C.
        bias: D values, or None.

    Returns:
        …×D: `inputs @ weight.T + bias`.

    Example:
        >>> oodbench.linear(torch.ones(1, 3), torch.ones(2, 3)).tolist()
        [[3.0, 3.0]]
    """
    import torch

    is_plain_inference = not (torch.is_grad_enabled() or torch.is_autocast_enabled("cpu"))
    suits_onednn = inputs.device.type == "cpu" and inputs.dtype == torch.float32 and inputs.numel() > 0
    if not (is_plain_inference and suits_onednn and torch.backends.mkldnn.is_available()):
        return torch.nn.functional.linear(inputs, weight, bias)
    if torch.compiler.is_compiling():  # as for an ONNX file
        return torch.nn.functional.linear(inputs, weight, bias)
    return torch.ops.mkldnn._linear_pointwise(inputs.contiguous(), weight.contiguous(), bias, "none", [], "")
