"""The backbones of a run. Each is loaded or trained once, and shared by all the rows that read it."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field

from oodbench.cache import keys
from oodbench.cache.digests import digest
from oodbench.cache.identity import Identities, is_built_in
from oodbench.contract.backbone import Backbone
from oodbench.contract.component import Component
from oodbench.contract.detector import Detector
from oodbench.contract.members import with_backbones
from oodbench.data.folds.fold import Fold
from oodbench.engine.accelerator import Accelerator
from oodbench.engine.backbones import expectations
from oodbench.engine.backbones.building import build_network
from oodbench.engine.backbones.cache_choice import feature_cache
from oodbench.engine.backbones.extractor import FeatureExtractor
from oodbench.engine.batches.builder import BatchBuilder
from oodbench.engine.batches.split_view import SplitView
from oodbench.files.atomic import cache_dir
from oodbench.runs.experiment import weights
from oodbench.runs.experiment.backbone_training import BackboneTraining, TrainingReport
from oodbench.runs.experiment.trust import Trust

REPLICA_STRIDE = 2**31  # above every seed, so that no two seeds' ensembles share a replica


@dataclass(frozen=True)
class BackboneReplica:
    """One backbone with the seed that it is trained with."""

    name: str
    seed: int


@dataclass
class Backbones:
    """A protocol's backbones by name, with the keys and the networks of their replicas."""

    declared: dict[str, Backbone]
    shape: tuple[int, ...]  # of what a network sees: a sample, or a tile of it
    accelerator: Accelerator
    identities: Identities
    trust: Trust
    offline: bool
    trainings: dict[str, TrainingReport] = field(default_factory=dict)  # by the key of the replica
    _extractors: dict[tuple[str, str], FeatureExtractor | Exception] = field(default_factory=dict)  # by name and key

    @property
    def pass_seconds(self) -> float:
        """The time that the loaded networks have spent on samples."""
        loaded = [extractor for extractor in self._extractors.values() if isinstance(extractor, FeatureExtractor)]
        return sum(extractor.pass_seconds for extractor in loaded)

    def unload(self) -> None:
        """Forgets the loaded networks, so that they are not sent to a worker."""
        self._extractors.clear()

    def without_stored_fits(self) -> "Backbones":
        """Returns a copy under whose keys users' code learns again, since it finds nothing of the run directory's."""
        return dataclasses.replace(self, trust=dataclasses.replace(self.trust, run_folder=""))

    def fetch(self, name: str) -> None:
        """Puts the backbone's weights on disk, and makes sure that their normalisation is known."""
        backbone = self.declared[name]
        self.declared[name] = weights.with_weights_on_disk(backbone, self.offline)
        if not self.trust.reopened:  # a stored run is exported as it was measured
            expectations.require_normalisation(backbone, self.shape)

    def replicas(self, names: Sequence[str], detector: Detector, seed: int) -> list[BackboneReplica]:
        """Returns the replicas of these backbones that a detector reads. One that is not trained here has only one."""
        replicas = []
        for name in names:
            asked = [one.replicas() for one, its_names in with_backbones(detector, names) if name in its_names]
            count = max(asked) if self.declared[name].trains() else 1
            replicas += [BackboneReplica(name, seed + number * REPLICA_STRIDE) for number in range(count)]
        return replicas

    def of(self, replica: BackboneReplica, fold: Fold) -> Backbone:
        """Returns the replica's backbone for the fold's classes, with its seed's weights if each seed has a file."""
        return weights.for_seed(self.declared[replica.name], replica.seed).for_classes(fold.classes)

    def identity(self, name: str) -> str:
        """Returns a digest of the backbone that is the same whichever seeds are run."""
        backbone = self.declared[name]
        if weights.has_a_file_per_seed(backbone):
            return digest([self.identities.of(one) for one in weights.for_every_seed(backbone)])
        return self.identities.of(backbone)

    def key(self, replica: BackboneReplica, fold: Fold) -> str:
        """Returns the key of all that decides the replica's weights."""
        backbone = self.of(replica, fold)
        return keys.backbone(self.identities.of(backbone), backbone, replica.seed, fold, self.setting(backbone))

    def setting(self, component: Component) -> list[object]:
        """Returns what decides a detector's or backbone's results, beside its own code and the data."""
        libraries = self.identities.libraries(component)
        return [self.shape, self.accelerator.precision, libraries, self.trust.owner_of(component)]

    def is_trained(self, replica: BackboneReplica, fold: Fold) -> bool:
        """Returns whether `extractor` would give the replica without training it."""
        backbone = self.of(replica, fold)
        key = self.key(replica, fold)
        if (replica.name, key) in self._extractors or not backbone.trains():
            return True
        return BackboneTraining(backbone, key, self.trust).stored() is not None

    def extractor(self, replica: BackboneReplica, fold: Fold) -> FeatureExtractor:
        """Returns the replica's network with its cache of features. It is loaded or trained at the first call."""
        key = self.key(replica, fold)
        if (replica.name, key) not in self._extractors:
            try:
                self._extractors[replica.name, key] = self._load(replica, fold, key)
            except Exception as error:  # remembered, so that each of its detectors does not train it again
                self._extractors[replica.name, key] = error
        outcome = self._extractors[replica.name, key]
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def _load(self, replica: BackboneReplica, fold: Fold, key: str) -> FeatureExtractor:
        backbone = self.of(replica, fold)
        network = build_network(backbone, self.shape, len(fold.classes), replica.seed)
        trained_weights = None
        if backbone.trains():
            builder = BatchBuilder(self.accelerator, self.shape, {"inputs"}, replica.seed)
            training = BackboneTraining(backbone, key, self.trust)
            self.trainings[key] = training.load_or_train(network, replica.name, fold, builder)
            trained_weights = self.identities.of_tensors(network.module.state_dict())
        if backbone.standardises() and len(fold.train):
            builder = BatchBuilder(self.accelerator, self.shape, {"inputs"}, replica.seed)
            backbone.learn_scale(network.module, (batch.inputs for batch in SplitView(builder, fold.train, "train")))
        extractor = FeatureExtractor(replica.name, network, self.shape, self.accelerator, None)
        witnesses = [] if is_built_in(backbone) else [fold.train, *(test.samples for test in fold.tests.values())]
        folder = cache_dir() / "features" / keys.features(key, trained_weights)
        extractor.cache = feature_cache(folder, extractor, witnesses)
        return extractor
