"""What bundle.json holds, in today's form. `upgrade.py` brings the bundles of earlier releases to it."""

from typing import Any, Literal

from oodbench.data.folds.fold import Problem
from oodbench.files.record import Record
from oodbench.protocol.schema import Input
from oodbench.stats.thresholds.conformal import MOST_MISSES

MODEL_DIGITS = 16  # of the hash that names a model


class ComponentRecord(Record):
    """A detector, backbone or locator. A bundle only names it: the code is the installed plugin's."""

    use: str
    provider: str  # the package or plugin file that offers it
    params: dict[str, Any]  # by the names of its fields
    member_providers: dict[str, str] = {}  # the provider of each detector that it holds


class BackboneRecord(ComponentRecord):
    """A backbone, with the file of its weights."""

    name: str  # in the protocol. A detector's members ask for it by this name
    state: str | None  # None if the weights are a hub file


class TableSettings(Record):
    """The keys of the protocol's `data.table` with which a bundle reads new tables and finds features."""

    file: str = "file"
    encoding: str | None = None
    header: bool = True
    label: str = "label"
    good: list[str] = []
    bad: list[str] | None = None
    annotations: str | None = None
    group: str | None = None
    group_pattern: str | None = None
    view_marks: list[str] | None = None
    feature: str | None = None
    template: str | None = None
    box: list[str] | None = None
    box_format: Literal["xyxy", "xywh", "yolo"] = "xyxy"
    pad: float = 0.0
    rename: dict[str, str] = {}
    templates: dict[str, list[str]] = {}
    feature_pad: dict[str, float] = {}
    variant: str | None = None
    by: list[str] | None = None
    order: list[str] | None = None
    template_features: list[list[int]] = []  # no key of the protocol: for each template, the positions of its features


class RateRecord(Record):
    """A share of held-out samples, with its 95% interval and the counts behind it."""

    value: float
    low: float
    high: float
    events: int
    samples: int
    parts: int


class PartMistakesRecord(Record):
    """The rates of whole parts, each of which is flagged if any of its images is. None if it was not measured."""

    false_alarm: RateRecord | None
    miss: RateRecord | None


class MistakesRecord(Record):
    """The rates of single images. None if there were no samples to measure one on."""

    false_alarm: RateRecord | None
    miss: RateRecord | None
    per_part: PartMistakesRecord


class ReviewRecord(Record):
    """The band from `value` up to the threshold, and the shares of held-out samples that land in it."""

    value: float
    target: float
    good: RateRecord
    bad: RateRecord | None
    passed: RateRecord | None  # the bad samples below the band


class ThresholdRecord(MistakesRecord):
    """The threshold, the rule that set it, and its mistakes on the samples that set it."""

    false_alarm: RateRecord
    value: float
    rule: Literal["false_alarm", "recall", "youden"]
    target: float | None
    per: Literal["image", "part"] = "image"
    review: ReviewRecord | None = None
    leave_one_out: bool = False  # training samples set it too, each scored by a fit without it
    robust: bool = False  # good samples that stand out do not raise it
    standing_out: int = 0  # how many do, if they set it or would have without `robust`

    def verdict_on(self, score: float) -> str:
        """Returns `good`, `review` or `bad`."""
        if score > self.value:
            return "bad"
        return "review" if self.review and score > self.review.value else "good"


class VariantRecord(Record):
    """One of the products that a bundle judges. Its rates are those of frames that come with its name."""

    parts: int  # held-out good ones
    threshold: ThresholdRecord | None  # None if those are too few
    tested: MistakesRecord | None
    frames: int = 0  # good ones, each of which was compared with those of all other parts
    recognised: int = 0  # of those


def source_of_misses(threshold: ThresholdRecord, tested: MistakesRecord | None) -> MistakesRecord:
    """Returns the rates whose misses the card states: the test set's, unless bad samples set the threshold."""
    return threshold if tested is None or threshold.rule == "recall" else tested


class PatternsRecord(Record):
    """The scores of the test patterns at export. None where the detector gave none."""

    device: str | None  # such as cpu or cuda. None if it is not known
    scores: list[float | None]


class FrameLimits(Record):
    """A frame outside these is not judged. `frame_check.Measures` says what is measured."""

    width: int  # of a training image
    height: int
    narrowest: float  # width over height
    widest: float
    darkest: float
    brightest: float
    contrast: float  # this and the details are the least that pass
    detail_across: float
    detail_down: float
    refused: int = 0  # of the held-out good frames
    tried: int = 0


class AurocRecord(Record):
    """An AUROC with its 95% interval."""

    value: float
    ci_low: float
    ci_high: float


class SourceRunRecord(Record):
    """The run that a bundle was exported from, and the detector's result there."""

    name: str
    profile: str | None
    fingerprint: str
    auroc: AurocRecord
    picked_from: int = 1  # the interval allows for picking the best of so many rows
    measured_on: str  # in words, such as "the test folds"
    latency: str = ""  # in words, such as "48 ms on 1 thread of AMD EPYC". Empty if it was not measured


