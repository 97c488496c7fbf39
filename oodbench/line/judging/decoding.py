"""Decodes a `Part` into the samples that a bundle scores: one for the whole image, or one for each feature."""

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from PIL import Image

from oodbench.contract.members import all_needs
from oodbench.data.decoding import in_memory
from oodbench.data.folds.fold import Problem
from oodbench.data.images import preprocess
from oodbench.data.images.framing import Frame, located_input, padded_box
from oodbench.data.labels import boxes
from oodbench.data.parts.feature_rules import FeatureRules
from oodbench.data.sample_store import decode_sample
from oodbench.data.samples import Details, Samples
from oodbench.data.sources.tables import normalise
from oodbench.errors import InputError, describe, suggest
from oodbench.line.bundle.record import BundleRecord, TableSettings
from oodbench.line.judging.frame_check import FrameCheck, Resized
from oodbench.line.judging.inputs import Part
from oodbench.line.judging.locating import LazyLocator, NotLocated, closest_templates
from oodbench.line.judging.variants import Variants, known_variant
from oodbench.line.judging.verdict import Verdict
from oodbench.protocol.schema import Input
from oodbench.set_names import VARIANT

if TYPE_CHECKING:
    from oodbench.engine.fitted import Fitted


class Original(NamedTuple):
    """A whole image: as it was given, and opened."""

    item: Any
    picture: Image.Image


@dataclass
class DecodedSample:
    """One input of the detector. Its verdict holds the pixels, or else the error, and has no score yet."""

    verdict: Verdict
    feature: int = 0  # positions among the problem's features and templates
    template: int = 0
    box: Sequence[float] = boxes.WHOLE
    scene: np.ndarray | None = None  # the whole image beside a crop
    frame: Frame | None = None  # where the pixels lie in the original
    original: Original | None = None  # if the decoder keeps them
    frame_fault: str = ""  # what the frame check found, or why it has no threshold. It is scored all the same
    doubt: str = ""  # why it cannot pass, though it can be judged bad


