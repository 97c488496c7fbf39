"""The metrics of heat maps, against their curves."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from sklearn.metrics import auc, roc_auc_score, roc_curve

from oodbench.stats.metrics.registry import BUILT_IN, measure


@given(st.integers(0, 1000))
def test_pixel_metrics_against_curves(seed):
    random = np.random.default_rng(seed)
    masks = random.random((3, 9, 9)) < 0.15
    maps = random.integers(0, 8, masks.shape) + 2 * masks
    weights = np.ones(masks.shape)
    for weight, mask in zip(weights, masks, strict=True):
        regions, count = ndimage.label(mask, np.ones((3, 3)))
        for region in range(1, count + 1):
            weight[regions == region] /= np.sum(regions == region)
    fpr, overlap, _ = roc_curve(masks.ravel(), maps.ravel(), sample_weight=weights.ravel())
    area = auc([*fpr[fpr < 0.3], 0.3], [*overlap[fpr < 0.3], np.interp(0.3 - 1e-12, fpr, overlap)]) / 0.3
    assert measure(BUILT_IN, "heat_maps", masks, maps, np.ones_like(masks)) == pytest.approx(
        {"pixel_auroc": roc_auc_score(masks.ravel(), maps.ravel()), "aupro": area}
    )
