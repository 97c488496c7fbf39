"""Fits a detector on the easy problem and tries each promise of the contract."""

import copy
import dataclasses
import functools
import inspect
import tempfile
import traceback
import typing
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from oodbench.contract.batch import Batch
from oodbench.contract.detector import Detector, scoring_parameters
from oodbench.contract.fitting import Training
from oodbench.data.folds.splits import Fold
from oodbench.data.samples import Samples
from oodbench.engine.accelerator import Accelerator
from oodbench.engine.backbones.extractor import FeatureExtractor
from oodbench.engine.backbones.feature_cache import FeatureCache
from oodbench.engine.batches.providers import needs_backbone
from oodbench.engine.fitted import FitTask, Fitted, score_variants
from oodbench.engine.seeding import seeded
from oodbench.engine.state import Unstorable
from oodbench.errors import Skip, describe
from oodbench.protocol import layers
from oodbench.protocol.validation import build
from oodbench.registry import Registry
from oodbench.runs.experiment.entries import declaration_problem
from oodbench.set_names import ID_SET
from oodbench.stats.metrics.separation import compute_metrics
from oodbench.testing.problem import SHAPES, easy_fold, easy_network

STEPS = 60  # of any training
MORE_SAMPLES = 600  # for a detector that skips the usual training set
REVERSED_BELOW = 0.3  # AUROC


@dataclass(frozen=True)
class Finding:
    check: str
    problem: str = ""  # with what to change; empty if it passed

    @property
    def passed(self) -> bool:
        return not self.problem


