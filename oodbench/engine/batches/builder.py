"""Turns samples into the batches that one detector needs."""

import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any

from oodbench.contract.batch import Batch, Memo
from oodbench.contract.randomness import mix
from oodbench.data.images.tiles import Tiling, is_tiled
from oodbench.data.samples import Samples
from oodbench.engine.accelerator import Accelerator
from oodbench.engine.backbones.extractor import FeatureExtractor
from oodbench.engine.batches.needs import NEEDS, needs_outputs
from oodbench.engine.batches.values import BatchValues


@dataclass(frozen=True)
class BatchBuilder:
    """Knows what one detector and its members read, and where each of those values is cheapest to get."""

    accelerator: Accelerator
    shape: tuple[int, ...]  # of one input
    needs: Set[str]
    seed: int
    extractors: Sequence[FeatureExtractor] = ()  # those of its members too
    layers: Sequence[str] = ()  # of the first backbone, whose maps it reads
    members: Sequence["BatchBuilder"] = ()
    predicts: bool = False  # scoring also keeps the first backbone's logits

    def batch(self, samples: Samples, labelled: bool = False, memo: Memo | None = None, fitting: bool = False) -> Batch:
        """Returns the samples as one batch. `memo` serves `Batch.shared`."""
        values = BatchValues(self, samples)
        content = self.content(values)
        if labelled:
            content["labels"] = self.accelerator.tensor(samples.labels)
        if fitting:
            content |= {"groups": values.groups, "defects": values.defects}
        random_keys = mix(self.accelerator.tensor(samples.hashes), self.seed)
        return Batch(random_keys, content, memo)

    def content(self, values: BatchValues) -> dict[str, Any]:
        """Returns what a batch holds, by name. That of each member's batch is under "members"."""
        content: dict[str, Any] = {"members": [member.content(values) for member in self.members]}
        for name, need in NEEDS.items():
            if name in self.needs and need.values:
                content.update(need.values(values, self))
        return content

    def layers_of(self, extractor: FeatureExtractor) -> list[str]:
        """Returns the layers of this backbone whose maps the detector or any member reads."""
        layers: list[str] = []
        for reader in self._map_readers(extractor):
            layers += reader.layers
        return list(dict.fromkeys(layers))

    def takes_maps_with_outputs(self, extractor: FeatureExtractor) -> bool:
        """Returns whether one whole pass through this backbone gives a batch its maps and its outputs."""
        map_readers = self._map_readers(extractor)
        if not map_readers or not self._reads_outputs_of(extractor):
            return False
        one_reads_both = any(needs_outputs(reader.needs) for reader in map_readers)
        return one_reads_both or not extractor.shares_passes

    def shared_layers_of(self, extractor: FeatureExtractor) -> list[str]:
        """Returns the layers of this backbone whose maps are read from its store."""
        is_stored = extractor.shares_passes and not self.takes_maps_with_outputs(extractor)
        return self.layers_of(extractor) if is_stored else []

    @property
    def cached(self) -> Sequence[FeatureExtractor]:
        """The backbones whose features and logits are read from the cache."""
        stored = [one for one in self.extractors if one.cache is not None and self._reads_outputs_of(one)]
        return [one for one in stored if not self.takes_maps_with_outputs(one)]

    @property
    def reads_pixels(self) -> bool:
        """Whether a batch takes the decoded samples, and not only what the cache has of them."""
        for reader in self._with_descendants():
            if any(NEEDS[need].pixels for need in reader.needs):
                return True
        return len(self.cached) < len(self.extractors)

    @property
    def batch_size(self) -> int:
        if not self.reads_pixels:
            return self.accelerator.size_for(None)
        pixel_counts = [math.prod(self.shape[1:]), *(extractor.pixels for extractor in self.extractors)]
        return self.accelerator.size_for(max(pixel_counts))

    def tiling(self, samples: Samples) -> Tiling | None:
        """Returns how these samples are cut, if they are images larger than the detector's input."""
        if is_tiled(samples, self.shape):
            return Tiling(samples.shape[1:], self.shape[1:])
        return None

    def tiles(self, samples: Samples) -> Samples:
        """Returns the samples as the detector sees them: whole, or in tiles."""
        tiling = self.tiling(samples)
        return tiling.cut(samples) if tiling else samples

    def without_cache(self) -> "BatchBuilder":
        """Returns a builder that runs the backbones on every batch, and stores nothing."""
        return self._with_extractors({extractor: extractor.without_stores() for extractor in self.extractors})

    def _with_extractors(self, replacements: Mapping[FeatureExtractor, FeatureExtractor]) -> "BatchBuilder":
        extractors = [replacements[extractor] for extractor in self.extractors]
        members = [member._with_extractors(replacements) for member in self.members]
        return dataclasses.replace(self, extractors=extractors, members=members)

    def _with_descendants(self) -> Iterator["BatchBuilder"]:
        yield self
        for member in self.members:
            yield from member._with_descendants()

    def _map_readers(self, extractor: FeatureExtractor) -> list["BatchBuilder"]:
        return [one for one in self._with_descendants() if "maps" in one.needs and one.extractors[0] is extractor]

    def _reads_outputs_of(self, extractor: FeatureExtractor) -> bool:
        return any(needs_outputs(one.needs) and extractor in one.extractors for one in self._with_descendants())
