"""Benchmark out-of-distribution and anomaly detectors. Importing this package does not import torch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from oodbench.contract.augment import augment
from oodbench.contract.backbone import Backbone
from oodbench.contract.batch import Batch, Defects, Diagram, Meta, Outputs, Scores
from oodbench.contract.dataset import Archive, Dataset, HubParquet, Records
from oodbench.contract.detector import Context, Detector, scoring
from oodbench.contract.fitting import FitData, Split, Training
from oodbench.contract.hub import HubFile
from oodbench.contract.kinds import SampleKind
from oodbench.contract.linear import linear
from oodbench.contract.locator import Locator, LocatorData, Scene
from oodbench.contract.members import CompositeDetector, Member
from oodbench.contract.metrics import Metric
from oodbench.contract.patches import PatchDetector, collect_patches, heat_maps, image_scores, join_layers
from oodbench.contract.precision import precise
from oodbench.contract.spreading import side_by_side
from oodbench.contract.trainer import Trainer, TrainingBatch
from oodbench.cores import forbid_spinning as _forbid_spinning
from oodbench.errors import Diverged, InputError, Skip
from oodbench.hooks import hookimpl
from oodbench.processes import subprocess

if TYPE_CHECKING:
    from oodbench.cache.computed import cached_array
    from oodbench.data.sources.downloading import download
    from oodbench.data.sources.unpacking import unpack
    from oodbench.engine.backbones.modules import ModuleBackbone
    from oodbench.in_memory.api import fit
    from oodbench.in_memory.fitted import Fitted
    from oodbench.line.export.api import export
    from oodbench.line.judging.bundle import Bundle, load
    from oodbench.line.judging.inputs import Part
    from oodbench.line.judging.verdict import Verdict
    from oodbench.line.upkeep.evaluate import evaluate
    from oodbench.line.upkeep.update import update
    from oodbench.report.api import Result, load_run
    from oodbench.report.comparing import compare
    from oodbench.runs.api import run
    from oodbench.stats.metrics.separation import compute_metrics

_forbid_spinning()

_LAZY = {
    "Bundle": "oodbench.line.judging.bundle",
    "Fitted": "oodbench.in_memory.fitted",
    "Part": "oodbench.line.judging.inputs",
    "Verdict": "oodbench.line.judging.verdict",
    "cached_array": "oodbench.cache.computed",
    "download": "oodbench.data.sources.downloading",
    "unpack": "oodbench.data.sources.unpacking",
    "evaluate": "oodbench.line.upkeep.evaluate",
    "update": "oodbench.line.upkeep.update",
    "export": "oodbench.line.export.api",
    "fit": "oodbench.in_memory.api",
    "load": "oodbench.line.judging.bundle",
    "ModuleBackbone": "oodbench.engine.backbones.modules",
    "Result": "oodbench.report.api",
    "compare": "oodbench.report.comparing",
    "compute_metrics": "oodbench.stats.metrics.separation",
    "load_run": "oodbench.report.api",
    "run": "oodbench.runs.api",
}

__all__ = [
    "Archive",
    "Backbone",
    "Batch",
    "Bundle",
    "CompositeDetector",
    "Context",
    "Dataset",
    "Defects",
    "Detector",
    "Diagram",
    "Diverged",
    "FitData",
    "Fitted",
    "HubFile",
    "HubParquet",
    "InputError",
    "Locator",
    "LocatorData",
    "Member",
    "Meta",
    "Metric",
    "ModuleBackbone",
    "Outputs",
    "Part",
    "PatchDetector",
    "Records",
    "Result",
    "SampleKind",
    "Scene",
    "Scores",
    "Skip",
    "Split",
    "Trainer",
    "Training",
    "TrainingBatch",
    "Verdict",
    "augment",
    "cached_array",
    "collect_patches",
    "compare",
    "compute_metrics",
    "download",
    "evaluate",
    "export",
    "fit",
    "heat_maps",
    "hookimpl",
    "image_scores",
    "join_layers",
    "linear",
    "load",
    "load_run",
    "precise",
    "run",
    "scoring",
    "side_by_side",
    "subprocess",
    "unpack",
    "update",
]


def __getattr__(name: str) -> Any:
    """Imports what needs torch or pandas when it is first used."""
    if name == "testing":
        return import_module("oodbench.testing")
    if name == "__version__":
        return import_module("importlib.metadata").version("oodbench")
    if name not in _LAZY:
        raise AttributeError(f"module 'oodbench' has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__", "testing"]