@dataclass(frozen=True)
class PartDecoder:
    """Decodes parts as the run did, after finding their features if the bundle has a locator."""

    inputs: Input
    problem: Problem
    table: TableSettings
    reads_meta: bool  # whether the detector reads each sample's feature and template
    frame_check: FrameCheck | None
    locator: LazyLocator | None
    variants: Variants | None
    keeps_originals: bool = False  # for a scorer that does its own preprocessing

    @classmethod
    def of(
        cls, record: BundleRecord, fitted: "Fitted | None", folder: Path, locator: LazyLocator | None = None
    ) -> Self:
        """Returns the decoder of the bundle that is unpacked in this folder. An ONNX file has no `fitted`."""
        inputs = located_input(record.input, folder)
        frame_check = None
        if record.frame_check:
            frame_check = FrameCheck.of(record.frame_check, inputs, record.problem.boxed)
        reads_meta = "meta" in all_needs(fitted.detector) if fitted else bool(record.onnx and record.onnx.reads_meta)
        variants = Variants.of(record, folder) if record.variants else None
        return cls(inputs, record.problem, record.table or TableSettings(), reads_meta, frame_check, locator, variants)

    @functools.cached_property
    def rules(self) -> FeatureRules:
        """What the protocol said about each feature."""
        return FeatureRules(self.table.to_dict())

    @property
    def needed(self) -> list[str]:
        """Those of `feature`, `template` and `box` that each part must state, since the bundle cannot find them."""
        if self.locator:
            return []
        needed = []
        if (self.reads_meta and self.problem.features) or (self.problem.boxed and self.rules.pads):
            needed.append("feature")
        if self.reads_meta and self.problem.templates and not self.rules.templates:
            needed.append("template")
        if self.problem.boxed:
            needed.append("box")
        return needed

    def missing_in(self, part: Part) -> list[str]:
        """Returns those of `needed` that the part does not state."""
        return [key for key in self.needed if getattr(part, key) is None]

    def require_images(self, command: str) -> None:
        """Raises an error unless the bundle's samples are images."""
        if not self.inputs.sample_kind.is_image:
            raise InputError(f"{command} takes images, and this bundle's kind of sample is '{self.inputs.kind}'.")

    def decode(self, part: Part) -> list[DecodedSample]:
        """Returns the part's samples. Whatever is wrong with its image becomes a sample with an error."""
        missing = self.missing_in(part)
        if missing:
            raise InputError(
                f"This bundle must be told the {' and '.join(missing)} of each row. Give it a table with the same "
                "columns as the one it was fitted on, or oodbench.Part objects."
            )
        if part.feature and self.rules.rename:
            part = dataclasses.replace(part, feature=self.rules.name(part.feature))
        if self.locator and part.box is None:
            self.locator.start()  # a failure to start is raised, since it is no fault of this image

        frame_fault = ""
        try:
            named = self._named_variant(part)
            if not self.problem.boxed:
                return [self._with_variant(self._whole(part), named)]
            image = preprocess.open_image(part.image, self.inputs)
            frame_fault = self._frame_fault(image)
            samples = [self._crop(boxed, image) for boxed in self._with_boxes(part, image)]
        except Exception as error:
            return [dataclasses.replace(_undecoded(part, error), frame_fault=frame_fault)]
        return [self._with_variant(dataclasses.replace(sample, frame_fault=frame_fault), named) for sample in samples]

    def as_samples(self, decoded: Sequence[DecodedSample]) -> Samples:
        """Returns samples that were decoded without an error, as a `Fitted` takes them."""
        names = [sample.verdict.file for sample in decoded]
        scenes = None
        if self.problem.boxed:
            scenes = in_memory(np.array([sample.scene for sample in decoded]), names)
        details = Details(
            features=self.problem.features,
            templates=self.problem.templates,
            feature=np.array([sample.feature for sample in decoded]),
            template=np.array([sample.template for sample in decoded]),
            box=np.array([sample.box for sample in decoded]),
            scenes=scenes,
        )
        pixels = np.array([sample.verdict.pixels for sample in decoded])
        columns = {VARIANT: np.array([sample.verdict.variant for sample in decoded])} if self.variants else {}
        return dataclasses.replace(in_memory(pixels, names, details, self.inputs.sample_kind), columns=columns)

    def _named_variant(self, part: Part) -> str | None:
        if part.variant is None or part.variant == "":
            return None
        return known_variant(str(part.variant), self.variants.recogniser.names if self.variants else ())

    def _with_variant(self, sample: DecodedSample, named: str | None) -> DecodedSample:
        """Gives the sample's verdict its variant. A faulty frame is not recognised as any."""
        verdict = sample.verdict
        frame = sample.scene if self.problem.boxed else verdict.pixels
        verdict.variant = named or ""
        if not self.variants or frame is None or sample.frame_fault:
            return sample
        verdict.variant, sample.frame_fault, sample.doubt = self.variants.settle(frame, named)
        return sample

    def _new_sample(self, part: Part) -> DecodedSample:
        feature, template = indices_of(part, self.problem, self.rules)
        return DecodedSample(_blank_verdict(part), feature, template)

    def _whole(self, part: Part) -> DecodedSample:
        sample = self._new_sample(part)
        if not self.inputs.sample_kind.is_image:
            sample.verdict.pixels = self._decode_other_kind(part.image)
            return sample
        image = preprocess.open_image(part.image, self.inputs)
        pixels = decode_sample(image, self.inputs.once_read)
        sample.verdict.pixels = pixels
        sample.frame = Frame.of(image.size, self.inputs)
        sample.original = Original(part.image, image) if self.keeps_originals else None
        # The frame check measures the same pixels, unless their exposure was evened out. That saves a resizing.
        sample.frame_fault = self._frame_fault(Resized(image.size, pixels) if self.inputs.exposure == "keep" else image)
        return sample

    def _decode_other_kind(self, item: object) -> np.ndarray:
        """Decodes a sample that is no image. Most such kinds cannot open a file, and then the error says what to do."""
        try:
            return decode_sample(item, self.inputs)
        except Exception as error:
            if not isinstance(item, Path):
                raise
            samples = "strings" if self.inputs.sample_kind.is_text else "arrays"
            raise InputError(
                f"the kind of sample '{self.inputs.kind}' could not read this file. In Python, give its samples to "
                f"Bundle.score as {samples} ({describe(error)})"
            ) from error

    def _crop(self, part: Part, image: Image.Image) -> DecodedSample:
        sample = self._new_sample(part)
        verdict = sample.verdict
        if self.locator and self.problem.features and not part.feature:
            raise InputError("a box needs its feature")
        if part.box is None:
            verdict.error = f"the locator did not find {part.feature or 'the part'}"
            verdict.missed = True
        elif not is_valid_box(part.box):
            verdict.error = f"the box {list(part.box)} is not left, top, right and bottom within 0 and 1"
        else:
            inputs = self.inputs.once_read
            region = preprocess.Region(image, part.box, self.rules.pad(verdict.feature))
            verdict.pixels = preprocess.prepare(region, inputs)
            sample.box = part.box
            sample.scene = preprocess.prepare(image, inputs.scene)
            sample.frame = Frame(image.size, padded_box(image.size, region.box, region.pad))
            sample.original = Original(part.image, image) if self.keeps_originals else None
        return sample

    def _frame_fault(self, image: Image.Image | Resized) -> str:
        return self.frame_check.fault(image) if self.frame_check else ""

    def _with_boxes(self, part: Part, image: Image.Image) -> list[Part]:
        """Returns the part once for each feature to judge, with that feature's box, or None if it was not found.

        Those are the feature that the part names, or else those of its template, or else all that were found.
        """
        if part.box is not None or not self.locator:
            return [part]
        names = self.problem.features or ("",)
        found = self.locator.find(image, len(names))
        template = self._template_of(part, set(found))
        if part.feature:
            wanted = [_position("feature", part.feature, self.problem.features)]
        elif not found:
            raise NotLocated("the locator found nothing")
        elif self.problem.templates:
            wanted = self.table.template_features[_position("template", template, self.problem.templates)]
        else:
            wanted = sorted(found)
        return [
            dataclasses.replace(part, feature=names[feature], template=template, box=found.get(feature))
            for feature in wanted
        ]

    def _template_of(self, part: Part, found: set[int]) -> str | None:
        """Returns the template that the part or its feature names, or else the one that fits the found features."""
        template = part.template or self.rules.template(part.feature or "")
        if template or not self.problem.templates:
            return template
        features_of = dict(zip(self.problem.templates, self.table.template_features, strict=True))
        candidates = closest_templates(found, features_of)
        if len(candidates) > 1 and self.reads_meta:
            raise NotLocated("the features that were found fit several templates; say which it is in a table")
        return candidates[0]


