"""The principal directions of patches."""

import torch
from torch import Tensor


def widest_directions(centred: Tensor, count: int) -> Tensor:
    """Returns as columns the `count` directions in which these rows on the CPU vary most, the widest last."""
    scatter = (centred.T @ centred).double()  # in float32, `eigh` can give NaN if many channels are constant
    return torch.linalg.eigh(scatter).eigenvectors[:, -count:].to(centred).contiguous()