class _Trial:
    """Each check returns what is wrong, or nothing."""

    def __init__(self, prototype: Detector, folder: Path, kind: str, exposed: bool = True) -> None:
        self.prototype, self.folder, self.kind, self.exposed = prototype, folder, kind, exposed
        self.accelerator, self.fold = Accelerator("cpu"), easy_fold(kind)
        self.test = self.fold.tests[ID_SET]

    @functools.cached_property
    def extractors(self) -> list[FeatureExtractor]:
        if not needs_backbone(self.prototype.needs):
            return []
        network, cache = copy.deepcopy(easy_network(self.kind, self.exposed)), FeatureCache(self.folder / "features")
        return [
            FeatureExtractor("backbone", network, SHAPES[self.kind], self.accelerator, cache)
        ] * self.prototype.replicas()

    def blank(self, prototype: Detector | None = None) -> Fitted:
        detector = copy.deepcopy(prototype or self.prototype)
        return Fitted.set_up(detector, self.extractors, self.fold.problem(SHAPES[self.kind]), 0, self.accelerator)

    def task(self) -> FitTask:
        return FitTask(self.fold, self.folder / uuid.uuid4().hex, "check")

    def unused(self) -> Fitted:
        """Returns a detector that has scored nothing yet, as a later run would get it."""
        fitted = self.blank().load(self.folder / "fit") or self.blank().fit(self.task())
        return fitted.variant(self.prototype, self.task())

    def scores(self, fitted: Fitted, samples: Samples, batch_size: int | None = None) -> np.ndarray:
        batch_builder = dataclasses.replace(fitted.batch_builder, accelerator=Accelerator("cpu", batch_size=batch_size))
        return dataclasses.replace(fitted, batch_builder=batch_builder).score(samples, "check").scores

    def differs(self, scores: np.ndarray, expected: np.ndarray | None = None) -> bool:
        expected = self.first if expected is None else expected
        return not np.allclose(scores, expected, 2e-3, 1e-3 * np.ptp(expected) + 1e-6)

    def fits(self) -> str:
        if problem := declaration_problem(type(self.prototype)):
            return problem
        try:
            fitted = self._first_fit()
        except Skip:
            self.fold = easy_fold(self.kind, MORE_SAMPLES)
            fitted = self._first_fit()
        with suppress(Unstorable):  # `save_and_load` reports it
            fitted.save(self.folder / "fit")
        self.fitted = fitted.variant(self.prototype, self.task())
        return ""

    def _first_fit(self) -> Fitted:
        blank = self.blank()
        self.lent = _lent(blank)
        return blank.fit(self.task())

    def finite_scores(self) -> str:
        self.first = self.scores(self.fitted, self.test.samples)
        return ""

    def repeats(self) -> str:
        if not self.differs(score_variants([self.fitted], self.test.samples, "check", offset=1)[0].scores):
            return ""
        return (
            "Scoring twice gives other scores. Draw random numbers with batch.normal or batch.uniform, and "
            "change no state in score."
        )

    def batch_sizes(self) -> str:
        for size in (1, 3, 8):
            if self.differs(self.scores(self.fitted, self.test.samples, size)):
                return (
                    f"Scores change in batches of {size}. Take no mean, maximum or norm across the batch: learn "
                    "such values in fit."
                )
        return ""

    def order(self) -> str:
        order = np.random.default_rng(0).permutation(len(self.first))
        if not self.differs(self.scores(self.fitted, self.test.samples[order])[np.argsort(order)]):
            return ""
        return "Scores change when the samples are shuffled. Let each depend on its own sample, not on its position."

    def inputs_untouched(self) -> str:
        batch = self.fitted.batch_builder.batch(self.test.samples[:8])
        before = {name: tensor.clone() for name, tensor in _tensors(batch)}
        with torch.no_grad():
            self.fitted.detector.score(batch)
        for name, tensor in _tensors(batch):
            if name in before and not torch.equal(tensor, before[name]):
                return (
                    f"score changes batch.{name}, which other rows share. Use x = x / 2 in place of x /= 2, or "
                    "clone it first."
                )
        return ""

    def model_untouched(self) -> str:
        now = _lent(self.fitted)
        changed = [name for name, tensor in self.lent.items() if name not in now or not torch.equal(now[name], tensor)]
        if not changed:
            return ""
        return (
            f"context.{changed[0]} has changed. Leave it in evaluation mode, and change only a copy.deepcopy of "
            "it that setup keeps on self."
        )

    def keeps_no_state(self) -> str:
        """A run scores one set after another, and resumes between them."""
        fresh, used = self.unused(), self.unused()
        self.scores(used, self.fold.holdout_outliers)
        if not self.differs(self.scores(used, self.test.samples), self.scores(fresh, self.test.samples)):
            return ""
        return (
            "Scores depend on which batches were scored before, so in a run they would depend on the order of the "
            "sets. Keep no state between batches: learn such values in fit or calibrate."
        )

    def scoring_parameters(self) -> str:
        """A run fits once for all the rows that differ only in these, with the values of whichever comes first."""
        changes = _other_values(self.prototype)
        if not changes or self._shares_a_fit(changes):
            return ""
        culprits = [name for name, value in changes.items() if not self._shares_a_fit({name: value})] or changes
        return (
            f"The fit depends on the scoring parameter {', '.join(culprits)}, so the rows of a sweep would all get "
            "the first one's fit. Declare it without oodbench.scoring, or read it only in calibrate and score; "
            "calibrate must assign attributes, not alter them."
        )

    def _shares_a_fit(self, changes: Mapping[str, Any]) -> bool:
        try:
            other = dataclasses.replace(self.prototype, **changes)
            fitted = self.blank(other).fit(self.task())
        except Exception:  # the fit has read the other value
            return False
        with suppress(Exception):  # the other value need not suit this problem
            fitted.variant(other, self.task())
        return not self.differs(self.scores(fitted.variant(self.prototype, self.task()), self.test.samples))

    def save_and_load(self) -> str:
        """A run saves the fit before it is calibrated, and a bundle after."""
        try:
            self.fitted.save(self.folder / "variant")
        except Unstorable as error:
            return f"It cannot be cached or exported: {error}. Derive anything else in a functools.cached_property."
        loaded = [self.unused(), self.blank().load(self.folder / "variant")]
        if all(fitted and not self.differs(self.scores(fitted, self.test.samples)) for fitted in loaded):
            return ""
        return (
            "Scores change once it is saved and loaded. Keep all that is learnt on self, or in its modules' "
            "parameters and buffers."
        )

    def extension(self) -> str:
        """`oodbench update` keeps the old threshold of a detector that says that an update can only lower scores."""
        fitted = self.unused()
        if not fitted.detector.extension_only_lowers_scores():
            return ""
        before = self.scores(fitted, self.test.samples)
        nothing = self.fold.train[:0]
        for added in (self.fold.holdout, self.fold.holdout_outliers[:1], self.fold.outliers):  # all given as good
            fold = Fold("update", added, nothing, nothing, nothing, {})
            fitted = fitted.extend(dataclasses.replace(self.task(), fold=fold))
            after = self.scores(fitted, self.test.samples)
            if self.differs(np.maximum(before, after), before):
                return (
                    "extend_fit raises some scores, so an updated bundle would break its false-alarm rate. Keep all "
                    "that was fitted and only add to it, or let extension_only_lowers_scores return False."
                )
            before = after
        return ""

    def direction(self) -> str:
        if (auroc := compute_metrics(self.test.is_ood, self.first)["auroc"]) >= REVERSED_BELOW:
            return ""
        if self.extractors and self.exposed:  # some sound scores are fooled by one kind of classifier, but not by both
            other = _Trial(self.prototype, self.folder / "plain", self.kind, exposed=False)
            return other.fits() or other.finite_scores() or other.direction()
        return (
            f"Obvious anomalies get the lower scores (AUROC {auroc:.2f}). Higher must mean more anomalous: "
            "negate the score, or ask for longer training in `check_params`."
        )


def _lent(fitted: Fitted) -> dict[str, Tensor]:
    modules = {name: module for name, module in fitted.detector.context.modules.items() if name != "encoder"}
    return {f"{name}'s {key}": t.clone() for name, m in modules.items() for key, t in m.state_dict().items()}


