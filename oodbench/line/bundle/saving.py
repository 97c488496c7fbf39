"""A `Fitted` in a bundle's folder: written with its backbones, and rebuilt with no cache and no network."""

from collections.abc import Sequence
from pathlib import Path

from safetensors.torch import load_file

from oodbench.contract.backbone import Backbone
from oodbench.contract.component import hub_copies
from oodbench.data.folds.splits import Problem
from oodbench.engine import state
from oodbench.engine.accelerator import Accelerator
from oodbench.engine.backbones.extractor import FeatureExtractor
from oodbench.engine.backbones.network import Network
from oodbench.engine.fitted import Fitted
from oodbench.engine.seeding import seeded
from oodbench.errors import InputError
from oodbench.line.bundle.components import build_component, describe_component
from oodbench.line.bundle.record import FittedRecord
from oodbench.protocol.paths import DATA
from oodbench.protocol.validation import build
from oodbench.registry import Registry

DETECTOR_FILE = "detector.safetensors"


def save_fitted(fitted: Fitted, backbones: Sequence[Backbone], registry: Registry, folder: Path) -> FittedRecord:
    """`backbones` are those that the fit's feeds were built from."""
    try:
        fitted.save(folder / DETECTOR_FILE)
    except state.Unstorable as error:
        raise InputError(f"it cannot be stored without a pickle: {error}.") from error
    described = []
    for number, (backbone, extractor) in enumerate(zip(backbones, fitted.batch_builder.extractors, strict=True)):
        own = None
        if backbone.trains() or backbone.weights or not backbone.hub_files():
            own = f"backbone-{number}.safetensors"
            state.write_tensors(folder / own, extractor.network.module.state_dict(), {})
        weights = {"weights": f"{DATA}/{own}" if backbone.weights else None, "checkpoint_key": None, "trained_by": None}
        described.append(
            describe_component("backbones", backbone, registry, folder, weights)
            | {"state": own, "name": extractor.name}
        )
    detector = describe_component("detectors", fitted.detector, registry, folder)
    fields = {
        "detector": detector,
        "backbones": described,
        "problem": vars(fitted.problem),
        "seed": fitted.batch_builder.seed,
    }
    return FittedRecord.model_validate(fields)


def load_fitted(record: FittedRecord, registry: Registry, folder: Path, accelerator: Accelerator) -> Fitted:
    problem = build(Problem, record.problem, "problem", folder)
    detector, extractors = build_component("detectors", record.detector, registry, folder), []
    with hub_copies(folder / "hub"):
        for entry in record.backbones:
            with seeded(record.seed):
                backbone = build_component("backbones", entry, registry, folder)
                network = Network(backbone, problem.shape, len(problem.classes))
            if entry.state:
                network.module.load_state_dict(load_file(folder / entry.state))
            extractors.append(FeatureExtractor(entry.name or entry.use, network, problem.shape, accelerator, None))
        fitted = Fitted.set_up(detector, extractors, problem, record.seed, accelerator).load(folder / DETECTOR_FILE)
    if fitted is None:
        raise InputError(f"its {DETECTOR_FILE} cannot be read.")
    return fitted
