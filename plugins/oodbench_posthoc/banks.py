"""Detectors that compare a sample with a bank of training samples, which may be larger than memory."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import torch
from torch import Tensor

import oodbench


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
            for number, part in enumerate(parts):
                new = torch.addmm(offsets, part, block.T).topk(min(count, len(block)), sorted=False)
                values = torch.cat([best[number][0], new.values], dim=1)
                indices = torch.cat([best[number][1], new.indices + start], dim=1)
                kept = values.topk(min(count, values.shape[1]))
                best[number] = kept.values, indices.gather(1, kept.indices)
            start += len(block)
        return torch.cat([values for values, _ in best]), torch.cat([indices for _, indices in best])
