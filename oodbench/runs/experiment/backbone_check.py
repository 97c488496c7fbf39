"""Builds a backbone's network and tries it on a few samples, so that a mistake shows before any training."""

from collections.abc import Iterable
from math import prod

import numpy as np

from oodbench.contract.backbone import Backbone
from oodbench.contract.members import with_backbones
from oodbench.data.folds.fold import Fold
from oodbench.data.images.tiles import Tiling, is_tiled
from oodbench.data.samples import Samples, spread
from oodbench.engine.accelerator import Accelerator
from oodbench.engine.backbones import expectations
from oodbench.engine.backbones.building import build_network
from oodbench.engine.backbones.extractor import FeatureExtractor
from oodbench.engine.backbones.modules import ModuleBackbone
from oodbench.engine.backbones.passes import to_inputs
from oodbench.engine.backbones.stored import StoredOutputs
from oodbench.engine.context import foreseen_layers
from oodbench.errors import InputError
from oodbench.runs.experiment.backbones import BackboneReplica, Backbones
from oodbench.runs.experiment.blame import blaming
from oodbench.runs.experiment.rows import Row
from oodbench.set_names import ID_SET

_MOST_VALUES = 20_000_000  # in all the samples that a network is tried on, which keeps that quick


def check_backbone(backbones: Backbones, replica: BackboneReplica, fold: Fold, rows: Iterable[Row]) -> int:
    """Raises an error if the backbone cannot serve these rows. Returns how many features and logits a sample has."""
    backbone = backbones.of(replica, fold)
    if not backbone.trains():
        extractor = backbones.extractor(replica, fold)
        if isinstance(backbone, StoredOutputs):
            few = _good_samples(fold)[: expectations.SAMPLES]
            backbone.check_head(extractor.network.module, to_inputs(few, extractor.shape, extractor.accelerator))
        _try_on_samples(extractor, backbone, fold)
    elif len(fold.classes) < 2:
        raise InputError("it has no `weights`, and data.train has a single class: there is nothing to train it on.")
    else:
        untrained = build_network(backbone, backbones.shape, len(fold.classes), 0)
        extractor = FeatureExtractor(replica.name, untrained, backbones.shape, backbones.accelerator, None)
    for row in rows:
        with blaming(f"read by {row.name}"):
            _check_layers(row, extractor, fold)
    return extractor.feature_count + extractor.logit_count


def _check_layers(row: Row, extractor: FeatureExtractor, fold: Fold) -> None:
    """The backbone's own main stages are not the protocol's choice, and so are left to the row."""
    for candidate in row.detectors:
        for detector, backbones in with_backbones(candidate, row.backbones):
            if "maps" in detector.needs and backbones[0] == extractor.name:
                layers = foreseen_layers(detector, extractor, fold.problem(extractor.shape))
                extractor.network.require_layers([name for name in layers if name not in extractor.network.layers])


def _try_on_samples(extractor: FeatureExtractor, backbone: Backbone, fold: Fold) -> None:
    """Only a user's module, or a classifier of the fold's classes, can show that it expects other inputs."""
    samples = _good_samples(fold)
    classes = len(fold.classes)
    can_show_a_mistake = isinstance(backbone, ModuleBackbone) or extractor.logit_count == classes > 1
    if not can_show_a_mistake or not len(samples):
        return
    wanted = max(expectations.SAMPLES, expectations.LEAST_PER_CLASS * classes)
    affordable = max(_MOST_VALUES // prod(samples.shape), 1)
    few = samples[np.sort(spread(samples.labels, 0)[: min(wanted, affordable)])]
    if is_tiled(few, extractor.shape):
        few = Tiling(few.shape[1:], extractor.shape[1:]).cut(few)
    inputs = to_inputs(few, extractor.shape, Accelerator("cpu"))
    expectations.check_expectations(extractor, backbone, inputs, few.labels, classes)


def _good_samples(fold: Fold) -> Samples:
    if len(fold.train):
        return fold.train
    test = fold.tests[ID_SET]
    return test.samples[~test.is_ood]