class KnownBadRecord(Record):
    """What an update did to bad images that it did not learn from."""

    images: int
    flagged_before: int
    flagged_after: int
    lost: int  # flagged before, and not after


class UpdateRecord(Record):
    """How many images one `oodbench update` added, and which set the threshold."""

    good: int
    bad: int
    # The bundle's images, --calibrate-on, or none; "new" is a share of --good, in bundles that earlier releases wrote.
    threshold_from: Literal["kept", "given", "unchanged", "new"]
    from_model: str = ""  # the bundle that was updated. This and the time are empty if they were not recorded
    time: str = ""
    confirmed: int = 0  # good images that looked bad, and were taken because of --confirm
    known_bad: KnownBadRecord | None = None  # None if there were no such images


class OnnxRecord(Record):
    """How an ONNX file's scores compared with the bundle's, and what judging with it must know."""

    compared: int
    largest_difference: float
    sets_threshold: bool  # the file's own scores do
    auroc: float | None = None  # on the compared images, if there were good and bad ones
    bundle_auroc: float | None = None  # on the same
    int8: list[str] = []  # the names of the backbones that are quantised
    reads_meta: bool = False  # whether the detector reads each sample's feature and template
    patterns: list[float | None] = []  # the file's scores of test patterns. None where it gave none
    batched: bool = False  # it takes a batch of the model's inputs, and not one image from a camera
    in_turn: bool = False  # it scores the samples of a batch one after another


class ClassifierRecord(Record):
    """The classifier that a bundle guards. The rates are of right predictions, and None without held-out labels."""

    classes: list[str]  # a name for each logit
    accuracy: RateRecord | None = None
    accepted_accuracy: RateRecord | None = None  # among the samples whose verdict is good


class FittedRecord(Record):
    """All that rebuilds the `Fitted`, beside the files."""

    detector: ComponentRecord
    backbones: list[BackboneRecord]
    problem: Problem
    seed: int
    classifier: ClassifierRecord | None = None  # if its verdicts come with a prediction


class StoredFitRecord(FittedRecord):
    """A fit with its input and its check, but with no threshold."""

    name: str
    oodbench: str  # the version that wrote it
    input: Input
    kind_provider: str = "oodbench"  # the package or plugin file that offers `input.kind`
    precision: str
    patterns: PatternsRecord
    trained_on: int
    warnings: list[str] = []


class SavedFitRecord(StoredFitRecord):
    """The whole of the manifest that `oodbench.Fitted.save` writes."""

    threshold: ThresholdRecord | None
    heat: list[float] | None  # as in a bundle
    obstacle: str  # why its holdout sets no threshold
    labels: list[str]  # the names that the data's labels stand for
    label_aliases: list[str] = []  # other names for those, which its data had
    scale: str | None  # of the training images


class BundleRecord(StoredFitRecord):
    """The whole of bundle.json."""

    model: str = ""  # a hash that every export and update changes. Empty until the file is about to be written
    made: str = ""  # when it was exported or last updated. Empty if that was not recorded
    grey: bool | None = None  # whether it was fitted on grey images, whatever `input.channels` is. None if not known
    table: TableSettings | None
    locator: ComponentRecord | None
    threshold: ThresholdRecord  # with variants: the lowest of their thresholds, and the rates of all together
    tested: MistakesRecord | None  # on the run's test set, if it had a fixed one
    variants: dict[str, VariantRecord] = {}
    by: dict[str, dict[str, MistakesRecord]] = {}  # for each of the table's `by` columns, and each of its values
    # A good image's typical pixel, and the peak that good images seldom pass. None unless its heat maps find defects.
    heat: list[float] | None
    refitted: bool
    run: SourceRunRecord | None  # None if it comes from `oodbench.fit`
    frame_check: FrameLimits | None = None
    kept_images: int = 0  # held-out images in the bundle
    updates: list[UpdateRecord] = []
    onnx: OnnxRecord | None = None  # only in an ONNX file's metadata

    @property
    def source_of_misses(self) -> MistakesRecord:
        """The rates whose misses the card states."""
        return source_of_misses(self.threshold, self.tested)

    @property
    def has_learnt_since_export(self) -> bool:
        """Whether an update has added images to the fit. People pick such images from its mistakes."""
        return any(update.good or update.bad for update in self.updates)

    @property
    def misses_most_bad_parts(self) -> bool:
        """Whether the card expects that. Only parts are judged so: a guard that misses most outliers may still help."""
        misses = self.source_of_misses.miss
        return bool(self.table and misses and misses.value > MOST_MISSES)

    @property
    def thresholds(self) -> dict[str, ThresholdRecord]:
        """That of each variant which has one. A bundle without variants has its own under an empty name."""
        if not self.variants:
            return {"": self.threshold}
        return {name: variant.threshold for name, variant in self.variants.items() if variant.threshold}

    @property
    def threshold_values(self) -> dict[str, float]:
        """The values of `thresholds`."""
        return {name: threshold.value for name, threshold in self.thresholds.items()}
