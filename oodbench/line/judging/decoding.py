"""From an image to the decoded rows that a bundle scores."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from oodbench.contract.kinds import SampleKind
from oodbench.contract.members import all_needs
from oodbench.data.decoding import in_memory
from oodbench.data.folds.splits import Problem
from oodbench.data.images import preprocess
from oodbench.data.images.framing import Frame, located_input, padded_box
from oodbench.data.labels import boxes
from oodbench.data.parts.feature_rules import FeatureRules
from oodbench.data.parts.locating import best_box
from oodbench.data.pixels import decode_sample
from oodbench.data.samples import Details, Samples
from oodbench.data.sources.tables import normalise
from oodbench.engine.fitted import Fitted
from oodbench.errors import InputError, describe, suggest
from oodbench.line.bundle.record import BundleRecord
from oodbench.line.judging.defects import Box
from oodbench.line.judging.frame_check import FrameCheck
from oodbench.line.judging.inputs import Part
from oodbench.protocol.schema import Input
from oodbench.report.content.text import join


@dataclass
class Verdict:
    file: str
    score: float = math.nan
    p_value: float = math.nan
    verdict: str = "error"  # until it has a score, so that nothing passes by default
    error: str = ""
    feature: str = ""
    pixels: np.ndarray | None = field(default=None, repr=False)  # C×H×W, as the detector saw them
    heat: np.ndarray | None = field(default=None, repr=False)  # H×W
    original_heat: np.ndarray | None = field(default=None, repr=False)  # the same, over the upright original image
    warning: str = ""  # while the latest scores are unlike those of the calibration
    boxes: list[Box] = field(default_factory=list)  # around a bad part's defects, in the upright original's pixels
    missed: bool = False  # the error is that the locator did not find what it should


class NotLocated(InputError):
    """The locator found nothing in an image, or too little to tell its template."""


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    """Returns the verdict that stands for an image with several features: an error, or else the highest score's."""
    return max(verdicts, key=lambda verdict: math.inf if verdict.error else verdict.score)


@dataclass
class DecodedPart:
    verdict: Verdict
    feature: int = 0
    template: int = 0
    box: Sequence[float] = boxes.WHOLE
    scene: np.ndarray | None = None
    frame: Frame | None = None
    fault: str = ""  # what the frame check found


