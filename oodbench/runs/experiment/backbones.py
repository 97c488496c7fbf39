"""Each backbone is loaded or trained once, and shared."""

import dataclasses
import glob
import shutil
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from oodbench import progress
from oodbench.cache import entries, keys
from oodbench.cache.digests import digest, file_digest
from oodbench.cache.identity import Identities, is_built_in
from oodbench.contract.backbone import SEED, Backbone
from oodbench.contract.component import Component
from oodbench.data.folds.splits import Fold
from oodbench.data.images.tiles import Tiling
from oodbench.data.samples import Samples, spread
from oodbench.data.sources.downloading import download
from oodbench.engine.accelerator import Accelerator
from oodbench.engine.backbones import expectations, network
from oodbench.engine.backbones.building import build_network
from oodbench.engine.backbones.cache_choice import feature_cache
from oodbench.engine.backbones.extractor import FeatureExtractor, to_inputs
from oodbench.engine.backbones.modules import ModuleBackbone
from oodbench.engine.batches.builder import BatchBuilder
from oodbench.engine.fit_data import FoldData
from oodbench.engine.state import read_tensors, write_tensors
from oodbench.engine.training import classifier
from oodbench.errors import InputError, describe
from oodbench.files.atomic import cache_dir, locked
from oodbench.runs.experiment.entries import Row
from oodbench.set_names import ID_SET

REPLICA_STRIDE = 2**31  # above every seed, so that no two seeds' ensembles share a member
_TRIED_VALUES = 20_000_000  # in all the samples that a loaded network is tried on, which keeps that quick


@dataclass(frozen=True)
class BackboneReplica:
    """One backbone with the seed that it is trained with."""

    name: str
    seed: int


