"""A loaded protocol with its plugins built and its data found: what running and exporting both start from."""

import functools
import os
from collections.abc import Mapping, Sequence, Set
from pathlib import Path
from typing import Any

from oodbench.cache.identity import Identities, is_built_in
from oodbench.contract.backbone import Backbone
from oodbench.contract.detector import Detector
from oodbench.contract.locator import Locator
from oodbench.data.assembly import LoadedData, fetch_table, prepare
from oodbench.data.parts.locating import Locating
from oodbench.data.sources.finding import Sources
from oodbench.engine.accelerator import Accelerator
from oodbench.files.atomic import cache_dir
from oodbench.protocol.schema import Protocol
from oodbench.registry import Registry
from oodbench.runs.experiment.backbone_choice import choose_backbones
from oodbench.runs.experiment.backbones import Backbones
from oodbench.runs.experiment.components import build_backbones, build_locator
from oodbench.runs.experiment.defaults import with_defaults
from oodbench.runs.experiment.read_sets import with_unread_sets
from oodbench.runs.experiment.rows import Row, expand
from oodbench.runs.experiment.trust import Trust
from oodbench.runs.request import check_names


def data_folder(given: str | Path | None = None) -> Path:
    """Returns the folder of local data sets: the given one, or else OODBENCH_DATA, or else one in the cache."""
    return Path(given or os.environ.get("OODBENCH_DATA") or cache_dir() / "data").expanduser()


def sources_of(registry: Registry, data: Path, offline: bool) -> Sources:
    """Returns the finder of data that knows the registry's data sets and file formats."""
    offline = offline or os.environ.get("OODBENCH_OFFLINE", "").lower() in ("1", "true", "yes")
    return Sources(data, offline, _loaders(registry, "datasets"), _loaders(registry, "formats"))


def _loaders(registry: Registry, kind: str) -> dict[str, Any]:
    return {name: functools.partial(registry.load, kind, name) for name in registry.offers[kind]}


class Experiment:
    """A protocol with its rows and backbones built. Making one checks all that can be checked without data.

    Args:
        instances: Detectors from Python, by the `use` of their entries.
        given_backbones: Backbones from Python, which add to the protocol's or replace them.
        run_folder: The run directory, to which the fits of users' code belong.
        reopened: Whether this is a stored run, built again for export.

    Attributes:
        protocol: The given one, with the defaults and the backbones that were chosen for it.
        locating: Trains and applies the locator, if the table's boxes are to be detected.
    """

    def __init__(
        self,
        protocol: Protocol,
        registry: Registry,
        sources: Sources,
        accelerator: Accelerator,
        instances: Mapping[str, Detector] | None = None,
        given_backbones: Mapping[str, Backbone] | None = None,
        run_folder: Path | None = None,
        reopened: bool = False,
    ) -> None:
        self.registry = registry
        self.sources = sources
        self.accelerator = accelerator
        given_backbones = dict(given_backbones or {})
        check_names(protocol, registry)
        protocol = with_defaults(protocol, registry, sources, given_backbones)
        rows = expand(protocol, registry, sources.data, instances or {})
        self.protocol, self.rows = choose_backbones(protocol, rows, given_backbones, registry)
        trust = Trust(str(run_folder.resolve()) if run_folder else "", reopened)
        self.backbones = self._backbones(given_backbones, trust)
        self.rows = [with_unread_sets(row, self.protocol.data, self.backbones.declared) for row in self.rows]
        self.locating = self._locating()

    def unread_sets(self, rows: Sequence[Row]) -> frozenset[str]:
        """Returns the keys below `data` of the sets that none of these rows reads."""
        return frozenset(self.protocol.data.sources()).intersection(*(row.unread_sets for row in rows))

    def load_data(self, dry_run: bool = False, unread: Set[str] = frozenset()) -> LoadedData:
        """Decodes all data but the `unread` sets, and makes the folds. A dry run downloads and trains nothing."""
        return prepare(self.protocol, self.sources, dry_run, self.locating, unread)

    def load_without_locating(self, unread: Set[str] = frozenset()) -> LoadedData:
        """Downloads and decodes the data, but trains no locator: the folds have the table's own boxes."""
        if self.protocol.data.table:
            fetch_table(self.protocol.data.table, self.sources, self.locating)
        return self.load_data(self.locating is not None, unread)

    def _backbones(self, given: dict[str, Backbone], trust: Trust) -> Backbones:
        declared = build_backbones(self.protocol, self.registry, self.sources.data) | given
        detectors = [detector for row in self.rows for detector in row.detectors]
        identities = Identities([*detectors, *declared.values()])
        shape = self.protocol.input.tile_shape
        return Backbones(declared, shape, self.accelerator, identities, trust, self.sources.offline)

    def _locating(self) -> Locating | None:
        table = self.protocol.data.table
        if not (self.protocol.locator and table and table.boxes == "detected"):
            return None
        locator = build_locator(self.protocol.locator, self.registry, self.sources.data)
        identity = functools.partial(self._identity_of, locator)
        return Locating(locator, identity, str(self.accelerator.device), self.protocol.data.seed)

    def _identity_of(self, locator: Locator) -> str:
        """A user's locator gets a new identity in each run, and so is trained again."""
        identity = self.backbones.identities.of(locator)
        return identity if is_built_in(locator) else f"{identity} {self.backbones.trust.run_id}"
