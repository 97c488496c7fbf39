"""Chooses the patches that `oodbench update` adds to a bank. None is ever removed, so no distance to the bank grows."""

import math

from torch import Tensor

from oodbench_anomaly.coreset import projected_coreset
from oodbench_anomaly.search import nearest

_MEASURED = 1000  # patches of the bank whose distances to their neighbours give its spacing


def uncovered_patches(patches: Tensor, bank: Tensor, limit: int | None) -> Tensor:
    """Returns the new patches that the bank does not cover, or a coreset of them if there are more than `limit`.

    A patch is covered if the bank has one within half of the usual distance between neighbours in the bank.
    """
    distances = nearest(patches, bank)[:, 0].sqrt()
    uncovered = patches[distances > _spacing(bank) / 2]
    if limit and len(uncovered) > limit:
        return projected_coreset(uncovered, limit, 128)
    return uncovered


def _spacing(bank: Tensor) -> Tensor:
    """Returns the median distance from a patch of the bank to the nearest other one."""
    measured = bank[:: math.ceil(len(bank) / _MEASURED)]
    return nearest(measured, bank, 2)[:, -1].sqrt().median()