def _blank_verdict(part: Part) -> Verdict:
    part_id = part.name if part.id is None else part.id
    return Verdict(str(part.name), feature=part.feature or "", id=str(part_id))


def _undecoded(part: Part, error: Exception) -> DecodedSample:
    verdict = _blank_verdict(part)
    verdict.error = describe(error)
    verdict.missed = isinstance(error, NotLocated)
    return DecodedSample(verdict)


def is_valid_box(box: Sequence[float]) -> bool:
    """Returns whether these are a left, top, right and bottom within 0 and 1."""
    return len(box) == 4 and bool(boxes.is_valid(np.array([box], float))[0])


def indices_of(part: Part, problem: Problem, rules: FeatureRules) -> tuple[int, int]:
    """Returns the positions of the part's feature and template among those of the problem."""
    template = rules.template(part.feature or "") or part.template
    return _position("feature", part.feature, problem.features), _position("template", template, problem.templates)


def _position(what: str, name: str | None, known: Sequence[str]) -> int:
    """Returns the position of a feature's or template's name; 0 if there is none, or the bundle knows none."""
    if not name or not known:
        return 0
    if normalise(name) not in known:
        raise InputError(f"the bundle knows no {what} '{name}'. {suggest(name, known)}")
    return known.index(normalise(name))
