"""Benchmark out-of-distribution and anomaly detectors. Importing this package does not import torch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from oodbench.contract.augment import augment
from oodbench.contract.backbone import Backbone
from oodbench.contract.batch import Batch, Diagram, Meta, Outputs, Scores
from oodbench.contract.component import HubFile
from oodbench.contract.dataset import Archive, Dataset, HubParquet, Records
from oodbench.contract.detector import Context, Detector, scoring
from oodbench.contract.fitting import FitData, Split, Training
from oodbench.contract.locator import Locator, LocatorData, Scene
from oodbench.contract.patches import PatchDetector, collect_patches, heat_maps, image_scores, join_layers
from oodbench.contract.precision import precise
from oodbench.contract.trainer import Trainer, TrainingBatch
from oodbench.errors import Diverged, InputError, Skip
from oodbench.hooks import hookimpl
from oodbench.processes import subprocess

if TYPE_CHECKING:
    from oodbench.data.downloading import download
    from oodbench.data.unpacking import unpack
    from oodbench.deploy.bundle import Bundle, load
    from oodbench.deploy.evaluation import evaluate
    from oodbench.deploy.export import export
    from oodbench.deploy.inputs import Part
    from oodbench.deploy.rows import Verdict
    from oodbench.deploy.updating import update
    from oodbench.engine.modules import ModuleBackbone
    from oodbench.report.api import Result, load_run
    from oodbench.report.comparing import compare
    from oodbench.runner.api import run
    from oodbench.runner.fitting_api import fit
    from oodbench.stats.metrics import compute_metrics

_LAZY = {
    "Bundle": "oodbench.deploy.bundle",
    "Part": "oodbench.deploy.inputs",
    "Verdict": "oodbench.deploy.rows",
    "download": "oodbench.data.downloading",
    "unpack": "oodbench.data.unpacking",
    "evaluate": "oodbench.deploy.evaluation",
    "update": "oodbench.deploy.updating",
    "export": "oodbench.deploy.export",
    "fit": "oodbench.runner.fitting_api",
    "load": "oodbench.deploy.bundle",
    "ModuleBackbone": "oodbench.engine.modules",
    "Result": "oodbench.report.api",
    "compare": "oodbench.report.comparing",
    "compute_metrics": "oodbench.stats.metrics",
    "load_run": "oodbench.report.api",
    "run": "oodbench.runner.api",
}

__all__ = [
    "Archive",
    "Backbone",
    "Batch",
    "Bundle",
    "Context",
    "Dataset",
    "Detector",
    "Diagram",
    "Diverged",
    "FitData",
    "HubFile",
    "HubParquet",
    "InputError",
    "Locator",
    "LocatorData",
    "Meta",
    "ModuleBackbone",
    "Outputs",
    "Part",
    "PatchDetector",
    "Records",
    "Result",
    "Scene",
    "Scores",
    "Skip",
    "Split",
    "Trainer",
    "Training",
    "TrainingBatch",
    "Verdict",
    "augment",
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
    "load",
    "load_run",
    "precise",
    "run",
    "scoring",
    "subprocess",
    "unpack",
    "update",
]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'oodbench' has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)
