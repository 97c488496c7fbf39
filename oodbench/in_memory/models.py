"""The backbones of `oodbench.fit`: the user's model, or else those that the detector was made for."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import nn

from oodbench.contract.backbone import Backbone
from oodbench.contract.detector import Detector
from oodbench.contract.members import all_needs
from oodbench.draft import sizing
from oodbench.draft.originals import Originals
from oodbench.engine.backbones.modules import ModuleBackbone
from oodbench.engine.backbones.tokens import TokenBackbone, token_width
from oodbench.engine.batches.needs import needs_backbone
from oodbench.errors import InputError
from oodbench.in_memory.class_names import names_in_model
from oodbench.in_memory.holdout import protocol_like
from oodbench.in_memory.user_data import Reader
from oodbench.in_memory.user_fit import MODEL
from oodbench.protocol.schema import DetectorEntry, Input
from oodbench.protocol.validation import build
from oodbench.registry import Registry
from oodbench.runs.experiment.backbone_choice import choose_backbones
from oodbench.runs.experiment.components import build_backbones
from oodbench.runs.experiment.loading import data_folder
from oodbench.runs.experiment.rows import Candidate, Row


def row_and_backbones(
    name: str, detector: Detector, model: Any, seed: int, registry: Registry
) -> tuple[Row, dict[str, Backbone]]:
    """Returns the detector as a run's row would hold it, and the backbones that it reads."""
    row = Row(name, DetectorEntry(use=name), [seed], candidates=[Candidate({}, detector)])
    if not needs_backbone(all_needs(detector)):
        return row, {}
    backbone = _as_backbone(model, registry)
    if backbone:
        return dataclasses.replace(row, backbones=[MODEL]), {MODEL: backbone}
    refusal = InputError(f"the second argument must be a model for this detector, not a {type(model).__name__}.")
    if model is not None:
        raise refusal
    try:
        protocol, [row] = choose_backbones(protocol_like(has_own_holdout=False), [row], (), registry)
    except InputError as error:
        raise refusal from error
    built = build_backbones(protocol, registry, data_folder())
    return row, {name: built[name] for name in row.backbones}


def _as_backbone(model: Any, registry: Registry) -> Backbone | None:
    if isinstance(model, nn.Module):
        return ModuleBackbone(module=model)
    if isinstance(model, Mapping) and "use" in model:
        params = {key: value for key, value in model.items() if key != "use"}
        return build(registry.load("backbones", model["use"]), params, MODEL, data_folder())
    return model if isinstance(model, Backbone) else None


def taking_tokens(backbone: Backbone) -> Backbone:
    """Returns the user's module as a backbone that is given token batches."""
    return TokenBackbone(**{field.name: getattr(backbone, field.name) for field in dataclasses.fields(backbone)})


def reader_for(backbones: Mapping[str, Backbone], spec: Input | None, tokenizer: Any) -> Reader:
    """Returns a reader that gives these backbones what they take."""
    model = backbones.get(MODEL)
    if model is None:
        return Reader(spec, _for_inspection if backbones else None)
    if model.takes not in ("any", "image"):
        return Reader(spec or Input(kind=model.takes))
    if not isinstance(model, ModuleBackbone):
        return Reader(spec)
    layers = list(model.module.modules())
    channels = next((layer.in_channels for layer in layers if isinstance(layer, nn.Conv2d)), 3)
    embeds = any(isinstance(layer, nn.Embedding | nn.EmbeddingBag) for layer in layers)
    return Reader(
        spec,
        _in_grey if channels == 1 else None,
        classes=() if model.logit_order else names_in_model(model.module),
        token_width=token_width(model.module) if embeds else None,
        tokenizer=tokenizer,
    )


def _in_grey(height: int, width: int) -> Input:
    return Input(size=(height, width), channels=1)


def _for_inspection(height: int, width: int) -> Input:
    """Returns the largest input without tiles that `init` would draft for such images."""
    sizes, _ = sizing.for_whole_images(Originals(height, width, largest=Path(), odd_one=""), multiple=1)
    return next(size for size in sizes if not size.tile)


def device_of(model: Any) -> str | None:
    """Returns where a user's module has its parameters."""
    module = model.module if isinstance(model, ModuleBackbone) else model
    if not isinstance(module, nn.Module):
        return None
    return next((str(parameter.device) for parameter in module.parameters()), None)
