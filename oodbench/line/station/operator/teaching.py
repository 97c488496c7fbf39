"""Makes an update from the operator's marks, and finds out what it would change. It runs in a process of its own."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from oodbench.errors import InputError
from oodbench.line.judging.bundle import Bundle, load
from oodbench.line.judging.inputs import Part
from oodbench.line.judging.verdict import worst
from oodbench.line.station.operator.models import BundleSource, check_is_model
from oodbench.line.station.operator.rejects import Reject
from oodbench.line.upkeep.safeguards import LooksBad


@dataclass(frozen=True)
class Lesson:
    """What an update is made from. Only the false alarms are learnt; the other rejects show its effect."""

    source: BundleSource
    model: str  # that `source` must hold
    false_alarms: list[Reject]
    right: list[Reject]
    unmarked: list[Reject]
    is_confirmed: bool = False  # the false alarms are good even if they look bad


@dataclass(frozen=True)
class Change:
    """A reject's verdict from the model in use, and from its update."""

    reject: Reject
    before: str
    after: str


@dataclass(frozen=True)
class Proposal:
    """An update that is written and not yet in use; or, if it has `suspects`, the reasons why there is none."""

    model: str = ""
    changes: list[Change] = field(default_factory=list)
    figures: list[tuple[str, str, str]] = field(default_factory=list)  # each is a title, before and after
    lost: int = 0  # known bad images that it would let pass, the bundle's held-out ones among them
    suspects: list[tuple[Reject, str]] = field(default_factory=list)


def teach(lesson: Lesson, out: Path) -> Proposal:
    """Writes the updated bundle to `out`. A refusal of `update` is raised, unless a person may overrule it."""
    from oodbench.line.upkeep.update import update  # it loads the reports' writers, which the server does without

    source = lesson.source
    false_alarms = _originals(lesson.false_alarms)
    right = _originals(lesson.right)
    if not false_alarms:
        raise InputError("The pictures of the false alarms are no longer there.")
    try:
        manifest = update(
            source.file,
            out,
            good=[part for _, part in false_alarms],
            known_bad=[part for _, part in right],
            confirm=lesson.is_confirmed,
            plugins=source.plugins,
            device=source.device,
            quiet=True,
        )
    except LooksBad as refusal:
        reasons = {one.name: f"It scores {one.score:.4g}, {one.reason}." for one in refusal.suspects}
        return Proposal(suspects=[(one, reasons[one.name]) for one, _ in false_alarms if one.name in reasons])
    check_is_model(source.file, manifest["updates"][-1]["from_model"], lesson.model)

    with source.load() as old, load(out, plugins=source.plugins, device=source.device) as new:
        compared = [*false_alarms, *right, *_originals(lesson.unmarked)]
        changes = [Change(reject, _verdict(old, part), _verdict(new, part)) for reject, part in compared]
        known_bad = new.record.updates[-1].known_bad
        return Proposal(new.model, changes, _figures(old, new), known_bad.lost if known_bad else 0)


def _originals(rejects: Sequence[Reject]) -> list[tuple[Reject, Part]]:
    """Reads the rejects' files, and leaves out those that have had to make room meanwhile."""
    parts = [reject.part() for reject in rejects]
    return [(reject, part) for reject, part in zip(rejects, parts, strict=True) if part]


def _verdict(bundle: Bundle, part: Part) -> str:
    bundle.warns_of_drift = False
    return worst(bundle.verdicts([part])).verdict


def _figures(old: Bundle, new: Bundle) -> list[tuple[str, str, str]]:
    before = old.record.threshold
    after = new.record.threshold
    figures = []
    for variant, value in old.record.threshold_values.items():
        title = f"Threshold of {variant}" if variant else "Threshold"
        figures.append((title, f"{value:.4g}", f"{new.record.threshold_values[variant]:.4g}"))
    figures.append(("Expected false alarms", f"{before.false_alarm.value:.1%}", f"{after.false_alarm.value:.1%}"))
    known = new.record.updates[-1].known_bad
    if known:
        title = f"Known bad parts that are caught, of {known.images:,}"
        return [*figures, (title, f"{known.flagged_before:,}", f"{known.flagged_after:,}")]
    return [*figures, ("Known bad parts that are caught", "none known", "none known")]
