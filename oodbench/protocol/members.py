"""Builds the members of a composite detector from their names and entries."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from oodbench.contract.detector import Detector
from oodbench.contract.members import CompositeDetector, Member, holding
from oodbench.errors import InputError
from oodbench.protocol import layers
from oodbench.protocol.schema import Names, Strict
from oodbench.protocol.validation import build, first_problem
from oodbench.registry import BrokenPlugin, Registry

DEEPEST = 8  # levels of members within members. A detector that names itself as a member would never end

Presets = Callable[[type[Detector]], Mapping[str, Any]]


class MemberEntry(Strict):
    """One entry of `members`."""

    use: Any  # a name, or from Python an instance
    params: dict[str, Any] = {}
    backbone: Names | None = None


def with_members_built(
    detector: Detector, where: str, registry: Registry, data: Path, presets: Presets | None = None
) -> Detector:
    """Returns the detector with a `Member` for each entry of its `members`, if it holds any.

    `where` is the key of its parameters in the protocol, for messages, and `data` the data folder. `presets` gives
    parameters for a member that is named, which its entry's go over.
    """
    return _MemberBuilder(registry, data, presets).fill(detector, where, depth=0)


@dataclass(frozen=True)
class _MemberBuilder:
    registry: Registry
    data: Path
    presets: Presets | None

    def fill(self, detector: Detector, where: str, depth: int) -> Detector:
        if not isinstance(detector, CompositeDetector):
            return detector
        if depth > DEEPEST:
            raise InputError(f"{where}: members hold members more than {DEEPEST} levels deep. Does one hold itself?")
        members = []
        for position, given in enumerate(detector.members):
            place = f"{where}.members.{position}"
            entry = _as_entry(given, place)
            held = self._by_name(entry, place) if isinstance(entry.use, str) else self._from_instance(entry, place)
            name = entry.use if isinstance(entry.use, str) else self._name_of(type(held))
            held = self.fill(held, f"{place}.params", depth + 1)
            members.append(Member(name, held, position, tuple(entry.backbone or ())))
        return holding(detector, members)

    def _by_name(self, entry: MemberEntry, place: str) -> Detector:
        try:
            cls = self.registry.load("detectors", entry.use)
        except BrokenPlugin:
            raise
        except InputError as error:
            raise InputError(f"{place}: {error}") from error
        params = layers.merge(self.presets(cls), entry.params) if self.presets else entry.params
        return build(cls, params, f"{place}.params", self.data)

    def _from_instance(self, entry: MemberEntry, place: str) -> Detector:
        """Returns a copy, since each member is fitted in place and one instance may be listed twice."""
        if not isinstance(entry.use, Detector):
            raise InputError(f"{place}: expected the name of a detector or an entry with `use`, not {entry.use!r}")
        instance = copy.deepcopy(entry.use)
        return build(type(instance), entry.params, f"{place}.params", self.data, instance) if entry.params else instance

    def _name_of(self, cls: type[Detector]) -> str:
        return self.registry.name_of("detectors", cls) or cls.__name__


def _as_entry(given: Any, place: str) -> MemberEntry:
    if isinstance(given, Member):
        given = {"use": given.detector, "backbone": given.backbones or None}
    elif not isinstance(given, Mapping):
        given = {"use": given}
    try:
        return MemberEntry.model_validate(given)
    except ValidationError as error:
        raise InputError(first_problem(error, MemberEntry, place)) from error
