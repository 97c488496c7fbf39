"""The tensors of one batch, which a detector and its members share."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from oodbench.contract.batch import Defects, Meta, Outputs
from oodbench.data.images.framing import IGNORED
from oodbench.data.samples import Details, KnownDefects, Samples
from oodbench.engine.backbones.extractor import FeatureExtractor
from oodbench.engine.backbones.passes import to_inputs

if TYPE_CHECKING:
    from oodbench.engine.batches.builder import BatchBuilder


class BatchValues:
    """Computes each tensor once, when it is first read. So the samples pass once through each backbone."""

    def __init__(self, builder: BatchBuilder, samples: Samples) -> None:
        self._builder = builder
        self._samples = samples
        self._outputs: dict[FeatureExtractor, Outputs] = {}
        self._maps: dict[FeatureExtractor, Mapping[str, Tensor]] = {}

    @functools.cached_property
    def inputs(self) -> Tensor:
        return to_inputs(self._samples, self._builder.shape, self._builder.accelerator)

    @functools.cached_property
    def scenes(self) -> Tensor:
        details = self._samples.details
        scenes = details.scenes if details and details.scenes else self._samples
        return to_inputs(scenes, self._builder.shape, self._builder.accelerator)

    @functools.cached_property
    def meta(self) -> Meta:
        details = self._samples.details or Details.blank(len(self._samples))
        on_device = self._builder.accelerator.tensor
        return Meta(on_device(details.feature), on_device(details.template), on_device(details.box.astype(np.float32)))

    def groups(self) -> Tensor:
        """Returns the part of each sample."""
        return self._builder.accelerator.tensor(self._samples.groups.copy())

    def defects(self) -> Defects:
        """Returns what is known of the samples' defects, which may be nothing."""
        samples = self._samples
        known = samples.defects or KnownDefects.blank(len(samples))
        if known.masks is None:
            masks = np.zeros((len(samples), *self._builder.shape[1:]), bool)
        else:
            masks = known.masks.read()[:, 0] > IGNORED
        image_keys = samples.hashes if known.tile_of is None else known.tile_of
        return Defects(known.kinds.tolist(), self._builder.accelerator.tensor(masks), image_keys.tolist())

    def outputs(self, extractors: Sequence[FeatureExtractor]) -> list[Outputs]:
        """Returns the features and logits of each of these backbones."""
        for extractor in extractors:
            if extractor not in self._outputs:
                self._outputs[extractor] = self._read_or_compute_outputs(extractor)
        return [self._outputs[extractor] for extractor in extractors]

    def features(self, extractors: Sequence[FeatureExtractor]) -> Tensor:
        """Returns the features of these backbones side by side."""
        return torch.cat([outputs.features for outputs in self.outputs(extractors)], dim=1)

    def maps(self, extractor: FeatureExtractor) -> Mapping[str, Tensor]:
        """Returns the maps of all the layers of this backbone that the detector or a member reads."""
        if extractor not in self._maps:
            self._maps[extractor] = self._compute_maps(extractor)
        return self._maps[extractor]

    def _read_or_compute_outputs(self, extractor: FeatureExtractor) -> Outputs:
        if extractor not in self._builder.cached:
            return extractor.compute_outputs(self.inputs, self._builder.layers_of(extractor))
        on_device = self._builder.accelerator.tensor
        features = extractor.cached_column(self._samples, "features")
        logits = extractor.cached_column(self._samples, "logits")
        return Outputs(on_device(features), on_device(logits))

    def _compute_maps(self, extractor: FeatureExtractor) -> Mapping[str, Tensor]:
        layers = self._builder.layers_of(extractor)
        if not layers:
            return {}
        if self._builder.takes_maps_with_outputs(extractor):
            return self.outputs([extractor])[0].maps
        if extractor.shares_passes:
            return extractor.shared_maps(self._samples, layers)
        return extractor.compute_maps(self.inputs, layers)
