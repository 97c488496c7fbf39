"""A detector together with its backbones: the one thing that `run`, `check`, `export` and `score` fit and score."""

import copy
import dataclasses
import shutil
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from oodbench.contract.detector import Detector, scoring_parameters
from oodbench.contract.members import all_access, learns, members_of
from oodbench.data.folds.fold import Fold, Problem
from oodbench.data.samples import Samples
from oodbench.engine import state
from oodbench.engine.accelerator import Accelerator
from oodbench.engine.backbones.extractor import FeatureExtractor
from oodbench.engine.batches.builder import BatchBuilder
from oodbench.engine.context import extractors_for, make_context
from oodbench.engine.fit_data import FoldData
from oodbench.engine.inference import Scored, score_all, score_in_tiles
from oodbench.engine.seeding import seeded
from oodbench.errors import Skip

# Keys in a saved fit. With their spaces, they cannot be among the detector's attributes.
_ABOUT = "about the fit"
_MEMBER = "member {}"
_TRAIN_SCORES = "scores of the training samples"

_SAVED_FIELDS = ("seconds", "notes", "logs", "used_holdout", "stamp")


@dataclass(frozen=True)
class FitTask:
    """What `Fitted.fit` and `Fitted.variant` learn from, and where they keep unfinished training."""

    fold: Fold
    checkpoints: Path
    title: str  # for the progress bars


