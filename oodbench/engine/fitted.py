"""A detector together with its backbones: the one thing that `run`, `check`, `export` and `score` fit and score."""

import copy
import dataclasses
import itertools
import shutil
import threading
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import torch

from oodbench.contract.detector import Context, Detector, scoring_parameters
from oodbench.data.decoding import in_memory
from oodbench.data.folds.splits import Fold, Problem
from oodbench.data.samples import Samples
from oodbench.engine import state
from oodbench.engine.accelerator import Accelerator, to_device
from oodbench.engine.backbones.extractor import FeatureExtractor, as_arrays, is_uint8
from oodbench.engine.batches.providers import PROVIDERS, BatchBuilder
from oodbench.engine.fit_data import FoldData, modules_of
from oodbench.engine.inference import Scored, score_all, score_in_tiles
from oodbench.engine.scales import Scale, require_scale
from oodbench.engine.seeding import seeded
from oodbench.errors import InputError, Skip

_ABOUT = "about the fit"  # a key in a saved fit; with its spaces, it cannot be one of the detector's attributes
_SCORING = threading.RLock()  # hooks on a backbone, a detector's attributes and the random generators are all shared
_SAVED = ("seconds", "notes", "logs", "used_holdout", "stamp")


@dataclass(frozen=True)
class FitTask:
    """What `Fitted.fit` and `Fitted.variant` learn from, and where they keep unfinished training."""

    fold: Fold
    checkpoints: Path
    title: str  # for the progress bars


