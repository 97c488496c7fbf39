"""Sets a detector up and hands it its training data."""

import copy
import dataclasses
import random
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import nn

from oodbench.contract.detector import Context, Detector
from oodbench.contract.fitting import Training
from oodbench.data.splits import Fold, Problem
from oodbench.engine.feed import Feed
from oodbench.engine.scorer import Scorer
from oodbench.engine.team import Seat, team
from oodbench.engine.training import History, Loop, Loss
from oodbench.engine.views import Supply, View


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seeds the global generators that plugins use, and gives the host's state back to the caller afterwards."""
    states = random.getstate(), np.random.get_state()
    with torch.random.fork_rng(devices=[]):
        random.seed(seed)
        np.random.seed(seed % 2**32)
        torch.manual_seed(seed)
        try:
            yield
        finally:
            random.setstate(states[0])
            np.random.set_state(states[1])


def set_up(
    detector: Detector,
    feeds: Sequence[Feed],
    shape: tuple[int, ...],
    classes: tuple[str, ...],
    seed: int,
    scorer: Scorer,
) -> Supply:
    """For samples with no features, templates or boxes."""
    return set_up_for(detector, feeds, Problem(shape, classes), seed, scorer)


def set_up_for(detector: Detector, feeds: Sequence[Feed], problem: Problem, seed: int, scorer: Scorer) -> Supply:
    modules: dict[str, nn.Module] = {}
    if "model" in detector.needs:
        modules["model"] = copy.deepcopy(feeds[0].network)
    if "head" in detector.needs:
        modules["head"] = copy.deepcopy(feeds[0].network.head)
    if "encoder" in detector.needs:
        modules["encoder"] = copy.deepcopy(feeds[0].network).requires_grad_(True)
    vars(detector)["context"] = Context(
        **vars(problem),
        seed=seed,
        device=scorer.device,
        accelerate=scorer.accelerate,
        feature_counts=tuple(feed.feature_count for feed in feeds),
        logit_count=feeds[0].logit_count if feeds else 0,
        layers=feeds[0].network.layers if feeds else (),
        modules=modules,
    )
    with seeded(seed):
        detector.setup()
    for module in modules_of(detector):
        scorer.place(module).eval()
    layers = tuple(detector.map_layers()) if "maps" in detector.needs else ()
    return Supply(scorer, problem.shape, frozenset(detector.needs), seed, feeds, layers)


def modules_of(detector: Detector) -> list[nn.Module]:
    return [value for value in vars(detector).values() if isinstance(value, nn.Module)]


@dataclass
class Provider:
    """The `FitData` of the contract. It is given no test sets."""

    _supply: Supply
    _fold: Fold
    _access: Set[str]
    _title: str
    _checkpoints: Path
    notes: list[str] = field(default_factory=list)
    histories: list[History] = field(default_factory=list)
    resumed_seconds: float = 0  # of training that an earlier process did
    used_holdout: bool = False

    def __post_init__(self) -> None:
        self._fold = dataclasses.replace(self._fold, tests={})
        labelled = "labels" in self._access
        self.train = View(self._supply, self._fold.train, "train", labelled)
        self._holdout = View(self._supply, self._fold.holdout, "holdout", labelled)
        self._outliers = [
            View(self._supply, getattr(self._fold, role), role) for role in ("outliers", "holdout_outliers")
        ]

    @property
    def holdout(self) -> View:
        self.used_holdout = True
        return self._holdout

    @property
    def outliers(self) -> View:
        return self._declared(self._outliers[0])

    @property
    def holdout_outliers(self) -> View:
        self.used_holdout = True
        return self._declared(self._outliers[1])

    def _declared(self, view: View) -> View:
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
        scorer, number = self._supply.scorer, len(self.histories)
        pools, seed = (counts,) if isinstance(counts, int) else counts, self._supply.seed
        checkpoint, title = self._checkpoints / f"{number}.safetensors", f"training {self._title}"

        def train(seat: Seat) -> History:
            loop = Loop(model, loss, pools, training, scorer, seed, seat)
            with seeded(seed):
                return loop.run(validate, watch, checkpoint, title)

        start = scorer.now()
        with team(training.devices, scorer.device, train) as seat:
            history = train(seat)
        self.resumed_seconds += max(0, history.seconds - (scorer.now() - start))
        self.histories.append(history)
        if history.note:
            self.note(history.note)

    def note(self, message: str) -> None:
        if message not in self.notes:
            self.notes.append(message)
