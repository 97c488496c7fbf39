"""A loaded protocol with its plugins built and its data found: what running and exporting both start from."""

import functools
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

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
from oodbench.runs.experiment import entries
from oodbench.runs.experiment.backbone_choice import choose_backbones
from oodbench.runs.experiment.backbones import Backbones
from oodbench.runs.experiment.defaults import with_defaults
from oodbench.runs.request import check_names


def data_folder(given: str | Path | None = None) -> Path:
    return Path(given or os.environ.get("OODBENCH_DATA") or cache_dir() / "data").expanduser()


def sources_of(registry: Registry, data: Path, offline: bool) -> Sources:
    datasets, formats = (
        {name: functools.partial(registry.load, kind, name) for name in registry.offers[kind]}
        for kind in ("datasets", "formats")
    )
    offline = offline or os.environ.get("OODBENCH_OFFLINE", "").lower() in ("1", "true", "yes")
    return Sources(data, offline, datasets, formats)


@dataclass
class Experiment:
    """A protocol with its rows and backbones built. Making one checks all that can be checked without data."""

    protocol: Protocol
    registry: Registry
    sources: Sources
    accelerator: Accelerator
    instances: Mapping[str, Detector] = field(default_factory=dict)  # from Python, by the `use` of their entries
    given_backbones: Mapping[str, Backbone] = field(default_factory=dict)
    run_folder: Path | None = None  # the fits of users' code belong to it

    def __post_init__(self) -> None:
        registry, data = self.registry, self.sources.data
        check_names(self.protocol, registry)
        self.protocol = self.protocol.model_copy(update={"input": self.protocol.input.with_plugins(registry)})
        spec = with_defaults(self.protocol, registry, self.sources)
        rows = entries.expand(spec, registry, data, self.instances)
        spec, self.rows = choose_backbones(spec, rows, self.given_backbones)
        self.protocol = spec
        declared = entries.build_backbones(spec, registry, data) | dict(self.given_backbones)
        detectors = [detector for row in self.rows for detector in row.detectors]
        identities = Identities([*detectors, *declared.values()])
        self.backbones = Backbones(declared, spec.input.tile_shape, self.accelerator, identities, self.sources.offline)
        if self.run_folder:
            self.backbones.owner = str(self.run_folder.resolve())
        self.locating = None
        if spec.locator and spec.data.table and spec.data.table.boxes == "detected":
            locator = entries.build_locator(spec.locator, registry, data)
            identity = functools.partial(self._identity_of, locator)
            self.locating = Locating(locator, identity, str(self.accelerator.device), spec.data.seed)

    def _identity_of(self, locator: Locator) -> str:
        """A user's locator gets a new one in each run, and so is trained again."""
        identity = self.backbones.identities.of(locator)
        return identity if is_built_in(locator) else f"{identity} {self.backbones.run_id}"

    def load_data(self, dry_run: bool = False) -> LoadedData:
        return prepare(self.protocol, self.sources, dry_run, self.locating)

    def load_without_locating(self) -> LoadedData:
        """Downloads and decodes the data, but trains no locator: the folds have the table's own boxes."""
        if self.protocol.data.table:
            fetch_table(self.protocol.data.table, self.sources, self.locating)
        return self.load_data(dry_run=self.locating is not None)