@dataclass(frozen=True)
class Fitted:
    """A detector that is ready for its next step: `set_up`, then `fit` or `load`, then `variant`, then `score`."""

    detector: Detector
    batch_builder: BatchBuilder
    key: str
    members: tuple["Fitted", ...] = ()  # of the detectors that it holds
    seconds: float = 0  # without the shared backbone's training and passes
    notes: list[str] = field(default_factory=list)
    logs: list[list[dict[str, float]]] = field(default_factory=list)  # one for each training
    used_holdout: bool = False
    train_scores: np.ndarray | None = None  # of the fold's training samples, if the detector gave `suspect` any
    stamp: str = ""  # tells fits with one key apart, where training does not repeat exactly
    built: frozenset[str] = frozenset()  # the attributes that `setup` made
    cached: bool = True  # another process can have it without fitting
    loaded: bool = False  # from a file, and not fitted in this process
    calibrated: frozenset[str] = frozenset()  # the attributes that `calibrate` assigned
    candidate: int = 0  # which of a tuned row's candidates it is

    @classmethod
    def set_up(
        cls,
        detector: Detector,
        extractors: Sequence[FeatureExtractor],
        problem: Problem,
        seed: int,
        accelerator: Accelerator,
        key: str = "",
    ) -> "Fitted":
        """Gives the detector and its members their contexts, and builds their modules.

        They are changed in place, so pass a deep copy. `extractors` are the backbones of all of them.
        """
        members = []
        for member in members_of(detector):
            own_extractors = extractors_for(member, extractors)
            with _naming(member.name):
                members.append(cls.set_up(member.detector, own_extractors, problem, seed, accelerator))
        vars(detector)["context"] = make_context(detector, extractors, problem, seed, accelerator)
        with seeded(seed, accelerator.device):
            detector.setup()
        for module in state.modules_of(detector):
            accelerator.place(module).eval()
        layers = tuple(detector.map_layers()) if "maps" in detector.needs else ()
        member_builders = [member.batch_builder for member in members]
        batch_builder = BatchBuilder(
            accelerator, problem.shape, frozenset(detector.needs), seed, extractors, layers, member_builders
        )
        return cls(detector, batch_builder, key, tuple(members), built=frozenset(vars(detector)))

    @property
    def problem(self) -> Problem:
        return Problem(**{name: getattr(self.detector.context, name) for name in Problem.__dataclass_fields__})

    @property
    def has_fit(self) -> bool:
        """Whether `fit` does anything. If not, there is nothing to cache."""
        learning_members = any(learns(member.detector) for member in self.members)
        return learning_members or type(self.detector).fit is not Detector.fit

    @property
    def can_extend(self) -> bool:
        """Whether `extend` can add samples: the detector has an `extend_fit`, and so has each member that learns."""
        if type(self.detector).extend_fit is Detector.extend_fit:
            return False
        return all(member.can_extend for member in self.members if learns(member.detector))

    def fit(self, task: FitTask) -> "Fitted":
        """Fits and calibrates the members, and then runs the detector's `fit`.

        The task's checkpoints stay, until the caller has saved the result.
        """
        fitted = self._after_members(task, lambda member, its_task: member.fit(its_task)._learn("calibrate", its_task))
        repeats_exactly = self.batch_builder.accelerator.device.type == "cpu"
        return dataclasses.replace(fitted._learn("fit", task), stamp="" if repeats_exactly else uuid.uuid4().hex)

    def variant(self, prototype: Detector, task: FitTask) -> "Fitted":
        """Returns this fit with the `scoring` parameters of `prototype`, calibrated. It shares all that was fitted."""
        detector = copy.copy(self.detector)
        vars(detector).update(scoring_parameters(prototype))
        calibrated = dataclasses.replace(self, detector=detector)._learn("calibrate", task)
        shutil.rmtree(task.checkpoints, ignore_errors=True)
        assigned = {name for name, value in vars(detector).items() if value is not vars(self.detector).get(name)}
        return dataclasses.replace(calibrated, calibrated=frozenset(assigned))

    def extend(self, task: FitTask) -> "Fitted":
        """Runs the members' and the detector's `extend_fit` on the task's new samples. They are changed in place."""
        extended = self._after_members(task, Fitted._extend_as_member)._learn("extend_fit", task)
        shutil.rmtree(task.checkpoints, ignore_errors=True)
        return extended

    def score(self, samples: Samples, title: str = "scoring", whole_maps: bool = False) -> Scored:
        """Scores the samples in batches. The heat maps of tiled images are shrunk, unless `whole_maps` is set."""
        return score_variants([self], samples, title, whole_maps=whole_maps)[0]

    def predicting(self) -> "Fitted":
        """Returns this fit with a `score` that also gives the first backbone's logits, from the detector's own pass."""
        builder = self.batch_builder
        with_logits = dataclasses.replace(builder, needs={*builder.needs, "logits"}, predicts=True)
        return dataclasses.replace(self, batch_builder=with_logits)

    def capture(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        """Returns the tensors and the JSON values that the detector and its members have learnt.

        Raises `Unstorable` if they hold anything else.
        """
        tensors, values = state.capture(self.detector, self.built)
        for position, member in enumerate(self.members):
            member_tensors, member_values = member.capture()
            tensors |= state.prefixed(_MEMBER.format(position), member_tensors)
            values[_MEMBER.format(position)] = member_values
        return tensors, values

    def restore(self, tensors: Mapping[str, Tensor], values: Mapping[str, Any]) -> None:
        """Puts what `capture` gave, or some of it, onto the detector and its members."""
        own_values = dict(values)
        for position, member in enumerate(self.members):
            key = _MEMBER.format(position)
            member.restore(state.below(key, tensors), own_values.pop(key, {}))
        state.restore(self.detector, tensors, own_values)

    def save(self, file: Path, with_train_scores: bool = False) -> None:
        """Writes what the detector has learnt as safetensors. Raises `Unstorable` if that would take a pickle.

        The scores of the training samples are for the cache. A bundle has no use for them.
        """
        tensors, values = self.capture()
        if with_train_scores and self.train_scores is not None:
            tensors[_TRAIN_SCORES] = torch.from_numpy(self.train_scores)
        values[_ABOUT] = {name: getattr(self, name) for name in _SAVED_FIELDS}
        state.write_tensors(file, tensors, values)

    def load(self, file: Path, accepts: Callable[[str], bool] | None = None) -> "Fitted | None":
        """Takes the place of `fit`. Returns None if the file is missing or damaged, or `accepts` refuses its stamp."""
        stored = state.read_tensors(file)
        if stored is None:
            return None
        tensors, values = stored
        about = values.pop(_ABOUT, {})
        if accepts and not accepts(about.get("stamp", "")):
            return None
        if _TRAIN_SCORES in tensors:
            about["train_scores"] = tensors.pop(_TRAIN_SCORES).numpy()
        self.restore(tensors, values)
        return dataclasses.replace(self, loaded=True, **about)

    def _after_members(self, task: FitTask, step: Callable[["Fitted", FitTask], "Fitted"]) -> "Fitted":
        """Takes this step with each member, in place, and returns the holder with their time, notes and logs added."""
        holder = self
        for member, fitted in zip(members_of(self.detector), self.members, strict=True):
            its_task = FitTask(task.fold, task.checkpoints / f"member-{member.position}", member.name)
            with _naming(member.name):
                done = step(fitted, its_task)
            notes = [f"{member.name}: {note}" for note in done.notes]
            holder = holder._with_work(done.seconds, notes, done.logs, done.used_holdout)
        return holder

    def _extend_as_member(self, task: FitTask) -> "Fitted":
        """Leaves a member as it is if it learns nothing, or from none of the new samples."""
        takes_outliers = "outliers" in all_access(self.detector)
        has_new_samples = len(task.fold.train) or (takes_outliers and len(task.fold.outliers))
        return self.extend(task) if learns(self.detector) and has_new_samples else self

    def _learn(self, method: str, task: FitTask) -> "Fitted":
        """Calls the detector's `fit`, `calibrate` or `extend_fit` with the task's data."""
        builder = self.batch_builder
        data = FoldData(builder, task.fold, self.detector.access(), task.title, task.checkpoints)
        data.extends = method == "extend_fit"
        start = self._clock()
        with seeded(builder.seed, builder.accelerator.device), torch.enable_grad():
            getattr(self.detector, method)(data)
        for module in state.modules_of(self.detector):
            module.eval()
        seconds = self._clock() - start + data.resumed_seconds
        learnt = self._with_work(seconds, data.notes, [history.log for history in data.histories], data.used_holdout)
        if data.train_scores is None:
            return learnt
        return dataclasses.replace(learnt, train_scores=data.train_scores)

    def _with_work(self, seconds: float, notes: list[str], logs: list[Any], used_holdout: bool) -> "Fitted":
        return dataclasses.replace(
            self,
            seconds=self.seconds + seconds,
            notes=[*self.notes, *notes],
            logs=[*self.logs, *logs],
            used_holdout=self.used_holdout or used_holdout,
        )

    def _clock(self) -> float:
        """Returns a time in seconds that stands still while a shared backbone is at work."""
        in_backbones = sum(extractor.pass_seconds for extractor in set(self.batch_builder.extractors))
        return self.batch_builder.accelerator.now() - in_backbones


@contextmanager
def _naming(member: str) -> Iterator[None]:
    """Says which member it was that skips the protocol or refuses a value."""
    try:
        yield
    except Skip as reason:
        raise Skip(f"its member {member} is skipped: {reason}") from reason
    except ValueError as error:
        raise ValueError(f"its member {member}: {error}") from error


def score_variants(
    variants: Sequence[Fitted], samples: Samples, title: str, offset: int = 0, whole_maps: bool = False
) -> list[Scored]:
    """Scores with several variants of one fit, which share each batch. `offset` is the samples' place in their set."""
    builder = variants[0].batch_builder
    detectors = [variant.detector for variant in variants]
    tiling = builder.tiling(samples)
    with seeded(builder.seed + offset, builder.accelerator.device):
        if tiling:
            return score_in_tiles(detectors, builder, samples, title, tiling, whole_maps)
        return score_all(detectors, builder, samples, title)
