"""How well a locator finds boxes."""

from collections.abc import Sequence

import numpy as np

OVERLAP = 0.5


def mean_average_precision(found: Sequence[np.ndarray], labelled: Sequence[np.ndarray]) -> float:
    """mAP@0.5 over all points of the interpolated curve, as in PASCAL VOC.

    For each image, `labelled` has rows of class and box, and `found` has the same followed by a confidence.
    """
    precisions = []
    for kind in np.unique(np.concatenate(labelled)[:, 0]):
        matches, total = [], 0
        for detections, truth in zip(found, labelled, strict=True):
            free = truth[truth[:, 0] == kind, 1:]
            total += len(free)
            for row in sorted(detections[detections[:, 0] == kind], key=lambda row: -row[5]):
                overlaps = _overlaps(row[1:5], free)
                matches.append((row[5], hit := overlaps.max(initial=0) >= OVERLAP))
                free = np.delete(free, overlaps.argmax(), axis=0) if hit else free
        hits = np.array([hit for _, hit in sorted(matches, key=lambda match: -match[0])], bool)
        precision = np.cumsum(hits) / np.arange(1, len(hits) + 1)
        precisions.append(np.maximum.accumulate(precision[::-1])[::-1][hits].sum() / total)
    return float(np.mean(precisions))


def _overlaps(box: np.ndarray, others: np.ndarray) -> np.ndarray:
    common = (np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])).clip(min=0).prod(1)
    return common / ((box[2:] - box[:2]).prod() + (others[:, 2:] - others[:, :2]).prod(1) - common)
