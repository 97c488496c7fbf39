"""What the leaderboard says of a backbone: how it was trained, and which test samples it misclassifies."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from oodbench.data.folds.fold import Fold
from oodbench.data.images.tiles import is_tiled
from oodbench.engine.backbones.extractor import FeatureExtractor
from oodbench.runs.experiment.backbones import BackboneReplica, Backbones
from oodbench.set_names import ID_SET


def misclassified(extractor: FeatureExtractor, fold: Fold) -> dict[str, np.ndarray]:
    """Returns a mask for each in-distribution set, or nothing if the backbone does not predict those sets' labels."""
    if not extractor.logit_count == len(fold.classes) > 1:
        return {}
    sets = {name: test.samples for name, test in fold.tests.items() if name == ID_SET or not test.is_ood.any()}
    if any((samples.labels < 0).any() or is_tiled(samples, extractor.shape) for samples in sets.values()):
        return {}
    masks = {}
    for name, samples in sets.items():
        extractor.fill_cache(samples, name)
        masks[name] = extractor.cached_column(samples, "logits").argmax(1) != samples.labels
    return masks


def describe_replica(
    backbones: Backbones, replica: BackboneReplica, fold: Fold, mistakes: Mapping[str, np.ndarray]
) -> dict[str, Any]:
    """Returns the fields of a `BackboneRecord`. `mistakes` is what `misclassified` gave."""
    key = backbones.key(replica, fold)
    network = backbones.extractor(replica, fold).network
    training = backbones.trainings.get(key)
    return {
        "name": replica.name,
        "key": key,
        "accuracy": float(np.mean(~np.concatenate(list(mistakes.values())))) if mistakes else None,
        "classes": len(fold.classes),
        "train_seconds": training.seconds if training else None,
        "notes": [*network.notes, *network.found.notes, *(training.notes if training else ())],
    }
