"""Tells a backbone what all of a plan's rows will ask of it, so that each image passes through it only once."""

import math
from collections.abc import Iterator, Sequence

from oodbench.contract.detector import Detector
from oodbench.contract.members import with_backbones
from oodbench.data.folds.fold import ROLES, Fold, Problem
from oodbench.engine.backbones.extractor import FeatureExtractor
from oodbench.engine.batches.needs import needs_outputs
from oodbench.engine.context import foreseen_layers
from oodbench.runs.planning.plan import Plan

LEAST_PIXELS = 128 * 128  # from which an image counts as large


def share_passes(plan: Plan, name: str, extractor: FeatureExtractor, problem: Problem) -> None:
    """Tells the extractor of the backbone `name` how many samples to expect, and which layers to keep."""
    expect_samples(plan, extractor)
    if not _keeping_pays(plan, extractor):
        return
    layers: list[str] = []
    reads_outputs = False
    for detector, backbones in _detectors_and_members(plan):
        reads_maps = "maps" in detector.needs and backbones[0] == name
        its_outputs = name in backbones and needs_outputs(detector.needs)
        if reads_maps and not its_outputs:  # one that reads both makes a pass of its own
            layers += foreseen_layers(detector, extractor, problem)
        if its_outputs and not reads_maps:
            reads_outputs = True
    readable = [layer for layer in layers if layer in extractor.network.survey.work_up_to]
    if readable:
        extractor.share_passes(readable, reads_outputs)


def expect_samples(plan: Plan, extractor: FeatureExtractor) -> None:
    """Tells the extractor the size of the whole run, so that every worker passes its share in the same way."""
    extractor.expected_samples = _count_inputs(plan.folds[0], extractor.shape)


def _keeping_pays(plan: Plan, extractor: FeatureExtractor) -> bool:
    """A GPU computes maps about as fast as a disk gives them back. So it keeps only those that many folds read."""
    is_large = extractor.pixels >= LEAST_PIXELS
    data = plan.protocol.data
    if extractor.accelerator.device.type == "cpu":
        return is_large or data.table is not None
    return is_large and data.table is not None and data.fold_count > 1


def _count_inputs(fold: Fold, shape: tuple[int, ...]) -> int:
    """Returns about how many inputs of this shape the fold's samples give, whole or in tiles."""
    sets = [*(getattr(fold, role) for role in ROLES), *(test.samples for test in fold.tests.values())]
    return sum(len(samples) * math.ceil(math.prod(samples.shape) / math.prod(shape)) for samples in sets)


def _detectors_and_members(plan: Plan) -> Iterator[tuple[Detector, Sequence[str]]]:
    """Yields each with the names of its own backbones, so that its own `needs` are what it reads of them."""
    for row in plan.rows:
        if row.status == "ok":
            for detector in row.detectors:
                yield from with_backbones(detector, row.backbones)
