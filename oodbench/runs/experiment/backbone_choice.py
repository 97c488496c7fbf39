"""Decides which backbones each row, and each member of a composite detector, reads.

1. An entry's own `backbone` comes first. A member without one gets that of its holder.
2. A detector with a `default_backbone` gets the user's backbone of that `use`. If there is none, its own is added.
   That is unless the user has set its `backbone_parameters` for a backbone of their own, or it takes another kind of
   sample.
3. Any other gets the protocol's `default_backbone`, or its only one. Without any of its own, the first that is added.
"""

import dataclasses
import itertools
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

from oodbench.contract.detector import Detector
from oodbench.contract.members import all_needs, holding, members_of
from oodbench.engine.batches.needs import needs_backbone
from oodbench.errors import InputError, suggest
from oodbench.protocol.schema import BACKBONE, BackboneEntry, Protocol
from oodbench.registry import Registry, installed
from oodbench.runs.experiment.rows import Candidate, Row


def choose_backbones(
    protocol: Protocol, rows: Sequence[Row], given: Collection[str], registry: Registry | None = None
) -> tuple[Protocol, list[Row]]:
    """Returns the protocol with the backbones that were added and chosen, and the rows with their `backbones`.

    `given` are the names of the backbones that come from Python. `registry` has the plugin files, if there are any.
    """
    choice = _Choice(protocol, given, registry or installed())
    with_defaults = [choice.with_made_for(row) for row in rows]  # all of them first, since this step adds backbones
    with_defaults = [choice.with_first_added(row) for row in with_defaults]
    chosen = {id(row.entry): new.entry for row, new in zip(rows, with_defaults, strict=True)}  # titles may repeat
    changes: dict[str, Any] = {
        "backbones": choice.entries,
        "detectors": [chosen.get(id(one), one) for one in protocol.detectors],
    }
    if choice.default and len(choice.entries) > len(protocol.backbones):
        changes["default_backbone"] = choice.default
    return protocol.model_copy(update=changes), [choice.with_backbones(row) for row in with_defaults]