@dataclass
class Backbones:
    declared: dict[str, Backbone]
    shape: tuple[int, ...]
    accelerator: Accelerator
    identities: Identities
    offline: bool
    trained: dict[str, dict[str, Any]] = field(default_factory=dict)  # by key: the seconds, notes and log of training
    _extractors: dict[str, FeatureExtractor | Exception] = field(default_factory=dict)
    widths: dict[str, int] = field(default_factory=dict)  # by name: its features and logits, once it is checked
    run_id: str = field(default_factory=lambda: uuid.uuid4().hex)  # the same in all the workers of one command
    owner: str = ""  # the run directory. What users' code has learnt is filed under it, and serves no other
    reopened: bool = False  # for export: what users' code learnt in the owner's run is read, and never replaced

    @property
    def pass_seconds(self) -> float:
        return sum(
            extractor.pass_seconds for extractor in self._extractors.values() if isinstance(extractor, FeatureExtractor)
        )

    def unload(self) -> None:
        self._extractors.clear()

    def of(self, member: BackboneReplica) -> Backbone:
        """Returns the member's backbone, with its own seed's weights if each seed has a file."""
        backbone = self.declared[member.name]
        if not _has_seed_files(backbone):
            return backbone
        weights = Path(str(backbone.weights).replace(SEED, str(member.seed)))
        if not weights.is_file():
            raise InputError(f"there is no weights file {weights} for seed {member.seed}.")
        return dataclasses.replace(backbone, weights=weights)

    def identity(self, name: str) -> str:
        """Returns a digest of the backbone that is the same whichever seeds are run."""
        backbone = self.declared[name]
        if not _has_seed_files(backbone):
            return self.identities.of(backbone)
        weights = Path(str(backbone.weights)).absolute()
        pattern = glob.escape(str(weights.relative_to(weights.anchor))).replace(SEED, "[0-9]*")
        files = sorted(Path(weights.anchor).glob(pattern))
        return digest([self.identities.of(dataclasses.replace(backbone, weights=file)) for file in files])

    def download_needed(self, name: str) -> str | None:
        backbone = self.declared[name]
        missing = backbone.weights and backbone.url and not backbone.weights.exists()
        return backbone.url if missing and not _downloaded(backbone).exists() else None

    def fetch(self, name: str) -> None:
        """Makes sure that `weights` is on disk and is the file that the protocol means, with its normalisation."""
        backbone = self.declared[name]
        if backbone.weights is not None and not _has_seed_files(backbone):
            self._fetch_weights(name)
        if not self.reopened:  # a stored run is exported as it was measured
            expectations.require_normalisation(backbone, self.shape)

    def _fetch_weights(self, name: str) -> None:
        backbone = self.declared[name]
        assert backbone.weights is not None
        if url := self.download_needed(name):
            by_hand = f"Save {url} as {backbone.weights}."
            if self.offline:
                raise InputError(f"the weights are missing and downloads are off (--offline). {by_hand}")
            try:
                progress.say(f"Downloading {url}")
                download(url, _downloaded(backbone), sha256=backbone.sha256)
            except (OSError, InputError) as error:
                raise InputError(f"the download of the weights failed ({describe(error)}). {by_hand}") from error
        weights = _downloaded(backbone) if backbone.url and not backbone.weights.exists() else backbone.weights
        if not weights.is_file():
            raise InputError(f"there is no weights file {weights}.")
        if backbone.sha256 and not file_digest(weights).startswith(backbone.sha256.lower()):
            raise InputError(
                f"{weights} does not have the protocol's sha256. To use it anyway, set sha256 and url to null."
            )
        self.declared[name] = dataclasses.replace(backbone, weights=weights, url=None, sha256=None)

    def is_users(self, component: Component) -> bool:
        """Returns whether the component learns by code that is not built in, and so learns again in each run."""
        learns = not isinstance(component, Backbone) or component.trains()
        return learns and not is_built_in(component)

    def runs_users_code(self, row: Row) -> bool:
        """Returns whether one of the row's detectors or backbones learns again in each run."""
        components = [*row.detectors, *(self.declared[name] for name in row.backbones)]
        return any(map(self.is_users, components))

    def trusts(self, run_id: str | None) -> bool:
        """Returns whether what users' code learnt in that run may be used in this one."""
        return self.reopened or run_id == self.run_id

    def members(self, names: list[str], replicas: int, seed: int) -> list[BackboneReplica]:
        counts = {name: replicas if self.declared[name].trains() else 1 for name in names}
        return [BackboneReplica(name, seed + copy * REPLICA_STRIDE) for name in names for copy in range(counts[name])]

    def key(self, member: BackboneReplica, fold: Fold) -> str:
        backbone = self.of(member)
        return keys.backbone(self.identities.of(backbone), backbone, member.seed, fold, self.setting(backbone))

    def setting(self, component: Component) -> list[object]:
        """Returns what decides a detector's or backbone's results, beside its own code and the data."""
        owner = (self.owner or self.run_id) if self.is_users(component) else None
        return [self.shape, self.accelerator.precision, self.identities.libraries(component), owner]

    def is_trained(self, member: BackboneReplica, fold: Fold) -> bool:
        """Returns whether `feed` would give it without training."""
        backbone, key = self.of(member), self.key(member, fold)
        if key in self._extractors or not backbone.trains():
            return True
        stored = read_tensors(entries.entry("fits", key))
        return stored is not None and self._may_load(backbone, stored[1])

    def _may_load(self, backbone: Backbone, about: Mapping[str, Any]) -> bool:
        return not self.is_users(backbone) or self.trusts(about.get("run_id"))

    def check(self, name: str, fold: Fold, seed: int = 0) -> None:
        """Builds the network and loads its weights, so that a mistake shows before any training."""
        backbone = self.declared[name]
        if not backbone.trains():
            extractor = self.extractor(BackboneReplica(name, seed), fold)
            self._try_on_samples(extractor, backbone, fold)
        elif len(fold.classes) < 2:
            raise InputError("it has no `weights`, and data.train has a single class: there is nothing to train it on.")
        else:
            extractor = FeatureExtractor(name, self._build(backbone, fold, 0), self.shape, self.accelerator, None)
        self.widths[name] = extractor.feature_count + extractor.logit_count

    def _try_on_samples(self, extractor: FeatureExtractor, backbone: Backbone, fold: Fold) -> None:
        samples = fold.train
        if not len(samples):
            samples = fold.tests[ID_SET].samples[~fold.tests[ID_SET].is_ood]
        classes = len(fold.classes)
        may_be_wrong = isinstance(backbone, ModuleBackbone) or extractor.logit_count == classes > 1
        if not may_be_wrong or not len(samples):
            return
        count = min(
            max(expectations.SAMPLES, expectations.LEAST_PER_CLASS * classes), _TRIED_VALUES // prod(samples.shape)
        )
        few = samples[np.sort(spread(samples.labels, 0)[: max(count, 1)])]
        if self._tiled(few):
            few = Tiling(few.shape[1:], self.shape[1:]).cut(few)
        pixels = to_inputs(few, self.shape, Accelerator("cpu"))
        expectations.check_expectations(extractor, backbone, pixels, few.labels, classes)

    def extractor(self, member: BackboneReplica, fold: Fold) -> FeatureExtractor:
        key = self.key(member, fold)
        if key not in self._extractors:
            try:
                built = self._build(self.of(member), fold, member.seed)
                if self.declared[member.name].trains():
                    self.trained[key] = self._train(built, member, fold, key)
                weights = self.trained.get(key, {}).get("weights")
                extractor = FeatureExtractor(member.name, built, self.shape, self.accelerator, None)
                witnesses = [] if is_built_in(self.of(member)) else _all_samples(fold)
                extractor.cache = feature_cache(
                    cache_dir() / "features" / keys.features(key, weights), extractor, witnesses
                )
                self._extractors[key] = extractor
            except Exception as error:  # remembered, so that each of its detectors does not train it again
                self._extractors[key] = error
        outcome = self._extractors[key]
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def mistakes(self, member: BackboneReplica, fold: Fold) -> dict[str, np.ndarray]:
        """Returns which samples it misclassifies in each in-distribution set, or nothing if it has other classes."""
        extractor = self.extractor(member, fold)
        sets = {name: test.samples for name, test in fold.tests.items() if name == ID_SET or not test.is_ood.any()}
        if not extractor.logit_count == len(fold.classes) > 1:
            return {}
        if any((samples.labels < 0).any() or self._tiled(samples) for samples in sets.values()):
            return {}
        for name, samples in sets.items():
            extractor.fill_cache(samples, name)
        return {
            name: extractor.cached_column(samples, "logits").argmax(1) != samples.labels
            for name, samples in sets.items()
        }

    def facts(self, member: BackboneReplica, fold: Fold) -> dict[str, Any]:
        """Returns what the leaderboard says of it: its training, and its accuracy if it knows the test's classes."""
        mistakes, built = list(self.mistakes(member, fold).values()), self.extractor(member, fold).network
        accuracy = float(np.mean(~np.concatenate(mistakes))) if mistakes else None
        key = self.key(member, fold)
        trained = self.trained.get(key, {})
        facts = {"name": member.name, "key": key, "accuracy": accuracy, "classes": len(fold.classes)}
        notes = [*built.notes, *built.found.notes, *trained.get("notes", [])]
        return facts | {"train_seconds": trained.get("seconds"), "notes": notes}

    def _tiled(self, samples: Samples) -> bool:
        return samples.kind.is_image and samples.shape != self.shape

    def _build(self, backbone: Backbone, fold: Fold, seed: int) -> network.Network:
        return build_network(backbone, self.shape, len(fold.classes), seed)

    def _train(self, built: network.Network, member: BackboneReplica, fold: Fold, key: str) -> dict[str, Any]:
        """Gives the network its trained weights, from the cache if they are there, and returns how training went."""
        file, checkpoints = entries.entry("fits", key), entries.checkpoints(key)
        backbone = self.declared[member.name]
        with locked(file):
            stored = read_tensors(file)
            if stored and self._may_load(backbone, stored[1]):
                weights, about = stored
                built.module.load_state_dict(weights)
            else:
                progress.say(f"Training the backbone {member.name}")
                batch_builder = BatchBuilder(self.accelerator, self.shape, {"inputs"}, member.seed)
                data = FoldData(batch_builder, fold, {"labels", "outliers"}, member.name, checkpoints)
                classifier.train_classifier(built, backbone, data, self.accelerator)
                about = {"seconds": data.histories[0].seconds, "notes": data.notes, "logs": [data.histories[0].log]}
                about["run_id"] = self.run_id
                if not (self.reopened and self.is_users(backbone)):
                    write_tensors(file, built.module.state_dict(), about)
                shutil.rmtree(checkpoints, ignore_errors=True)
        learnt = self.identities.of_tensors(built.module.state_dict())
        return {**about, "weights": learnt, "title": f"{member.name}-seed{member.seed}"}


def _all_samples(fold: Fold) -> list[Samples]:
    return [fold.train, *(test.samples for test in fold.tests.values())]


def _has_seed_files(backbone: Backbone) -> bool:
    return backbone.weights is not None and SEED in str(backbone.weights) and not backbone.weights.exists()


def _downloaded(backbone: Backbone) -> Path:
    assert backbone.weights is not None
    return cache_dir() / "downloads" / "weights" / f"{digest(backbone.sha256)}{backbone.weights.suffix}"


def access_of(backbones: Mapping[str, Backbone], names: list[str]) -> set[str]:
    """Returns what these backbones' weights have seen: as they declare, as the protocol adds, and in training."""
    seen: set[str] = set()
    for backbone in (backbones[name] for name in names):
        seen.update(backbone.access(), backbone.added_access, backbone.trained_by.uses if backbone.trained_by else ())
    return seen
