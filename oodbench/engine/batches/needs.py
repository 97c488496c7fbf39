"""What a detector may declare in `needs`, and what each need takes. To add a need, add it to `NEEDS`."""

from __future__ import annotations

import copy
from collections.abc import Callable, Set
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from torch import nn

from oodbench.contract.detector import ACCESS, Detector
from oodbench.engine.backbones.extractor import FeatureExtractor
from oodbench.errors import suggest

if TYPE_CHECKING:
    from oodbench.engine.batches.builder import BatchBuilder
    from oodbench.engine.batches.values import BatchValues


@dataclass(frozen=True)
class Need:
    """What one need adds to each batch and to the detector's context, and what it takes to make that."""

    values: Callable[[BatchValues, BatchBuilder], dict[str, Any]] | None = None  # for the batch, by name
    module: Callable[[FeatureExtractor], nn.Module] | None = None  # for the context, from the first backbone
    pixels: bool = False  # it reads the decoded samples
    backbone: bool = False
    classifier: bool = False  # the backbone must have a head
    cached: bool = False  # it reads a backbone's features or logits, which are kept on disk
    kind: str | None = None  # the only `input.kind` that has it


def _inputs(values: BatchValues, reader: BatchBuilder) -> dict[str, Any]:
    return {"inputs": values.inputs}


def _scenes(values: BatchValues, reader: BatchBuilder) -> dict[str, Any]:
    return {"scenes": values.scenes}


def _meta(values: BatchValues, reader: BatchBuilder) -> dict[str, Any]:
    return {"meta": values.meta}


def _outputs(values: BatchValues, reader: BatchBuilder) -> dict[str, Any]:
    return {"outputs": values.outputs(reader.extractors), "features": values.features(reader.extractors)}


def _maps(values: BatchValues, reader: BatchBuilder) -> dict[str, Any]:
    """The backbone stops at the last layer that is asked for, unless the detector goes on to read its outputs."""
    first = reader.extractors[0]
    maps = values.maps(first)
    return {
        "maps": {layer: maps[layer] for layer in reader.layers},
        "sides": first.network.shape[1:],
        "outputs": lambda: values.outputs(reader.extractors),
        "features": lambda: values.features(reader.extractors),
    }


def _frozen_model(extractor: FeatureExtractor) -> nn.Module:
    return copy.deepcopy(extractor.network)


def _frozen_head(extractor: FeatureExtractor) -> nn.Module:
    return copy.deepcopy(extractor.network.head)


def _trainable_model(extractor: FeatureExtractor) -> nn.Module:
    return copy.deepcopy(extractor.network).requires_grad_(True)


NEEDS = {
    "images": Need(_inputs, pixels=True, kind="image"),
    "sequences": Need(_inputs, pixels=True, kind="sequence"),
    "inputs": Need(_inputs, pixels=True),
    "scenes": Need(_scenes, pixels=True),
    "meta": Need(_meta),
    "maps": Need(_maps, pixels=True, backbone=True),
    "features": Need(_outputs, backbone=True, cached=True),
    "logits": Need(_outputs, backbone=True, classifier=True, cached=True),
    "model": Need(_inputs, module=_frozen_model, pixels=True, backbone=True, classifier=True),
    "head": Need(module=_frozen_head, backbone=True, classifier=True),
    "encoder": Need(module=_trainable_model, backbone=True),
}


def needs_backbone(needs: Set[str]) -> bool:
    """Returns whether any of these needs is met by a backbone."""
    return any(NEEDS[need].backbone for need in needs)


def needs_outputs(needs: Set[str]) -> bool:
    """Returns whether any of these needs is met by a backbone's features or logits."""
    return any(NEEDS[need].cached for need in needs)


def declaration_problem(cls: type[Detector]) -> str:
    """Returns what is wrong with the class's `needs` and `uses`, or nothing."""
    for attribute, known in (("needs", set(NEEDS)), ("uses", set(ACCESS))):
        declared = getattr(cls, attribute)
        unknown = {declared} if isinstance(declared, str) else set(declared) - known
        if unknown:
            name = min(unknown)
            return f"`{attribute}` must be a set of known names, and has '{name}'. {suggest(name, known)}"
    return ""