@dataclass(frozen=True)
class Fitted:
    """Start with `set_up`, then `fit` or `load`, then `variant`, and `score`."""

    detector: Detector
    batch_builder: BatchBuilder
    key: str
    seconds: float = 0  # without the shared backbone's training and passes
    notes: list[str] = field(default_factory=list)
    logs: list[list[dict[str, float]]] = field(default_factory=list)
    used_holdout: bool = False
    stamp: str = ""  # tells fits with one key apart, where training does not repeat exactly
    built: frozenset[str] = frozenset()  # the attributes that `setup` made
    cached: bool = True  # another process can have it without fitting
    loaded: bool = False  # from a file, and not fitted in this process
    calibrated: frozenset[str] = frozenset()  # the attributes that `calibrate` assigned
    candidate: int = 0  # which of a tuned row's candidates it is
    scale: Scale | None = None  # of the training images, where a user gave them as tensors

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
        """Gives the detector its context and builds its modules. It is changed in place, so pass a copy."""
        for need, extractor in itertools.product(sorted(detector.needs), extractors):
            if reason := extractor.network.found.lacks.get(need):
                raise Skip(f"it needs the {need} of the backbone {extractor.name}, but {reason}")
        vars(detector)["context"] = Context(
            **vars(problem),
            seed=seed,
            device=accelerator.device,
            accelerate=accelerator.accelerate,
            feature_counts=tuple(extractor.feature_count for extractor in extractors),
            logit_count=extractors[0].logit_count if extractors else 0,
            layers=extractors[0].network.layers if extractors else (),
            modules={need: make(extractors[0]) for need in detector.needs if (make := PROVIDERS[need].module)},
        )
        with seeded(seed, accelerator.device):
            detector.setup()
        for module in modules_of(detector):
            accelerator.place(module).eval()
        layers = tuple(detector.map_layers()) if "maps" in detector.needs else ()
        remembers = bool(extractors) and extractors[0].shares
        batch_builder = BatchBuilder(
            accelerator, problem.shape, frozenset(detector.needs), seed, extractors, layers, remembers
        )
        return cls(detector, batch_builder, key, built=frozenset(vars(detector)))

    @property
    def problem(self) -> Problem:
        return Problem(**{name: getattr(self.detector.context, name) for name in Problem.__dataclass_fields__})

    @property
    def can_extend(self) -> bool:
        return type(self.detector).extend_fit is not Detector.extend_fit

    def fit(self, task: FitTask) -> "Fitted":
        """Runs the detector's `fit`. The task's checkpoints stay, until the caller has saved the result."""
        stamp = "" if self.batch_builder.accelerator.device.type == "cpu" else uuid.uuid4().hex
        return dataclasses.replace(self._learn("fit", task), stamp=stamp)

    def variant(self, prototype: Detector, task: FitTask) -> "Fitted":
        """Returns this fit with the `scoring` parameters of `prototype`, calibrated. It shares all that was fitted."""
        detector = copy.copy(self.detector)
        vars(detector).update(scoring_parameters(prototype))
        calibrated = dataclasses.replace(self, detector=detector)._learn("calibrate", task)
        shutil.rmtree(task.checkpoints, ignore_errors=True)
        assigned = {name for name, value in vars(detector).items() if value is not vars(self.detector).get(name)}
        return dataclasses.replace(calibrated, calibrated=frozenset(assigned))

    def extend(self, task: FitTask) -> "Fitted":
        """Runs the detector's `extend_fit` on the task's new samples. The detector is changed in place."""
        extended = self._learn("extend_fit", task)
        shutil.rmtree(task.checkpoints, ignore_errors=True)
        return extended

    def score(self, samples: Samples, title: str = "scoring", whole_maps: bool = False) -> Scored:
        """The heat maps of tiled images are shrunk to save memory, unless `whole_maps` is set."""
        return score_variants([self], samples, title, whole_maps=whole_maps)[0]

    def __call__(self, inputs: torch.Tensor) -> torch.Tensor:
        """Returns a float64 score for each sample of a batch, on its device. Higher means more anomalous."""
        arrays, shape = as_arrays(inputs), self.batch_builder.shape
        if arrays.shape[1:] != shape:
            raise InputError(f"it was fitted on batches of shape {('N', *shape)}, and this has {arrays.shape}.")
        if self.scale and len(arrays):
            require_scale(self.scale, arrays, is_uint8(inputs), "this batch")
        samples = in_memory(arrays, [f"sample {row}" for row in range(len(arrays))])
        with torch.inference_mode(False):  # some detectors take gradients
            scores = self.score(samples).scores
        return to_device(torch.from_numpy(scores), torch.as_tensor(inputs).device)

    def save(self, file: Path) -> None:
        """Writes what the detector has learnt as safetensors. Raises `Unstorable` if that would take a pickle."""
        tensors, values = state.capture(self.detector, self.built)
        state.write_tensors(file, tensors, values | {_ABOUT: {name: getattr(self, name) for name in _SAVED}})

    def load(self, file: Path, accepts: Callable[[str], bool] | None = None) -> "Fitted | None":
        """Takes the place of `fit`. Returns None if the file is missing or damaged, or `accepts` refuses its stamp."""
        stored = state.read_tensors(file)
        if stored is None:
            return None
        tensors, values = stored
        about = values.pop(_ABOUT, {})
        if accepts and not accepts(about.get("stamp", "")):
            return None
        state.restore(self.detector, tensors, values)
        return dataclasses.replace(self, loaded=True, **about)

    def _learn(self, method: str, task: FitTask) -> "Fitted":
        batch_builder = self.batch_builder
        data = FoldData(batch_builder, task.fold, self.detector.access(), task.title, task.checkpoints)
        data.extends = method == "extend_fit"
        start = self._clock()
        with seeded(batch_builder.seed, batch_builder.accelerator.device), torch.enable_grad():
            getattr(self.detector, method)(data)
        for module in modules_of(self.detector):
            module.eval()
        return dataclasses.replace(
            self,
            seconds=self.seconds + self._clock() - start + data.resumed_seconds,
            notes=[*self.notes, *data.notes],
            logs=[*self.logs, *(history.log for history in data.histories)],
            used_holdout=self.used_holdout or data.used_holdout,
        )

    def _clock(self) -> float:
        """Returns a time in seconds that stands still while a shared backbone is at work."""
        return self.batch_builder.accelerator.now() - sum(
            extractor.pass_seconds for extractor in set(self.batch_builder.extractors)
        )


def score_variants(
    variants: Sequence[Fitted], samples: Samples, title: str, offset: int = 0, whole_maps: bool = False
) -> list[Scored]:
    """Scores with several variants of one fit, which share each batch. `offset` is the samples' place in their set."""
    batch_builder = variants[0].batch_builder
    detectors = [variant.detector for variant in variants]
    with _SCORING, seeded(batch_builder.seed + offset, batch_builder.accelerator.device):
        if tiling := batch_builder.tiling(samples):
            return score_in_tiles(detectors, batch_builder, samples, title, tiling, whole_maps)
        return score_all(detectors, batch_builder, samples, title)
