"""How well a locator finds boxes."""

from collections.abc import Sequence

import numpy as np

OVERLAP = 0.5  # the intersection over union from which a found box counts as a labelled one


def mean_average_precision(found: Sequence[np.ndarray], labelled: Sequence[np.ndarray]) -> float:
    """Returns mAP@0.5 over all points of the interpolated curve, as in PASCAL VOC.

    For each image, `labelled` has rows of class and box, and `found` has the same followed by a confidence.
    """
    kinds = np.unique(np.concatenate(labelled)[:, 0])
    return float(np.mean([_average_precision(found, labelled, kind) for kind in kinds]))


def _average_precision(found: Sequence[np.ndarray], labelled: Sequence[np.ndarray], kind: float) -> float:
    confidences = []
    hits = []
    total = 0
    for detections, truth in zip(found, labelled, strict=True):
        unmatched = truth[truth[:, 0] == kind, 1:]
        total += len(unmatched)
        surest_first = sorted(detections[detections[:, 0] == kind], key=lambda detection: -detection[-1])
        for _, *box, confidence in surest_first:
            overlaps = _overlaps(np.array(box), unmatched)
            hit = overlaps.max(initial=0) >= OVERLAP
            if hit:
                unmatched = np.delete(unmatched, overlaps.argmax(), axis=0)
            confidences.append(confidence)
            hits.append(hit)
    ranked = np.array(hits, bool)[np.argsort(-np.array(confidences), kind="stable")]
    precision = np.cumsum(ranked) / np.arange(1, len(ranked) + 1)
    interpolated = np.maximum.accumulate(precision[::-1])[::-1]
    return interpolated[ranked].sum() / total


def _overlaps(box: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Returns the intersection over union of the box with each of the others."""
    common = (np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])).clip(min=0).prod(1)
    area = (box[2:] - box[:2]).prod()
    other_areas = (others[:, 2:] - others[:, :2]).prod(1)
    return common / (area + other_areas - common)
