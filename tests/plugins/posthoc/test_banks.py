"""A bank's search gives what one `topk` over all the products would."""

import pytest
import torch

from oodbench_posthoc.knn import Knn


@pytest.mark.parametrize("by_distance", [True, False])
@pytest.mark.parametrize(("rows", "count"), [(40, 50), (1024, 1), (2111, 7), (5000, 7)])
def test_the_most_alike_rows_are_found(rows, count, by_distance):
    generator = torch.Generator().manual_seed(rows)
    detector = Knn()
    detector.bank = torch.randn(rows, 6, generator=generator)
    queries = torch.cat([torch.randn(70, 6, generator=generator), detector.bank[-3:]])
    products = queries @ detector.bank.T - by_distance * detector.bank.square().sum(1) / 2
    values, indices = detector.most_alike(queries, count, 3000, by_distance)
    torch.testing.assert_close(values, products.topk(min(count, rows)).values)
    torch.testing.assert_close(products.gather(1, indices), values)
