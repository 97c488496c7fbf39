"""A ready backbone, serving its outputs to every detector."""

import functools
import itertools
import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from oodbench.contract.batch import Outputs
from oodbench.data.samples import Samples
from oodbench.engine.accelerator import Accelerator, laid_out
from oodbench.engine.backbones.feature_cache import SHARD_SAMPLES, FeatureCache
from oodbench.engine.backbones.map_store import MapStore
from oodbench.engine.backbones.network import Network
from oodbench.errors import InputError, describe

MAP_BYTES = 16_000_000_000  # of feature maps that one backbone keeps on disk while it runs
FEATURES, LOGITS = "the features", "the logits"  # stored beside the maps, under names that no layer has


def to_inputs(samples: Samples, shape: tuple[int, ...], accelerator: Accelerator) -> Tensor:
    """Reads the samples, and returns them on the device as their kind batches them. `shape` is that of one input."""
    return samples.kind.batch(accelerator.tensor(samples.read()), shape)


def is_uint8(inputs: Tensor | np.ndarray) -> bool:
    return inputs.dtype is torch.uint8 if isinstance(inputs, Tensor) else inputs.dtype == np.uint8


def as_arrays(inputs: Any) -> np.ndarray:
    """Returns a user's batch as a float32 array of its own. Images of uint8 become pixels in [0, 1]."""
    if not isinstance(inputs, Tensor | np.ndarray):
        raise InputError(f"a batch of inputs must be a tensor, not a {type(inputs).__name__}.")
    tensor = torch.as_tensor(inputs).detach().cpu()
    if tensor.dtype == torch.uint8 and tensor.ndim == 4:
        tensor = tensor / 255
    if not tensor.is_floating_point() or tensor.ndim < 2:
        raise InputError(f"a batch is floats with a sample in each row, not {tensor.dtype} of {tuple(tensor.shape)}.")
    return tensor.to(torch.float32, copy=True, memory_format=torch.contiguous_format).numpy()


