"""Nearest neighbours of patches in a memory bank, in blocks that stay in the processor's cache."""

import torch
from torch import Tensor

import oodbench

_BLOCKS = {"cpu": (1024, 1024)}  # queries and bank rows in one matrix product
_LARGE_BLOCK = (8192, 16384)


def nearest(queries: Tensor, bank: Tensor, count: int = 1) -> Tensor:
    """Returns each query's squared Euclidean distances to its `count` nearest rows of the bank."""
    rows, columns = _BLOCKS.get(queries.device.type, _LARGE_BLOCK)
    norms = bank.square().sum(1)
    count = min(count, len(bank))

    def search(some: Tensor) -> Tensor:
        doubled = -2 * some
        best = some.new_full((len(some), count), torch.inf)
        for block, block_norms in zip(bank.split(columns), norms.split(columns), strict=True):
            partial = oodbench.linear(doubled, block, block_norms)
            if count == 1:
                best = torch.minimum(best, partial.amin(1, keepdim=True))
            else:
                best = torch.cat([best, partial], dim=1).topk(count, largest=False).values
        return best + some.square().sum(1, keepdim=True)

    return torch.cat(oodbench.side_by_side(search, queries.split(rows))).clamp(min=0)
