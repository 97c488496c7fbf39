"""A `Fitted` in a bundle's folder: written with its backbones, and rebuilt with no cache and no network."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from safetensors.torch import load_file
from torch import nn

from oodbench.contract.backbone import Backbone
from oodbench.contract.hub import hub_copies
from oodbench.contract.parameters import plain_values
from oodbench.engine import state
from oodbench.engine.accelerator import Accelerator
from oodbench.engine.backbones.extractor import FeatureExtractor
from oodbench.engine.backbones.modules import ModuleBackbone
from oodbench.engine.backbones.network import Network
from oodbench.engine.backbones.tokens import TokenBackbone
from oodbench.engine.fitted import Fitted
from oodbench.engine.seeding import seeded
from oodbench.errors import InputError
from oodbench.line.bundle.components import HUB_FOLDER, build_component, require_plugin, save_component
from oodbench.line.bundle.record import BackboneRecord, BundleRecord, ComponentRecord, FittedRecord
from oodbench.protocol.paths import DATA
from oodbench.protocol.validation import build
from oodbench.registry import Registry

DETECTOR_FILE = "detector.safetensors"
_OWN_MODULES = {"python:module": ModuleBackbone, "python:token_module": TokenBackbone}  # by their records' `use`


def read_record(manifest: Mapping[str, Any], registry: Registry) -> BundleRecord:
    """Returns a manifest as a record whose `input` takes its kind of sample from the registry."""
    if "run" not in manifest:
        raise InputError("it is a saved fit, which `oodbench.Fitted.load` opens. Its `export` writes a bundle.")
    record = BundleRecord.model_validate(manifest)
    require_plugin("kinds", record.input.kind, record.kind_provider, registry)
    record.input = record.input.with_plugins(registry)
    return record


def save_fitted(fitted: Fitted, backbones: Sequence[Backbone], registry: Registry, folder: Path) -> FittedRecord:
    """Writes a fit into a bundle's folder. `backbones` are those that its feature extractors were built from."""
    try:
        fitted.save(folder / DETECTOR_FILE)
    except state.Unstorable as error:
        raise InputError(f"it cannot be stored without a pickle: {error}.") from error
    saved_backbones = []
    for number, (backbone, extractor) in enumerate(zip(backbones, fitted.batch_builder.extractors, strict=True)):
        saved_backbones.append(_save_backbone(backbone, extractor, number, registry, folder))
    return FittedRecord(
        detector=save_component("detectors", fitted.detector, registry, folder),
        backbones=saved_backbones,
        problem=fitted.problem,
        seed=fitted.batch_builder.seed,
    )


def load_fitted(record: FittedRecord, registry: Registry, folder: Path, accelerator: Accelerator) -> Fitted:
    """Rebuilds what `save_fitted` wrote."""
    detector = build_component("detectors", record.detector, registry, folder)
    with hub_copies(folder / HUB_FOLDER):
        extractors = []
        for backbone in record.backbones:
            network = _load_network(backbone, record, registry, folder)
            extractors.append(FeatureExtractor(backbone.name, network, record.problem.shape, accelerator, None))
        unfitted = Fitted.set_up(detector, extractors, record.problem, record.seed, accelerator)
        fitted = unfitted.load(folder / DETECTOR_FILE)
    if fitted is None:
        raise InputError(f"its {DETECTOR_FILE} cannot be read.")
    return fitted.predicting() if record.classifier else fitted


def _save_backbone(
    backbone: Backbone, extractor: FeatureExtractor, number: int, registry: Registry, folder: Path
) -> BackboneRecord:
    """Writes the weights that the network has now, unless they are a hub file's, which is copied as it is."""
    state_file = folder / f"backbone-{number}.safetensors"
    backbone = backbone.for_bundle(state_file)
    weights_file = None
    if backbone.trains() or backbone.weights or not backbone.hub_files():
        weights_file = state_file.name
        state.write_tensors(state_file, extractor.network.module.state_dict(), {})
    weights = f"{DATA}/{weights_file}" if backbone.weights else None
    instead = {"weights": weights, "checkpoint_key": None, "trained_by": None}
    component = _own_module(backbone) or save_component("backbones", backbone, registry, folder, instead)
    return BackboneRecord(**component.to_dict(), name=extractor.name, state=weights_file)


def _own_module(backbone: Backbone) -> ComponentRecord | None:
    """Returns the record of a user's own module, whose class stands in the place of a plugin. None for any other."""
    for use, cls in _OWN_MODULES.items():
        if isinstance(backbone, ModuleBackbone) and type(backbone) is cls:
            params = plain_values(dataclasses.replace(backbone, module=nn.Identity(), weights=None, url=None), str)
            del params["module"]
            return ComponentRecord(use=use, provider=type(backbone.module).__name__, params=params)
    return None


def _build_backbone(saved: BackboneRecord, registry: Registry, folder: Path) -> Backbone:
    if saved.use not in _OWN_MODULES:
        return build_component("backbones", saved, registry, folder)
    if not isinstance(registry.module, nn.Module):
        raise InputError(
            f"it has the weights of your own {saved.provider}, and no file holds code. In Python, pass such a module "
            "as `model`. An ONNX file needs none."
        )
    return build(_OWN_MODULES[saved.use], saved.params | {"module": registry.module}, saved.name, folder)


def _load_network(saved: BackboneRecord, fit: FittedRecord, registry: Registry, folder: Path) -> Network:
    with seeded(fit.seed):
        backbone = _build_backbone(saved, registry, folder)
        network = Network(backbone, fit.problem.shape, len(fit.problem.classes))
    if saved.state:
        try:
            network.module.load_state_dict(load_file(folder / saved.state))
        except RuntimeError as error:
            raise InputError(f"its weights do not fit this {type(network.module).__name__}: {error}") from error
    return network
