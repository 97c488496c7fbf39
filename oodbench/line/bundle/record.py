"""What bundle.json holds, as pydantic models."""

from typing import Any, Literal

from oodbench.run_directory.records import Record


class ComponentRecord(Record):
    """A detector, backbone or locator. A bundle only names it: the code is the installed plugin's."""

    use: str
    provider: str
    params: dict[str, Any]
    state: str | None = None  # a backbone's weights file, unless those are a hub file
    name: str | None = None  # a backbone's name in the protocol, by which a detector's members ask for it


class RateRecord(Record):
    value: float
    low: float
    high: float
    events: int
    samples: int
    parts: int


class MistakesRecord(Record):
    false_alarm: RateRecord | None
    miss: RateRecord | None


class ReviewRecord(Record):
    """The band from `value` up to the threshold, and the shares of held-out samples that land in it."""

    value: float
    target: float
    good: RateRecord
    bad: RateRecord | None
    passed: RateRecord | None  # the bad samples below the band


class ThresholdRecord(MistakesRecord):
    false_alarm: RateRecord
    value: float
    rule: Literal["false_alarm", "recall", "youden"]
    target: float | None
    per: Literal["image", "part"] = "image"
    review: ReviewRecord | None = None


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


class UpdateRecord(Record):
    """How many images one `oodbench update` added, and which set the threshold."""

    good: int
    bad: int
    # The bundle's images, --calibrate-on, or none; "new" is a share of --good, in bundles that earlier releases wrote.
    threshold_from: Literal["kept", "given", "unchanged", "new"]


class OnnxRecord(Record):
    """How an ONNX file's scores compared with the bundle's."""

    compared: int
    largest_difference: float
    sets_threshold: bool  # the file's own scores do


class FittedRecord(Record):
    """All that rebuilds the `Fitted`, beside the files."""

    detector: ComponentRecord
    backbones: list[ComponentRecord]
    problem: dict[str, Any]  # the fields of `Problem`
    seed: int


class BundleRecord(FittedRecord):
    name: str
    oodbench: str  # the version that exported it
    probe: float | None  # the score of the first test pattern
    patterns: dict[str, Any] | None = None  # the scores of all the test patterns, and the device that gave them
    table: dict[str, Any] | None  # the keys of the protocol's table that scoring needs
    locator: ComponentRecord | None
    input: dict[str, Any]  # the protocol's
    grey: bool | None = None  # whether it was fitted on grey images, whatever `input.channels` is
    precision: str
    threshold: ThresholdRecord
    tested: MistakesRecord | None  # on the run's test set, unless it was fitted again
    heat: list[float] | None  # a good image's typical pixel, and the peak that good images seldom pass
    refitted: bool
    trained_on: int
    run: dict[str, Any]  # where it comes from, and its AUROC there
    warnings: list[str] = []
    frame_check: FrameLimits | None = None
    kept_images: int = 0  # held-out images in the bundle
    updates: list[UpdateRecord] = []
    onnx: OnnxRecord | None = None  # only in an ONNX file's metadata
