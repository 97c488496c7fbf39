"""The index finds the distances that a full search does, and measures few of the rows."""

import pytest
import torch

from oodbench_anomaly import bank_index
from oodbench_anomaly.bank_index import BankIndex


def points(count, width, decay, seed):
    """Far from the origin, with a spread that falls by `decay` from each direction to the next."""
    turn = torch.linalg.qr(torch.randn(width, width, generator=torch.Generator().manual_seed(0))).Q
    spread = decay ** torch.arange(width)
    return 5 + (torch.randn(count, width, generator=torch.Generator().manual_seed(seed)) * spread) @ turn


@pytest.mark.parametrize(("rows", "width", "decay"), [(1, 4, 1), (300, 8, 0.5), (1500, 80, 1), (1500, 80, 0.9)])
def test_distances_are_those_of_a_full_search(rows, width, decay):
    bank = points(rows, width, decay, 1)
    bank = torch.cat([bank, bank[:20]])
    queries = torch.cat([points(2100, width, decay, 2), bank[:5], 3 * bank[:5]])
    expected = torch.cdist(queries.double(), bank.double()).amin(1).square().float()
    torch.testing.assert_close(BankIndex(bank).nearest(queries), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("seed", range(12))
def test_a_small_bank_with_many_dead_channels(seed):
    generator = torch.Generator().manual_seed(seed)
    bank = torch.rand(20, 384, generator=generator)
    bank[:, torch.randperm(384, generator=generator)[:200]] = 0
    queries = torch.rand(30, 384, generator=generator)
    expected = torch.cdist(queries.double(), bank.double()).amin(1).square().float()
    torch.testing.assert_close(BankIndex(bank).nearest(queries), expected, rtol=1e-4, atol=1e-4)


def test_most_rows_are_passed_over_where_few_directions_matter(monkeypatch):
    searched = []
    improve = bank_index._improve
    monkeypatch.setattr(bank_index, "_improve", lambda *given: searched.append(given[2].sum()) or improve(*given))
    BankIndex(points(16 * bank_index.BLOCK, 80, 0.9, 1)).nearest(points(100, 80, 0.9, 2))
    assert 100 <= sum(searched) < 0.2 * 16 * 100