@dataclass(frozen=True)
class PartDecoder:
    """Finds a part's features if need be, and decodes each as evaluation did."""

    inputs: Input
    problem: Problem
    table: Any  # as the manifest has it
    told: bool  # whether the detector reads each row's feature and template
    locator: Any = None
    start: Callable[[], Callable[[Any], np.ndarray]] | None = None  # opens the locator when it is first needed
    frame_check: FrameCheck | None = None

    @classmethod
    def of(cls, record: BundleRecord, fitted: Fitted, folder: Path) -> "PartDecoder":
        """Returns the decoder of a bundle in this folder, without its locator."""
        inputs, problem = located_input(Input(**record.input), folder), fitted.problem
        check = FrameCheck.of(record.frame_check, inputs, problem.boxed) if record.frame_check else None
        return cls(inputs, problem, record.table, "meta" in all_needs(fitted.detector), frame_check=check)

    @functools.cached_property
    def rules(self) -> FeatureRules:
        return FeatureRules(self.table or {})

    @property
    def needed(self) -> list[str]:
        """What the caller must say about each row, since the bundle cannot find it out."""
        problem, reads = self.problem, self.told
        needed = {
            "feature": (reads and problem.features) or (problem.boxed and self.rules.pads),
            "template": reads and problem.templates and not self.rules.templates,
            "box": problem.boxed,
        }
        return [] if self.locator else [key for key, is_needed in needed.items() if is_needed]

    def require_whole_images(self, what: str) -> None:
        """Raises an error unless an image file is all that a verdict takes."""
        if self.inputs.kind != "image":
            raise InputError(f"{what} is for images, and this bundle scores sequences.")
        if self.needed:
            raise InputError(f"{what} gives images alone, and this bundle must be told each one's {join(self.needed)}.")

    def rows(self, part: Part) -> list[DecodedPart]:
        if missing := [key for key in self.needed if getattr(part, key) is None]:
            raise InputError(
                f"This bundle must be told the {' and '.join(missing)} of each row. Give it a table with the same "
                "columns as the one it was fitted on, or oodbench.Part objects."
            )
        if part.feature and self.rules.rename:
            part = dataclasses.replace(part, feature=self.rules.name(part.feature))
        locate = self.start() if self.locator and self.start and part.box is None else None
        fault = ""
        try:
            item = part.image if self.inputs.kind == "sequence" else preprocess.open_image(part.image, self.inputs)
            if self.frame_check and not self._sees_the_frame:
                fault = self.frame_check.fault(item)
            rows = [self._decoded(item, one) for one in (self._located(part, locate(item)) if locate else [part])]
            if self.frame_check and self._sees_the_frame:
                fault = self.frame_check.fault(item, rows[0].verdict.pixels)
        except Exception as error:
            verdict = Verdict(str(part.name), error=describe(error), feature=part.feature or "")
            verdict.missed = isinstance(error, NotLocated)
            rows = [DecodedPart(verdict)]
        return [dataclasses.replace(row, fault=fault) for row in rows]

    @property
    def _sees_the_frame(self) -> bool:
        """Whether the detector's input is what the frame check measures, so that one resizing serves both."""
        return not self.problem.boxed and self.inputs.exposure == "keep"

    def _located(self, part: Part, detections: np.ndarray) -> list[Part]:
        """Returns a part for the given feature, or for each feature of the template that best fits what was found."""
        names, templates = self.problem.features or ("",), self.problem.templates
        found = [best_box(detections, index, self.locator.confidence) for index in range(len(names))]
        seen, holds = {i for i, box in enumerate(found) if box is not None}, self.table["template_features"]
        wanted, template = sorted(seen), part.template or self.rules.template(part.feature or "")
        if templates:
            misfits = [len(seen ^ set(features)) for features in holds]
            if not template and misfits.count(min(misfits)) > 1 and self.told:
                raise NotLocated("the features that were found fit several templates; say which it is in a table")
            template = template or templates[misfits.index(min(misfits))]
            wanted = holds[_index("template", template, templates)]
        if part.feature:
            wanted = [_index("feature", part.feature, self.problem.features)]
        elif not seen:
            raise NotLocated("the locator found nothing")
        cut = [None if box is None else box.tolist() for box in found]
        return [dataclasses.replace(part, feature=names[index], template=template, box=cut[index]) for index in wanted]

    def _decoded(self, item: Any, part: Part) -> DecodedPart:
        problem, verdict = self.problem, Verdict(str(part.name), feature=part.feature or "")
        inputs = self.inputs.once_read
        row = DecodedPart(verdict, *indices_of(part, problem, self.rules))
        if self.locator and problem.features and not part.feature:
            raise InputError("a box needs its feature")
        if not problem.boxed:
            verdict.pixels = decode_sample(item, inputs)
            if self.inputs.kind == "image":
                row.frame = Frame.of(item.size, self.inputs)
        elif part.box is None:
            verdict.error = f"the locator did not find {part.feature or 'the part'}"
            verdict.missed = True
        elif len(part.box) != 4 or not boxes.is_valid(np.array([part.box], float))[0]:
            verdict.error = f"the box {list(part.box)} is not left, top, right and bottom within 0 and 1"
        else:
            row.box, row.scene = part.box, preprocess.prepare(item, inputs.scene)
            region = preprocess.Region(item, part.box, self.rules.pad(verdict.feature))
            verdict.pixels = preprocess.prepare(region, inputs)
            row.frame = Frame(item.size, padded_box(item.size, region.box, region.pad))
        return row


def indices_of(part: Part, problem: Problem, rules: FeatureRules) -> tuple[int, int]:
    """Returns the positions of the part's feature and template among those of the problem."""
    feature = _index("feature", part.feature, problem.features)
    return feature, _index("template", rules.template(part.feature or "") or part.template, problem.templates)


def _index(kind: str, name: str | None, known: Sequence[str]) -> int:
    if name and known and normalise(name) not in known:
        raise InputError(f"the bundle knows no {kind} '{name}'. {suggest(name, known)}")
    return known.index(normalise(name)) if name and known else 0


def as_samples(rows: Sequence[DecodedPart], problem: Problem, kind: SampleKind) -> Samples:
    """Returns decoded rows as a `Fitted` takes them."""
    names = [row.verdict.file for row in rows]
    column = {key: np.array([getattr(row, key) for row in rows]) for key in ("feature", "template", "box", "scene")}
    scenes = in_memory(column["scene"], names) if problem.boxed else None
    details = Details(problem.features, problem.templates, column["feature"], column["template"], column["box"], scenes)
    return in_memory(np.array([row.verdict.pixels for row in rows]), names, details, kind)
