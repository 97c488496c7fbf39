"""The whitening matrix, by either of its two routes."""

import torch

from oodbench_posthoc.mahalanobis import _whitener


def test_it_inverts_the_covariance_with_its_ridge():
    points = torch.randn(4, 6, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    covariance = points.T @ points
    whitener = _whitener(covariance, torch.tensor(0.5))
    torch.testing.assert_close(whitener @ whitener.T, torch.linalg.inv(covariance + 0.5 * torch.eye(6)))


def test_a_variance_that_rounding_made_negative_counts_as_zero():
    whitener = _whitener(torch.tensor([4, -1e-16], dtype=torch.float64).diag(), torch.tensor(1e-20))
    torch.testing.assert_close((whitener @ whitener.T).diag().tolist(), [0.25, 1e20], rtol=1e-6, atol=0)
