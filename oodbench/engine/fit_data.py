"""Hands a detector its training data, and trains its networks."""

import dataclasses
from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from oodbench.contract.fitting import Training
from oodbench.data.folds.fold import Fold
from oodbench.engine.batches.builder import BatchBuilder
from oodbench.engine.batches.split_view import SplitView
from oodbench.engine.seeding import seeded
from oodbench.engine.training.ddp import Rank, process_group
from oodbench.engine.training.loop import History, Loop, Loss
from oodbench.errors import Skip


@dataclass
class FoldData:
    """The `FitData` of the contract. It is given no test sets."""

    _batch_builder: BatchBuilder
    _fold: Fold
    _access: Set[str]
    _title: str
    _checkpoints: Path
    notes: list[str] = field(default_factory=list)
    histories: list[History] = field(default_factory=list)
    resumed_seconds: float = 0  # of training that an earlier process did
    used_holdout: bool = False
    train_scores: np.ndarray | None = None  # what `suspect` was told, for each sample or whole image of the fold
    extends: bool = False  # a finished fit, which may be given outliers alone

    def __post_init__(self) -> None:
        self._fold = dataclasses.replace(self._fold, holdout=self._fold.readable_holdout, tests={})
        labelled = "labels" in self._access
        self._train = self._view("train", labelled)
        self._holdout = self._view("holdout", labelled)
        self._outliers = self._view("outliers", False)
        self._holdout_outliers = self._view("holdout_outliers", False)

    def _view(self, role: str, labelled: bool) -> SplitView:
        samples = self._batch_builder.tiles(getattr(self._fold, role))
        return SplitView(self._batch_builder, samples, role, labelled, _fitting=True)

    @property
    def train(self) -> SplitView:
        if not len(self._train) and not self.extends:
            raise Skip("it learns from training samples, and there is no data.train")
        return self._train

    @property
    def holdout(self) -> SplitView:
        self.used_holdout = True
        return self._holdout

    @property
    def outliers(self) -> SplitView:
        return self._if_allowed(self._outliers)

    @property
    def holdout_outliers(self) -> SplitView:
        self.used_holdout = True
        return self._if_allowed(self._holdout_outliers)

    def _if_allowed(self, view: SplitView) -> SplitView:
        if "outliers" not in self._access:
            raise LookupError('outliers are only given to a detector with "outliers" in `uses`')
        return view

    def optimize(
        self,
        model: nn.Module,
        loss: Loss,
        counts: int | tuple[int, ...],
        training: Training,
        validate: Callable[[], float] | None = None,
        watch: Callable[[Mapping[str, float]], None] | None = None,
    ) -> None:
        accelerator = self._batch_builder.accelerator
        seed = self._batch_builder.seed
        pools = (counts,) if isinstance(counts, int) else counts
        checkpoint = self._checkpoints / f"{len(self.histories)}.safetensors"

        def train(rank: Rank) -> History:
            loop = Loop(model, loss, pools, training, accelerator, seed, rank)
            with seeded(seed, accelerator.device):
                return loop.run(validate, watch, checkpoint, f"training {self._title}")

        start = accelerator.now()
        with process_group(training.devices, accelerator.device, train) as rank:
            history = train(rank)
        self.resumed_seconds += max(0, history.seconds - (accelerator.now() - start))
        self.histories.append(history)
        if history.note:
            self.note(history.note)

    def suspect(self, scores: Tensor) -> None:
        values = torch.as_tensor(scores).detach().cpu().double().numpy()
        if values.shape != (len(self._train),):
            raise ValueError(
                f"data.suspect got shape {values.shape} for {len(self._train)} training samples; "
                "expected one number each"
            )
        if not np.isfinite(values).all():
            raise ValueError("data.suspect got NaN or infinity")
        if len(values):
            tiles_of_each_image = values.reshape(len(self._fold.train), -1)
            self.train_scores = tiles_of_each_image.max(axis=1)

    def note(self, message: str) -> None:
        if message not in self.notes:
            self.notes.append(message)
