"""A protocol's detector entries, expanded into the rows of a leaderboard."""

import dataclasses
import itertools
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from oodbench.contract.backbone import Backbone
from oodbench.contract.detector import Detector
from oodbench.contract.locator import Locator
from oodbench.contract.members import with_descendants
from oodbench.contract.trainer import Trainer
from oodbench.engine.batches.needs import declaration_problem
from oodbench.errors import InputError, describe, suggest
from oodbench.files.local_paths import LocalPaths
from oodbench.protocol import layers
from oodbench.protocol.members import with_members_built
from oodbench.protocol.schema import BACKBONE, SHOTS, BackboneEntry, DetectorEntry, Protocol
from oodbench.protocol.validation import build, keys_of
from oodbench.registry import BrokenPlugin, Registry


class Candidate(NamedTuple):
    """A detector, and the values that it takes from its entry's `tune` grid."""

    settings: dict[str, Any]
    detector: Detector


@dataclass(frozen=True)
class Row:
    """One row of the leaderboard."""

    name: str
    entry: DetectorEntry
    seeds: Sequence[int]
    swept: Mapping[str, Any] = field(default_factory=dict)
    candidates: Sequence[Candidate] = ()  # one, unless the entry is tuned
    backbones: Sequence[str] = ()
    failure: str = ""
    skipped: str = ""
    access: tuple[str, ...] = ()  # this and the next two are known once it is planned
    identity: str | None = None
    libraries: Mapping[str, str] = field(default_factory=dict)  # the version of each that it computes with
    shots: int | None = None  # the number of training samples, if `data.shots` limits it

    @property
    def status(self) -> str:
        if self.failure:
            return "failed"
        return "skipped" if self.skipped else "ok"

    @property
    def detectors(self) -> list[Detector]:
        return [candidate.detector for candidate in self.candidates]

    @property
    def detector(self) -> Detector:
        return self.detectors[0]


def build_backbones(protocol: Protocol, registry: Registry, data: Path) -> dict[str, Backbone]:
    backbones = {}
    for name, entry in protocol.backbones.items():
        try:
            cls = registry.load("backbones", entry.use)
        except InputError as error:
            raise InputError(f"backbones.{name}.use: {error}") from error
        params = dict(entry.model_extra or {})
        if params.get("trainer") is not None and keys_of(cls)["trainer"] == "trained_by":
            params["trainer"] = _build_trainer(params["trainer"], registry, data, f"backbones.{name}.trainer")
        backbones[name] = build(cls, params, f"backbones.{name}", data)
        if cls.takes not in ("any", protocol.input.kind):
            raise InputError(
                f"backbones.{name}: {entry.use} takes {cls.takes}s, and input.kind is {protocol.input.kind}."
            )
    return backbones


def _build_trainer(entry: object, registry: Registry, data: Path, where: str) -> Trainer:
    """`entry` is a name, or `use` with the trainer's parameters beside it."""
    params = dict(entry) if isinstance(entry, Mapping) else {"use": entry}
    try:
        cls = registry.load("trainers", str(params.pop("use", "")))
    except InputError as error:
        raise InputError(f"{where}: {error}") from error
    return build(cls, params, where, data)


def build_locator(entry: BackboneEntry, registry: Registry, data: Path) -> Locator:
    try:
        cls = registry.load("locators", entry.use)
    except InputError as error:
        raise InputError(f"locator.use: {error}") from error
    return build(cls, entry.model_extra or {}, "locator", data)


def expand(protocol: Protocol, registry: Registry, data: Path, given: Mapping[str, Detector]) -> list[Row]:
    """Returns a row for each entry and point of its sweep. `given` holds instances from Python, by their `use`."""
    if not protocol.detectors:
        raise InputError("detectors: the protocol lists none.")
    rows: dict[str, Row] = {}
    counts: list[int | None] = [*(protocol.data.shots or ())] or [None]
    for entry in protocol.detectors:
        for swept, shots in itertools.product(_grid(entry.sweep), counts):
            row = Row(entry.title, entry, entry.seeds or protocol.seeds, swept, shots=shots)
            row = _with_candidates(row, registry, data, given.get(entry.use))
            if len(counts) > 1:
                if SHOTS in swept:
                    raise InputError(f"detectors.{entry.title}.sweep: '{SHOTS}' cannot be swept beside data.shots.")
                swept = {**swept, SHOTS: shots}
            shown = LocalPaths(entry.sweep).hide(swept)
            suffix = ",".join(f"{key}={show(value)}" for key, value in shown.items())
            row = dataclasses.replace(row, name=f"{entry.title}[{suffix}]" if swept else entry.title, swept=swept)
            if row.name in rows:
                raise InputError(f"detectors: two rows are called '{row.name}'. Give one a `name`.")
            rows[row.name] = row
    return list(rows.values())


def select(rows: list[Row], only: Sequence[str] | None) -> list[Row]:
    """Returns the rows that `only` names, by their own name or their entry's."""
    names = {name for row in rows for name in (row.name, row.entry.title)}
    for name in only or ():
        if name not in names:
            raise InputError(f"--only: the protocol has no detector '{name}'. {suggest(name, names)}")
    return [row for row in rows if not only or row.name in only or row.entry.title in only]


def show(value: Any) -> str:
    return str(value) if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def _grid(axes: Mapping[str, list[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def _with_candidates(row: Row, registry: Registry, data: Path, instance: Detector | None) -> Row:
    """A mistake in the protocol raises an error; one in the detector's plugin fails only this row."""
    entry, where = row.entry, f"detectors.{row.entry.title}"
    if both := entry.sweep.keys() & entry.tune.keys():
        raise InputError(f"{where}: '{min(both)}' is in both `sweep` and `tune`.")
    try:
        cls = type(instance) if instance else registry.load("detectors", entry.use)
    except BrokenPlugin as error:
        return dataclasses.replace(row, failure=str(error))
    except InputError as error:
        raise InputError(f"{where}.use: {error}") from error
    if problem := declaration_problem(cls):
        return dataclasses.replace(row, failure=problem)
    candidates, swept = [], dict(row.swept)
    if BACKBONE in swept and BACKBONE not in keys_of(cls):
        if entry.backbone:
            raise InputError(f"{where}: '{BACKBONE}' is given, and in `sweep` too.")
        names = swept.pop(BACKBONE)
        names = [str(name) for name in names] if isinstance(names, list) else [str(names)]
        row = dataclasses.replace(row, entry=entry.model_copy(update={BACKBONE: names}))
    for tuned in _grid(entry.tune):
        params = entry.params
        for key, value in {**swept, **tuned}.items():
            params = layers.merge(params, layers.nest(key, value))
        try:
            detector = instance if instance and not params else build(cls, params, f"{where}.params", data, instance)
            detector = with_members_built(detector, f"{where}.params", registry, data)
            candidates.append(Candidate(tuned, detector))
        except BrokenPlugin as error:
            return dataclasses.replace(row, failure=str(error))
        except InputError:
            raise
        except Exception as error:
            return dataclasses.replace(row, failure=describe(error))
        for member in with_descendants(detector):
            if problem := declaration_problem(type(member)):
                return dataclasses.replace(row, failure=problem)
    return dataclasses.replace(row, candidates=tuple(candidates))
