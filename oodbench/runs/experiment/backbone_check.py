"""Builds a backbone's network and tries it on a few samples, so that a mistake shows before any training."""

from collections.abc import Iterable
from math import prod

import numpy as np

from oodbench.contract.backbone import Backbone
from oodbench.contract.members import all_needs, with_backbones
from oodbench.data.folds.fold import Fold, Problem
from oodbench.data.images.tiles import Tiling, is_tiled
from oodbench.data.samples import Samples, spread
from oodbench.engine.accelerator import Accelerator
from oodbench.engine.backbones import expectations
from oodbench.engine.backbones.building import build_network
from oodbench.engine.backbones.extractor import FeatureExtractor
from oodbench.engine.backbones.modules import ModuleBackbone
from oodbench.engine.backbones.network import Network
from oodbench.engine.backbones.passes import to_inputs
from oodbench.engine.backbones.stored import StoredOutputs
from oodbench.engine.context import foreseen_layers
from oodbench.engine.seeding import seeded
from oodbench.errors import InputError
from oodbench.runs.experiment.backbones import BackboneReplica, Backbones
from oodbench.runs.experiment.blame import blaming
from oodbench.runs.experiment.rows import Row
from oodbench.set_names import ID_SET

_MOST_VALUES = 20_000_000  # in all the samples that a network is tried on, which keeps that quick
_ANY_CLASSES = ("one", "other")  # for a network that is built only to show its layers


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
    _check_layers(rows, extractor, fold.problem(extractor.shape))
    return extractor.feature_count + extractor.logit_count


def check_named_layers(backbones: Backbones, rows: Iterable[Row]) -> None:
    """Raises an error for a wrong layer in a row's entry. It needs no data, and so can come before any is decoded."""
    naming = [row for row in rows if _may_name_layers(row)]
    for name in dict.fromkeys(name for row in naming for name in row.backbones):
        try:
            with seeded(0):
                network = Network(backbones.declared[name], backbones.shape, len(_ANY_CLASSES))
            extractor = FeatureExtractor(name, network, backbones.shape, backbones.accelerator, None)
        except Exception:  # it may need its real classes or its weights, with which `check_backbone` tries it
            continue
        with blaming(f"backbones.{name}"):
            _check_layers(naming, extractor, Problem(backbones.shape, _ANY_CLASSES))


def _may_name_layers(row: Row) -> bool:
    """Only such a row repays building its backbones once more."""
    entry = row.entry
    set_keys = {key.partition(".")[0] for key in (*entry.params, *entry.sweep, *entry.tune)}
    return "maps" in all_needs(row.detector) and bool(set_keys & {"members", *row.detector.backbone_parameters})


def _check_layers(rows: Iterable[Row], extractor: FeatureExtractor, problem: Problem) -> None:
    """The backbone's own main stages are not the protocol's choice, and so are left to the row."""
    for row in rows:
        readers = [reader for candidate in row.detectors for reader in with_backbones(candidate, row.backbones)]
        for detector, backbones in readers:
            if "maps" in detector.needs and backbones[0] == extractor.name:
                layers = foreseen_layers(detector, extractor, problem)
                with blaming(f"read by {row.name}"):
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
