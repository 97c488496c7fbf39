"""What run.json holds, as pydantic models."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

FORMAT_VERSION = 1
EXTERNAL = "outside"  # the `use` of a row whose scores another tool made


class Record(BaseModel, Mapping[str, Any]):
    """A JSON object with typed fields. It is written as it was given: unknown keys stay, and no default is added.

    `record.key` is the typed value. As a mapping, `record["key"]` is the plain value that the file holds.
    """

    model_config = ConfigDict(extra="allow")

    def to_dict(self) -> dict[str, Any]:
        return self.model_dump(exclude_unset=True)

    def __getitem__(self, key: str) -> Any:
        return self.model_dump(include={key}, exclude_unset=True)[key]

    def __iter__(self) -> Iterator[str]:  # type: ignore[override]
        return iter(self.to_dict())

    def __len__(self) -> int:
        return len(self.model_fields_set)


class SourceRecord(Record):
    source: str
    credit: str
    used: int
    available: int
    official: int | None  # the size of the published set, if it is known
    hash: str
    synthetic: bool = False

    @property
    def is_partial(self) -> bool:
        return self.official not in (None, self.available)


class FoldRecord(Record):
    name: str
    train: int
    holdout: int
    outliers: int
    holdout_outliers: int


class LocatorRecord(Record):
    map50: float | None
    missed_training: int
    good: int
    missed_good: int
    bad: int
    missed_bad: int


class BackboneRecord(Record):
    name: str
    key: str
    accuracy: float | None
    classes: int
    train_seconds: float | None
    notes: list[str]


class DiagramRecord(Record):
    kind: str
    x_label: str
    y_label: str


class CellRecord(Record):
    """One seed and fold of a row. External scores have an empty key and no timings."""

    seed: int
    fold: int
    key: str
    scored: int
    fit_seconds: float = 0
    score_seconds: float = 0
    hardware: str = ""
    tuned: dict[str, Any] = {}
    pixel_metrics: dict[str, float] = {}
    used_holdout: bool = False
    left_out: int = 0  # training samples that set the threshold too, each scored by a fit without it
    calibration_parts: int = 0  # distinct parts among all the samples that set the threshold


class RowRecord(Record):
    name: str
    entry: str  # the protocol's entry, which has several rows if it is a sweep
    use: str
    status: Literal["ok", "failed", "skipped"]
    reason: str
    access: list[str]
    backbones: list[str]
    params: dict[str, Any]
    identity: str | None = None  # a digest of its code, parameters and weights
    citation: str | None = None  # None if the run did not record it
    swept: dict[str, Any]
    notes: list[str]
    diagram: DiagramRecord | None
    cells: list[CellRecord]
    no_threshold: str = ""  # why no samples may set one, and what would change that
    export_obstacles: list[str] | None = None  # for each fold, why `export` would refuse it, or "". None if unknown


class OriginRecord(Record):
    command: str
    versions: dict[str, str]


class RunRecord(Record):
    format_version: int = FORMAT_VERSION
    name: str
    profile: str | None
    command: str  # empty if the run was started from Python
    plugin_files: list[dict[str, Any]] = []  # of --plugin: each one's `path`, from `up` folders above the run directory
    notes: list[str]
    warnings: list[str] = []  # about the data
    seconds: float = 0
    cells_run: int = 0
    fingerprint: str
    protocol: dict[str, Any]  # left as it was written, so that a report does not depend on today's schema
    data: dict[str, SourceRecord]
    not_run: list[str]
    folds: list[FoldRecord]
    locator: list[LocatorRecord] = []  # one for each fold
    counts_missed_rows: bool = False  # whether the scores have the rows in which the locator found nothing
    backbones: list[BackboneRecord]
    rows: list[RowRecord]
    versions: dict[str, str]
    merged: list[OriginRecord] = []
    figures: dict[str, str] | None = None  # captions by path, once the figures and results.csv are written

    @property
    def finished(self) -> list[RowRecord]:
        return [row for row in self.rows if row.status == "ok"]

    @property
    def tiers(self) -> dict[str, str | None]:
        return {name: source["tier"] for name, source in self.protocol["data"]["ood"].items()}

    @property
    def partial_sets(self) -> list[str]:
        return [role.removeprefix("ood.") for role, source in self.data.items() if source.is_partial]

    @property
    def origins(self) -> list[OriginRecord]:
        """The runs that were merged into this one, or else this run itself."""
        return self.merged or [OriginRecord(command=self.command, versions=self.versions)]
