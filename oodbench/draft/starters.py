"""Asks the plugins' `oodbench_starters` hooks which backbones and detectors a drafted protocol should have."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from oodbench.registry import Registry

BASELINE_PIXELS = 256 * 256
BASELINE_MULTIPLE = 16

Entry = Mapping[str, Any]  # of a backbone or detector, as in a protocol, and perhaps with keys for `init` alone
_FOR_INIT_ALONE = ("why", "off", "dropped", "gflop", "size_multiple", "auroc")


@dataclass(frozen=True)
class Facts:
    """What the hooks are told about the data and the run. With tiles, each tile counts as an image."""

    shape: tuple[int, int]  # the height and width that a detector sees
    images: int  # in all
    fits: int  # of one detector, over all folds
    trained: int  # good images in one fit
    scored: int  # images, over all fits
    bad_parts: int  # that can be trained on
    tiled: bool  # whether images are cut into tiles
    boxes: bool  # whether images are cropped to boxes
    features: bool  # whether each row names a feature
    gpu: bool
    detail: float = 1  # the input's sides, as a share of those that `init` would choose if time did not matter

    @property
    def baseline_shape(self) -> tuple[int, int]:
        """A `shape` of at most about 256×256 pixels, for detectors whose memory grows quickly with the size."""
        height, width = self.shape
        if height * width <= BASELINE_PIXELS:
            return height, width
        scale = math.sqrt(BASELINE_PIXELS / (height * width))
        return nearest_multiple(scale * height, BASELINE_MULTIPLE), nearest_multiple(scale * width, BASELINE_MULTIPLE)


@dataclass(frozen=True)
class Starters:
    """What all the plugins propose together."""

    backbones: dict[str, Entry]
    detectors: list[Entry]
    without_backbone: list[Entry]  # detectors that are left out, since no plugin proposes the backbone that they name

    @property
    def rows(self) -> list[str]:
        """The names of the detectors that run."""
        return [_title(entry) for entry in self.detectors if not entry.get("off")]

    @property
    def dropped_rows(self) -> list[str]:
        """The names of the detectors that would run if there were time."""
        return [_title(entry) for entry in self.detectors if entry.get("dropped")]

    @property
    def expected_aurocs(self) -> dict[str, float]:
        """The AUROC that plugins expect of the detectors that run, by name, where they say."""
        running = [entry for entry in self.detectors if not entry.get("off")]
        return {_title(entry): entry["auroc"] for entry in running if "auroc" in entry}

    def entry_of(self, row: str) -> Entry:
        """Returns the detector of this name."""
        return next(entry for entry in self.detectors if _title(entry) == row)

    def in_cycle(self, rows: Sequence[str]) -> "Starters":
        """Returns the same with these rows first, and all others commented out for the cycle time."""
        others = []
        for entry in self.detectors:
            if _title(entry) in rows:
                continue
            if not entry.get("off"):
                why = "too slow for the cycle" if "auroc" in entry else "not timed for the cycle"
                entry = {**entry, "off": True, "why": why}
            others.append(entry)
        return replace(self, detectors=[*map(self.entry_of, rows), *others])

    def without(self, rows: Collection[str]) -> "Starters":
        """Returns the same with these rows commented out to save time."""
        detectors = []
        for entry in self.detectors:
            if _title(entry) in rows and not entry.get("off"):
                entry = {**entry, "off": True, "dropped": True, "why": "left out to save time"}
            detectors.append(entry)
        return replace(self, detectors=detectors)

    @property
    def gflop(self) -> float:
        """The arithmetic of the whole run."""
        return sum(entry.get("gflop", 0) for entry in self._running())

    @property
    def size_multiple(self) -> int:
        """The least number of pixels whose multiples suit all the entries as a height and a width."""
        return math.lcm(*(entry.get("size_multiple", 1) for entry in self._running()))

    def _running(self) -> list[Entry]:
        """Returns the detectors that run, and their backbones. One that names none may use any."""
        detectors = [entry for entry in self.detectors if not entry.get("off")]
        used: set[str] = set()
        for entry in detectors:
            used.update(_named_backbones(entry) or self.backbones)
        return [*(entry for name, entry in self.backbones.items() if name in used), *detectors]


def ask_plugins(registry: Registry, facts: Facts) -> Starters:
    """Joins the plugins' proposals. One plugin's detector may name another's backbone."""
    proposals = registry.starters(facts)
    backbones: dict[str, Entry] = {}
    detectors: list[Entry] = []
    for proposal in proposals:
        backbones |= proposal.get("backbones", {})
        detectors += proposal.get("detectors", ())
    without_backbone = [entry for entry in detectors if not _named_backbones(entry) <= backbones.keys()]
    usable = [entry for entry in detectors if entry not in without_backbone]
    return Starters(backbones, usable, without_backbone)


def _title(detector: Entry) -> str:
    return detector.get("name") or detector["use"]


def _named_backbones(detector: Entry) -> set[str]:
    named = detector.get("backbone") or ()
    return {named} if isinstance(named, str) else set(named)


def as_in_protocol(entry: Entry) -> dict[str, Any]:
    """Returns an entry without what it says to `init` alone."""
    return {key: value for key, value in entry.items() if key not in _FOR_INIT_ALONE}


def nearest_multiple(side: float, multiple: int) -> int:
    """Rounds a side in pixels to a multiple that is above zero."""
    return multiple * max(1, round(side / multiple))
