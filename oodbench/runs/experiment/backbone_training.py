"""Trains a backbone that has no weights, or takes its training from the cache."""

import shutil
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from oodbench import progress
from oodbench.cache import entries
from oodbench.contract.backbone import Backbone
from oodbench.data.folds.fold import Fold
from oodbench.engine.backbones.network import Network
from oodbench.engine.batches.builder import BatchBuilder
from oodbench.engine.fit_data import FoldData
from oodbench.engine.state import read_tensors, write_tensors
from oodbench.engine.training import classifier
from oodbench.files.atomic import locked
from oodbench.runs.experiment.trust import Trust, learns_in_every_run


@dataclass(frozen=True)
class TrainingReport:
    """How the training of a backbone went."""

    title: str  # for the name of its log
    seconds: float
    notes: list[str]
    logs: list[list[dict[str, float]]]


@dataclass(frozen=True)
class BackboneTraining:
    """The training of one backbone with one seed on one fold, which the cache keeps under `key`."""

    backbone: Backbone
    key: str
    trust: Trust

    def stored(self) -> tuple[dict[str, Tensor], dict[str, Any]] | None:
        """Returns the trained weights and the values beside them, if the cache has some that this run may use."""
        stored = read_tensors(entries.entry("fits", self.key))
        if stored and learns_in_every_run(self.backbone) and not self.trust.accepts(stored[1].get("run_id")):
            return None
        return stored

    def load_or_train(self, network: Network, name: str, fold: Fold, builder: BatchBuilder) -> TrainingReport:
        """Gives the network its trained weights. If another process is training it, this one waits."""
        with locked(entries.entry("fits", self.key)):
            stored = self.stored()
            if not stored:
                return self._train(network, name, fold, builder)
        weights, values = stored
        network.module.load_state_dict(weights)
        return TrainingReport(_title(name, builder), values["seconds"], values["notes"], values["logs"])

    def _train(self, network: Network, name: str, fold: Fold, builder: BatchBuilder) -> TrainingReport:
        progress.say(f"Training the backbone {name}")
        checkpoints = entries.checkpoints(self.key)
        data = FoldData(builder, fold, {"labels", "outliers"}, name, checkpoints)
        builder.accelerator.place(network)
        network.find_layout()
        classifier.train_classifier(network, self.backbone, data, builder.accelerator)
        history = data.histories[0]
        report = TrainingReport(_title(name, builder), history.seconds, data.notes, [history.log])
        if not (self.trust.reopened and learns_in_every_run(self.backbone)):
            values = {
                "seconds": report.seconds,
                "notes": report.notes,
                "logs": report.logs,
                "run_id": self.trust.run_id,
            }
            write_tensors(entries.entry("fits", self.key), network.module.state_dict(), values)
        shutil.rmtree(checkpoints, ignore_errors=True)
        return report


def _title(name: str, builder: BatchBuilder) -> str:
    return f"backbone-{name}-seed{builder.seed}"