def _other_values(prototype: Detector) -> dict[str, Any]:
    """Returns another value for each scoring parameter, such that the detector accepts them all together."""
    changes: dict[str, Any] = {}
    for name, value in scoring_parameters(prototype).items():
        for other in _alternatives(value, typing.get_type_hints(type(prototype))[name]):
            with suppress(Exception):
                dataclasses.replace(prototype, **changes, **{name: other})
                changes[name] = other
                break
    return changes


def _alternatives(value: Any, hint: Any) -> list[Any]:
    if typing.get_origin(hint) is Literal:
        return [option for option in typing.get_args(hint) if option != value]
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, int | float):
        half = value // 2 if isinstance(value, int) else value / 2
        return [other for other in (half, 2 * value, value + 1) if other not in (0, value)]
    if isinstance(value, str | tuple | list):
        return [value[:-1] or 2 * value]
    return [2] if value is None else []


def _tensors(batch: Batch) -> Iterator[tuple[str, Tensor]]:
    for name in ("inputs", "scenes", "features", "logits", "maps", "meta"):
        try:
            value = getattr(batch, name)
        except LookupError:
            continue
        parts = {"": value} if isinstance(value, Tensor) else value if isinstance(value, Mapping) else vars(value)
        yield from ((f"{name}[{key!r}]" if key else name, tensor) for key, tensor in parts.items())


def check(
    detector: str | Detector | type[Detector],
    params: Mapping[str, Any] | None = None,
    plugins: Sequence[str | Path] = (),
) -> list[Finding]:
    """Checks a registered name, a class or an instance. It stops if the detector cannot fit or score.

    A name or class is built with short training and its `check_params`. `params` are dotted keys that go over those.
    """
    prototype = _built(Registry(plugins).load("detectors", detector) if isinstance(detector, str) else detector, params)
    findings: list[Finding] = []
    with tempfile.TemporaryDirectory() as folder, seeded(0):
        trial = _suitable(prototype, Path(folder))
        essential = [trial.fits, trial.finite_scores]
        others = [trial.repeats, trial.batch_sizes, trial.order, trial.inputs_untouched, trial.model_untouched]
        others += [trial.keeps_no_state, trial.scoring_parameters, trial.save_and_load, trial.extension]
        others += [trial.direction]
        for step in (*essential, *others):
            findings.append(Finding(step.__name__.replace("_", " "), _outcome(step)))
            if step in essential and not findings[-1].passed:
                break
    return findings


def _built(given: Detector | type[Detector], params: Mapping[str, Any] | None) -> Detector:
    settings: Mapping[str, Any] = {}
    if not isinstance(given, Detector):
        long = [field.name for field in dataclasses.fields(given) if isinstance(field.default, Training)]
        short = {name: {"steps": STEPS, "batch_size": 16, "validations": 2} for name in long}
        settings = layers.merge(short, given.check_params)
    for key, value in (params or {}).items():
        settings = layers.merge(settings, layers.nest(key, value))
    if isinstance(given, Detector):
        return build(type(given), settings, "params", Path(), given) if settings else given
    return build(given, settings, "params", Path())


def _suitable(prototype: Detector, folder: Path) -> _Trial:
    """Returns a trial on the first kind of input that the detector does not skip."""
    for kind in ["sequence"] if "sequences" in prototype.needs else ["image", "grey"]:
        trial = _Trial(prototype, folder / kind, kind)
        with suppress(Exception):  # a mistake is reported by the first check
            trial.blank()
            return trial
    return trial


def _outcome(step: Callable[[], str]) -> str:
    try:
        return step()
    except Skip as reason:
        return f"It skips the check's problem ({reason}). Give it `check_params` that suit 32×32 images."
    except Exception as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename != inspect.getfile(Fitted)]
        own = [frame for frame in frames if frame.name in ("setup", "fit", "calibrate", "score")]
        where = f" in {own[0].name} ({Path(own[0].filename).name}, line {own[0].lineno})" if own else ""
        advice = {
            "batch_sizes": " A batch may hold a single sample: give squeeze a dimension.",
            "finite_scores": " Return one finite number for each sample, as a tensor of shape (len(batch),).",
            "save_and_load": " Build modules in setup, with shapes that do not depend on the fit.",
        }
        return f"{describe(error)}{where}.{advice.get(step.__name__, '')}"


def assert_conforms(
    detector: str | Detector | type[Detector],
    params: Mapping[str, Any] | None = None,
    plugins: Sequence[str | Path] = (),
) -> None:
    """Runs `check`, and fails the calling test with all that it found."""
    __tracebackhide__ = True
    if failed := [finding for finding in check(detector, params, plugins) if not finding.passed]:
        raise AssertionError("\n".join(f"{finding.check}: {finding.problem}" for finding in failed))