class _Choice:
    def __init__(self, protocol: Protocol, given: Collection[str], registry: Registry) -> None:
        self.kind = protocol.input.kind
        self.registry = registry
        self.entries = dict(protocol.backbones)
        self.given = given
        self.users_own = self.names
        self.default = self.users_own[0] if len(self.users_own) == 1 else protocol.default_backbone

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.entries, *self.given]))

    def with_made_for(self, row: Row) -> Row:
        """Names the `default_backbone` of the row's detector, or else those of its members, where that applies."""
        entry = row.entry
        if entry.backbone or not row.candidates:
            return row
        set_keys = {*entry.params, *entry.sweep, *entry.tune}
        is_for_users_backbone = self.users_own and set_keys & row.detector.backbone_parameters
        names = [] if is_for_users_backbone else self._made_for(row.detector)
        if names:
            return dataclasses.replace(row, entry=entry.model_copy(update={BACKBONE: names}))
        user_lists_members = any(key.partition(".")[0] == "members" for key in set_keys)
        candidates = []
        for settings, detector in row.candidates:
            candidates.append(Candidate(settings, self._members_made_for(detector, user_lists_members)))
        return dataclasses.replace(row, candidates=tuple(candidates))

    def with_first_added(self, row: Row) -> Row:
        """Names the first backbone in a row that needs one, if there are several and all of them were added."""
        if self.users_own or len(self.names) < 2 or row.entry.backbone or not row.candidates:
            return row
        if members_of(row.detector) or not needs_backbone(row.detector.needs):
            return row
        return dataclasses.replace(row, entry=row.entry.model_copy(update={BACKBONE: self.names[:1]}))

    def _members_made_for(self, detector: Detector, user_lists_members: bool) -> Detector:
        """The parameters of members that a detector lists itself are for those members' own default backbones."""
        members = []
        for member in members_of(detector):
            is_for_users_backbone = user_lists_members and _changes_backbone_parameters(member.detector)
            if not member.backbones and not (self.default and is_for_users_backbone):
                member = dataclasses.replace(member, backbones=tuple(self._made_for(member.detector)))
            if not member.backbones:
                has_default_members = bool(getattr(type(member.detector), "members", ()))
                held = self._members_made_for(member.detector, user_lists_members and not has_default_members)
                member = dataclasses.replace(member, detector=held)
            members.append(member)
        return holding(detector, members)

    def _made_for(self, detector: Detector) -> list[str]:
        """Returns the one backbone that the detector was made for. Nothing, if there is no such one or several."""
        if not detector.default_backbone:
            return []
        wanted = BackboneEntry(**detector.default_backbone)
        if self.default and not self._takes_these_samples(wanted):
            return []
        of_that_use = [name for name, entry in self.entries.items() if entry.use == wanted.use]
        equal = [name for name in of_that_use if self.entries[name] == wanted]
        users = [name for name in of_that_use if name in self.users_own]
        names = equal[:1] or users or [self._add(wanted)]
        return names if len(names) == 1 else []

    def _takes_these_samples(self, entry: BackboneEntry) -> bool:
        with suppress(InputError):  # reported when the backbone is built
            return self.registry.load("backbones", entry.use).takes in ("any", self.kind)
        return True

    def _add(self, entry: BackboneEntry) -> str:
        """Adds a backbone under the first free name, which it returns."""
        numbered = (f"{entry.use} (default {number})" for number in itertools.count(2))
        names = itertools.chain([entry.use, f"{entry.use} (default)"], numbered)
        name = next(name for name in names if name not in self.names)
        self.entries[name] = entry
        return name

    def with_backbones(self, row: Row) -> Row:
        """Gives each detector and member that still has no backbone that of its holder, or the protocol's default."""
        candidates = []
        names: list[str] = []
        for settings, detector in row.candidates:
            where = f"detectors.{row.entry.title}"
            detector, read = self._settle(detector, row.entry.use, row.entry.backbone or (), where)
            candidates.append(Candidate(settings, detector))
            names += read
        return dataclasses.replace(row, candidates=tuple(candidates), backbones=list(dict.fromkeys(names)))

    def _settle(self, detector: Detector, use: str, named: Sequence[str], where: str) -> tuple[Detector, list[str]]:
        """Returns the detector with each member's backbones named, and the backbones that it and its members read."""
        if named and not needs_backbone(all_needs(detector)):
            raise InputError(f"{where}.backbone: {use} uses no backbone.")
        for name in named:
            if name not in self.names:
                raise InputError(f"{where}.backbone: there is no backbone '{name}'. {suggest(name, self.names)}")
        names = list(named or self._usual(use, where)) if needs_backbone(detector.needs) else []
        members = []
        for member in members_of(detector):
            inherited = named if needs_backbone(all_needs(member.detector)) else ()
            place = f"{where}.params.members.{member.position}"
            held, read = self._settle(member.detector, member.name, member.backbones or inherited, place)
            members.append(dataclasses.replace(member, detector=held, backbones=tuple(read)))
            names += read
        return holding(detector, members), list(dict.fromkeys(names))

    def _usual(self, use: str, where: str) -> list[str]:
        if not self.names:
            raise InputError(f"{where}.backbone: {use} needs a backbone, and the protocol has no `backbones`.")
        if len(self.names) == 1:
            return self.names
        if not self.default:
            raise InputError(f"{where}.backbone: say which one it uses: {', '.join(self.names)}.")
        if self.default not in self.names:
            raise InputError(
                f"default_backbone: there is no backbone '{self.default}'. {suggest(self.default, self.names)}"
            )
        return [self.default]


def _changes_backbone_parameters(detector: Detector) -> bool:
    return any(getattr(detector, name) != getattr(type(detector), name, None) for name in detector.backbone_parameters)