class FeatureExtractor:
    def __init__(
        self, name: str, network: Network, shape: tuple[int, ...], accelerator: Accelerator, cache: FeatureCache | None
    ) -> None:
        self.name, self.shape, self.accelerator, self.cache = name, shape, accelerator, cache
        self.network = network.eval().requires_grad_(False)
        self.pixels = math.prod(network.shape[1:])
        self.pass_seconds = 0.0  # spent on filling the cache
        self.spared_seconds = 0.0  # that sharing has saved its readers; negative if one has paid for the others
        self._store = MapStore(MAP_BYTES)
        self._shared: list[str] = []  # what a pass over a sample computes for all its readers
        accelerator.place(network)
        network.find_head()
        try:
            with torch.no_grad():
                probe = network.outputs(torch.zeros(2, *shape, device=accelerator.device))
        except (RuntimeError, AssertionError, ValueError) as error:
            raise InputError(f"it cannot take inputs of shape {network.shape}: {describe(error)}") from error
        if probe.features.ndim != 2 or probe.logits.ndim != 2:
            raise InputError(f"it should give one vector for each sample, not shape {tuple(probe.features.shape[1:])}.")
        self.feature_count, self.logit_count = probe.features.shape[1], probe.logits.shape[1]

    @functools.cached_property
    def _fast(self) -> Network:
        network = self.network.fused()
        self.accelerator.place(network)
        return network

    def live(self, inputs: Tensor, layers: Sequence[str] = ()) -> Outputs:
        """Runs the network. Fusing would change what some inner layers give, so maps come from the original."""
        with self.accelerator.autocast(), torch.no_grad():
            return (self.network if layers else self._fast).outputs(laid_out(inputs), layers)

    def share(self, layers: Sequence[str], outputs: bool) -> None:
        """From now on a sample passes once, as far as its readers need: these layers, and perhaps the outputs."""
        blank = torch.zeros(1, *self.shape, device=self.accelerator.device)
        for layer in layers:
            if layer not in self._shared:
                with suppress(Exception), torch.no_grad():  # a wrong layer fails only the row that asks for it
                    self.network.maps(blank, [layer])
                    self._shared.append(layer)
        if outputs and FEATURES not in self._shared:
            self._shared += [FEATURES, LOGITS]

    @property
    def shares(self) -> bool:
        return bool(self._shared)

    def maps(self, inputs: Tensor, layers: Sequence[str]) -> dict[str, Tensor]:
        with self.accelerator.autocast(), torch.no_grad():
            return self.network.maps(laid_out(inputs), layers)

    def remembered_maps(self, inputs: Tensor, hashes: np.ndarray, layers: Sequence[str]) -> dict[str, Tensor]:
        """Keeps maps while there is room, since epochs, folds and detectors come back to the same samples."""
        start = self.accelerator.now()
        maps = self._once(inputs, hashes, layers)
        self.pass_seconds += self.accelerator.now() - start
        return maps

    def _once(self, inputs: Tensor, hashes: np.ndarray, names: Sequence[str]) -> dict[str, Tensor]:
        """Samples pass one at a time, so that a map is the same to the last bit whichever others were stored."""
        start, alone, samples = self.accelerator.now(), 0.0, []
        for row, key in enumerate(hashes.tolist()):
            if all((key, name) in self._store for name in names):
                found = {name: self._store.read((key, name)) for name in names}
            else:
                found = self._pass(inputs[row : row + 1], list(dict.fromkeys([*names, *self._shared])))
                for name, (maps, seconds) in found.items():
                    self._store.add((key, name), maps, seconds)
            alone += max(found[name][1] for name in names)
            samples.append({name: found[name][0].to(inputs.device) for name in names})
        joined = {name: torch.cat([sample[name] for sample in samples]) for name in names}
        self.spared_seconds += alone - (self.accelerator.now() - start)
        return joined

    def _pass(self, inputs: Tensor, names: Sequence[str]) -> dict[str, tuple[Tensor, float]]:
        """Returns each layer's maps, with the seconds that it took to get that far."""
        layers = [name for name in names if name not in (FEATURES, LOGITS)]
        start, reached = self.accelerator.now(), {}

        def note(layer: str) -> None:
            reached[layer] = self.accelerator.now()

        with self.accelerator.autocast(), torch.no_grad():
            if FEATURES in names:
                outputs = self.network.outputs(laid_out(inputs), layers, note)
                found = {**outputs.maps, FEATURES: outputs.features, LOGITS: outputs.logits}
            else:
                found = self.network.maps(laid_out(inputs), layers, note)
        end = self.accelerator.now()
        return {name: (found[name], reached.get(name, end) - start) for name in names}

    def stored(self, samples: Samples, column: str) -> np.ndarray:
        """Returns the "features", "logits" or "seconds" of samples that `fill` has seen."""
        assert self.cache is not None
        if not len(samples):
            return np.empty((0, self.feature_count if column == "features" else self.logit_count), np.float32)
        return self.cache.read(samples.hashes, column)

    def fill(self, samples: Samples, title: str) -> None:
        """Compute and store the outputs of those samples that the cache lacks."""
        assert self.cache is not None
        if len(self.cache.missing(samples.hashes)):
            with self.cache.claim(samples.hashes) as missing:
                self._compute(samples[missing], self.cache, title)

    def _compute(self, todo: Samples, cache: FeatureCache, title: str) -> None:
        def step(part: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            inputs = to_inputs(todo.next_batch(part), self.shape, self.accelerator)
            if FEATURES in self._shared:
                found = self._once(inputs, todo.hashes[part], [FEATURES, LOGITS])
                outputs = Outputs(found[FEATURES], found[LOGITS])
            else:
                outputs = self.live(inputs)
            return todo.hashes[part], outputs.features.cpu().numpy(), outputs.logits.cpu().numpy()

        size = self.accelerator.size_for(self.pixels)
        batches = self.accelerator.batches(len(todo), size, step, f"{self.name} on {title}")
        start, spared = self.accelerator.now(), self.spared_seconds
        while shard := list(itertools.islice(batches, max(1, SHARD_SAMPLES // size))):
            hashes, features, logits = (np.concatenate(column) for column in zip(*shard, strict=True))
            seconds = self.accelerator.now() - start
            cache.add(hashes, features, logits, seconds + self.spared_seconds - spared)
            self.spared_seconds = spared  # the cache now accounts for it
            self.pass_seconds += seconds
            start += seconds
