"""Detectors that compare a sample with a bank of training samples, which may be larger than memory."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field

import torch
from torch import Tensor

import oodbench

_GROUP = 32  # rows of the bank whose products are first compared by their maximum


@dataclass
class BankDetector(oodbench.Detector):
    """Keeps one row for each training sample. Above `memory_gb`, the rows are made again from the cache when needed."""

    memory_gb: float = field(default=1.2, kw_only=True)

    streams = False  # whether the bank is too large to hold

    def rows(self, batch: oodbench.Batch) -> Tensor:
        """Returns what the bank holds for these samples."""
        raise NotImplementedError

    def fill(self, split: oodbench.Split, data: oodbench.FitData) -> None:
        self.count = len(split)
        first = self.rows(split.take(torch.zeros(1, dtype=torch.long)))
        gigabytes = self.count * first.nbytes / 1e9
        self.streams = gigabytes > self.memory_gb
        if self.streams:
            self.split = split
            data.note(
                f"its bank of {gigabytes:.3g} GB is read from the cache. To export it, raise memory_gb above that."
            )
            return
        self.bank = first.new_empty(self.count, first.shape[1])
        start = 0
        for batch in split:
            self.bank[start : start + len(batch)] = self.rows(batch)
            start += len(batch)

    def blocks(self, size: int) -> Iterator[Tensor]:
        """Yields the bank in order, at most `size` rows at a time if it is in memory."""
        if self.streams:
            yield from map(self.rows, self.split)
        else:
            yield from self.bank.split(size)

    def rows_at(self, indices: Tensor) -> Tensor:
        return self.rows(self.split.take(indices)) if self.streams else self.bank[indices]

    def most_alike(self, queries: Tensor, count: int, size: int, by_distance: bool) -> tuple[Tensor, Tensor]:
        """Returns the values and indices of each query's `count` largest products with the bank's rows, in order.

        With `by_distance`, half of each row's squared length is taken off, so that the nearest rows come first.
        """
        parts = queries.split(64 if queries.is_cpu and not self.streams else 2048)
        best = [(part[:, :0], part[:, :0].long()) for part in parts]
        start = 0
        for block in self.blocks(size):
            offsets = -block.norm(dim=1).square() / 2 if by_distance else block.new_zeros(len(block))
            search = functools.partial(_largest_products, block=block, offsets=offsets, count=count)
            for number, (new_values, new_indices) in enumerate(oodbench.side_by_side(search, parts)):
                values = torch.cat([best[number][0], new_values], dim=1)
                indices = torch.cat([best[number][1], new_indices + start], dim=1)
                kept = values.topk(min(count, values.shape[1]))
                best[number] = kept.values, indices.gather(1, kept.indices)
            start += len(block)
        return torch.cat([values for values, _ in best]), torch.cat([indices for _, indices in best])


def _largest_products(queries: Tensor, block: Tensor, offsets: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Returns the values and the indices, in no order.

    The `count` largest values lie in the `count` groups with the largest maxima, and maxima cost far less than `topk`.
    """
    products = torch.addmm(offsets, queries, block.T)
    groups = len(block) // _GROUP
    if groups < 4 * count:
        return products.topk(min(count, len(block)), sorted=False)
    maxima = products[:, : groups * _GROUP].unflatten(1, (_GROUP, groups)).amax(1)
    best_groups = maxima.topk(count, sorted=False).indices
    members = best_groups[:, None] + groups * torch.arange(_GROUP, device=block.device)[:, None]
    left_over = torch.arange(groups * _GROUP, len(block), device=block.device).expand(products.shape[0], -1)
    candidates = torch.cat([members.flatten(1), left_over], dim=1)
    largest = products.gather(1, candidates).topk(count, sorted=False)
    return largest.values, candidates.gather(1, largest.indices)
