"""A backbone that is ready to run, and serves its features, logits and maps to every detector that reads them."""

import functools
import itertools
import math
import os
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import torch
from torch import Tensor

from oodbench.contract.batch import Outputs
from oodbench.data.samples import Samples
from oodbench.engine.accelerator import Accelerator, laid_out
from oodbench.engine.backbones.feature_cache import SHARD_SAMPLES, FeatureCache
from oodbench.engine.backbones.map_store import KeptMaps, MapStore
from oodbench.engine.backbones.network import Network
from oodbench.errors import InputError, describe

MAP_BYTES = 16_000_000_000  # of feature maps that one backbone keeps on disk while it runs
FEATURES = "the features"  # stored beside the maps, under names that no layer has
LOGITS = "the logits"


def to_inputs(samples: Samples, shape: tuple[int, ...], accelerator: Accelerator) -> Tensor:
    """Reads the samples, and returns them on the device as their kind batches them. `shape` is that of one input."""
    return samples.kind.batch(accelerator.tensor(samples.read()), shape)


class FeatureExtractor:
    """A frozen network with two stores, which spare it a second pass over a sample.

    Features and logits go to `cache`, which outlives the run. Maps are far larger, so only those that were registered
    with `share_passes` are kept, and only while this process lives unless OODBENCH_KEEP_MAPS is 1.

    A row's time should not depend on which rows ran before it. So `pass_seconds` counts the time spent on filling the
    stores, and `spared_seconds` the time that reading from them has saved.
    """

    def __init__(
        self, name: str, network: Network, shape: tuple[int, ...], accelerator: Accelerator, cache: FeatureCache | None
    ) -> None:
        self.name = name
        self.network = network.eval().requires_grad_(False)
        self.shape = shape  # of one input, before the network resizes it
        self.accelerator = accelerator
        self.cache = cache
        self.pixels = math.prod(network.shape[1:])
        self.pass_seconds = 0.0
        self.spared_seconds = 0.0  # negative while one reader has paid for the others
        self._map_store: MapStore | KeptMaps = MapStore(MAP_BYTES)
        self._shared_layers: list[str] = []  # with FEATURES and LOGITS, if those are shared too
        accelerator.place(network)
        network.find_head()
        blank = self._outputs_of_blank_inputs()
        self.feature_count = blank.features.shape[1]
        self.logit_count = blank.logits.shape[1]

    def _outputs_of_blank_inputs(self) -> Outputs:
        """Runs the network once, so that one which does not suit the inputs is refused before any work."""
        try:
            with torch.no_grad():
                outputs = self.network.outputs(torch.zeros(2, *self.shape, device=self.accelerator.device))
        except (RuntimeError, AssertionError, ValueError) as error:
            raise InputError(f"it cannot take inputs of shape {self.network.shape}: {describe(error)}") from error
        if outputs.features.ndim != 2 or outputs.logits.ndim != 2:
            shape = tuple(outputs.features.shape[1:])
            raise InputError(f"it should give one vector for each sample, not shape {shape}.")
        return outputs

    @functools.cached_property
    def _fused_network(self) -> Network:
        network = self.network.fused()
        self.accelerator.place(network)
        return network

    def compute_outputs(self, inputs: Tensor, layers: Sequence[str] = ()) -> Outputs:
        """Runs the whole network, and returns its features and logits with the maps of these layers."""
        network = self.network if layers else self._fused_network  # fusing changes what some inner layers give
        with self.accelerator.autocast(), torch.no_grad():
            return network.outputs(laid_out(inputs), layers)

    def compute_maps(self, inputs: Tensor, layers: Sequence[str]) -> dict[str, Tensor]:
        """Runs the network as far as the last of these layers, and returns their maps."""
        with self.accelerator.autocast(), torch.no_grad():
            return self.network.maps(laid_out(inputs), layers)

    def share_passes(self, layers: Sequence[str], outputs: bool) -> None:
        """Registers layers to store, and perhaps the outputs, so that one forward pass serves every detector."""
        if self.cache and os.environ.get("OODBENCH_KEEP_MAPS") == "1":
            self._map_store = KeptMaps(self.cache.folder / "maps")
        blank = torch.zeros(1, *self.shape, device=self.accelerator.device)
        for layer in layers:
            if layer not in self._shared_layers:
                with suppress(Exception), torch.no_grad():  # a wrong layer fails only the row that asks for it
                    self.network.maps(blank, [layer])
                    self._shared_layers.append(layer)
        if outputs and FEATURES not in self._shared_layers:
            self._shared_layers += [FEATURES, LOGITS]

    @property
    def shares_passes(self) -> bool:
        return bool(self._shared_layers)

    def shared_maps(self, inputs: Tensor, hashes: np.ndarray, layers: Sequence[str]) -> dict[str, Tensor]:
        """Returns the maps of these layers, from the store if a pass has left them there. `hashes` name the inputs."""
        start = self.accelerator.now()
        maps = self._read_or_compute(inputs, hashes, layers)
        self.pass_seconds += self.accelerator.now() - start
        return maps

    def _read_or_compute(self, inputs: Tensor, hashes: np.ndarray, layers: Sequence[str]) -> dict[str, Tensor]:
        """Samples pass one at a time, so that a map is the same to the last bit whichever others were stored."""
        start = self.accelerator.now()
        seconds_unshared = 0.0
        maps: dict[str, list[Tensor]] = {layer: [] for layer in layers}
        for index, sample in enumerate(hashes.tolist()):
            stored = {layer: self._map_store.read((sample, layer)) for layer in layers}
            timed = {layer: found for layer, found in stored.items() if found}
            if len(timed) < len(stored):
                timed = self._timed_pass(
                    inputs[index : index + 1], list(dict.fromkeys([*layers, *self._shared_layers]))
                )
                for layer, (tensor, seconds) in timed.items():
                    self._map_store.add((sample, layer), tensor, seconds)
            seconds_unshared += max(timed[layer][1] for layer in layers)
            for layer, tensors in maps.items():
                tensors.append(timed[layer][0].to(inputs.device))
        joined = {layer: torch.cat(tensors) for layer, tensors in maps.items()}
        self.spared_seconds += seconds_unshared - (self.accelerator.now() - start)
        return joined

    def _timed_pass(self, inputs: Tensor, names: Sequence[str]) -> dict[str, tuple[Tensor, float]]:
        """Returns each layer's maps, with the seconds that the pass took to get that far."""
        layers = [name for name in names if name not in (FEATURES, LOGITS)]
        reached_at: dict[str, float] = {}

        def note_time(layer: str) -> None:
            reached_at[layer] = self.accelerator.now()

        start = self.accelerator.now()
        with self.accelerator.autocast(), torch.no_grad():
            if FEATURES in names:
                outputs = self.network.outputs(laid_out(inputs), layers, note_time)
                tensors = {**outputs.maps, FEATURES: outputs.features, LOGITS: outputs.logits}
            else:
                tensors = self.network.maps(laid_out(inputs), layers, note_time)
        end = self.accelerator.now()
        return {name: (tensors[name], reached_at.get(name, end) - start) for name in names}

    def cached_column(self, samples: Samples, column: str) -> np.ndarray:
        """Returns the "features", "logits" or "seconds" of samples that `fill_cache` has seen."""
        assert self.cache is not None
        if not len(samples):
            return np.empty((0, self.feature_count if column == "features" else self.logit_count), np.float32)
        return self.cache.read(samples.hashes, column)

    def fill_cache(self, samples: Samples, title: str) -> None:
        """Computes and stores the features and logits of those samples that the cache lacks."""
        assert self.cache is not None
        if len(self.cache.missing(samples.hashes)):
            with self.cache.claim(samples.hashes) as missing:
                self._write_shards(samples[missing], self.cache, title)

    def _write_shards(self, samples: Samples, cache: FeatureCache, title: str) -> None:
        def compute(span: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            batch = samples.next_batch(span)
            outputs = self._outputs_for_cache(batch)
            return batch.hashes, outputs.features.cpu().numpy(), outputs.logits.cpu().numpy()

        batch_size = self.accelerator.size_for(self.pixels)
        batches_in_a_shard = max(1, SHARD_SAMPLES // batch_size)
        batches = self.accelerator.batches(len(samples), batch_size, compute, f"{self.name} on {title}")
        start = self.accelerator.now()
        spared_before = self.spared_seconds
        while shard := list(itertools.islice(batches, batches_in_a_shard)):
            hashes, features, logits = (np.concatenate(column) for column in zip(*shard, strict=True))
            seconds = self.accelerator.now() - start
            cache.add(hashes, features, logits, seconds + self.spared_seconds - spared_before)
            self.spared_seconds = spared_before  # the cache now accounts for it
            self.pass_seconds += seconds
            start += seconds

    def _outputs_for_cache(self, samples: Samples) -> Outputs:
        inputs = to_inputs(samples, self.shape, self.accelerator)
        if FEATURES not in self._shared_layers:
            return self.compute_outputs(inputs)
        tensors = self._read_or_compute(inputs, samples.hashes, [FEATURES, LOGITS])
        return Outputs(tensors[FEATURES], tensors[LOGITS])
