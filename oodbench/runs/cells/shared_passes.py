"""Tells a backbone which layers all of a plan's rows read, so that each image passes through it only once."""

from collections.abc import Iterator, Sequence

from oodbench.contract.detector import Detector
from oodbench.contract.members import with_backbones
from oodbench.data.folds.fold import Problem
from oodbench.engine.backbones.extractor import FeatureExtractor
from oodbench.engine.batches.needs import needs_outputs
from oodbench.engine.context import foreseen_layers
from oodbench.runs.planning.plan import Plan

LEAST_PIXELS = 128 * 128  # from which an image counts as large


def share_passes(plan: Plan, name: str, extractor: FeatureExtractor, problem: Problem) -> None:
    """Registers the layers to keep with the extractor of the backbone `name`, where keeping them pays.

    It does for large images, and on a CPU for the folds of a table, which come back to the same images.
    """
    images_recur = plan.protocol.data.table and extractor.accelerator.device.type == "cpu"
    if not images_recur and extractor.pixels < LEAST_PIXELS:
        return
    layers: list[str] = []
    reads_outputs = False
    for detector, backbones in _detectors_and_members(plan):
        if "maps" in detector.needs and backbones[0] == name:
            layers += foreseen_layers(detector, extractor, problem)
        if name in backbones and needs_outputs(detector.needs):
            reads_outputs = True
    if layers:
        extractor.share_passes(layers, reads_outputs)


def _detectors_and_members(plan: Plan) -> Iterator[tuple[Detector, Sequence[str]]]:
    """Yields each with the names of its own backbones, so that its own `needs` are what it reads of them."""
    for row in plan.rows:
        if row.status == "ok":
            for detector in row.detectors:
                yield from with_backbones(detector, row.backbones)
