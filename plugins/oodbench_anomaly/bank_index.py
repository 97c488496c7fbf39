"""The exact nearest row of a bank, without measuring most of the rows.

A convolutional network's patches vary mostly in a few directions. Two patches are at least as far apart as their
sketches are: their coordinates in those directions, and the length of what is left. So a block of the bank is searched
only for the queries whose sketch is nearer to it than the nearest row that they have found.
"""

import torch
from torch import Tensor

import oodbench
from oodbench_anomaly.directions import widest_directions

DIRECTIONS = 31  # of a sketch, which has one more number
BLOCK = 256  # rows of the bank at most
_QUERIES = 2048  # that one core searches for at a time


class BankIndex:
    """A bank's rows in blocks of similar ones, with their sketches. It is for the CPU."""

    def __init__(self, bank: Tensor) -> None:
        self._centre = bank.mean(0)
        rows = bank - self._centre
        self._directions = widest_directions(rows, DIRECTIONS)
        sketches = self._sketch(rows)
        blocks = _similar_blocks(sketches, torch.arange(len(rows)))
        self._rows = [_as_targets(rows[block]) for block in blocks]
        self._sketches = [_as_targets(sketches[block]) for block in blocks]

    def nearest(self, queries: Tensor) -> Tensor:
        """Returns each query's squared Euclidean distance to its nearest row."""
        return torch.cat(oodbench.side_by_side(self._search, queries.split(_QUERIES))).clamp(min=0)

    def _sketch(self, rows: Tensor) -> Tensor:
        coordinates = rows @ self._directions
        rest = rows - coordinates @ self._directions.T
        return torch.cat([coordinates, rest.norm(dim=1, keepdim=True)], dim=1)

    def _search(self, queries: Tensor) -> Tensor:
        """A query is as long as its sketch. So bounds and distances both leave out its squared length until the end."""
        queries = queries - self._centre
        sketches = self._sketch(queries)
        bounds = torch.stack([_least(sketches, block) for block in self._sketches])
        best = torch.full_like(bounds[0], torch.inf)
        is_likeliest = bounds == bounds.amin(0)
        for block, is_wanted in zip(self._rows, is_likeliest, strict=True):
            _improve(best, queries, is_wanted, block)
        for block, its_bounds, is_done in zip(self._rows, bounds, is_likeliest, strict=True):
            _improve(best, queries, (its_bounds < best) & ~is_done, block)
        return best + queries.square().sum(1)


def _similar_blocks(sketches: Tensor, rows: Tensor) -> list[Tensor]:
    """Halves the rows across the direction in which they vary most, until each half is a block."""
    if len(rows) <= BLOCK:
        return [rows]
    centred = sketches[rows] - sketches[rows].mean(0)
    widest = widest_directions(centred, 1)[:, 0]
    halves = rows[(centred @ widest).argsort(stable=True)].chunk(2)
    return [block for half in halves for block in _similar_blocks(sketches, half)]


def _as_targets(rows: Tensor) -> tuple[Tensor, Tensor]:
    return -2 * rows, rows.square().sum(1, keepdim=True)


def _least(queries: Tensor, targets: tuple[Tensor, Tensor]) -> Tensor:
    doubled, squared_lengths = targets
    return torch.addmm(squared_lengths, doubled, queries.T).amin(0)


def _improve(best: Tensor, queries: Tensor, is_wanted: Tensor, block: tuple[Tensor, Tensor]) -> None:
    wanted = is_wanted.nonzero()[:, 0]
    best[wanted] = torch.minimum(best[wanted], _least(queries.index_select(0, wanted), block))
