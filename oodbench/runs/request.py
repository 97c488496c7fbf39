"""A protocol together with what the caller added, checked as far as it can be without data."""

import json
import math
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from oodbench.contract.detector import Detector
from oodbench.errors import InputError, suggest
from oodbench.files.local_paths import LocalPaths, is_local
from oodbench.protocol.loading import Loaded, load
from oodbench.protocol.schema import Protocol
from oodbench.registry import Registry

MAX_CELLS = 5_000  # counting each candidate of a `tune` grid


@dataclass
class Request:
    protocol: str | Path | Mapping[str, Any]
    profile: str | None
    only: Sequence[str] | None
    seeds: Sequence[int] | None
    overrides: Mapping[str, Any]
    plugins: Sequence[str | Path]
    instances: dict[str, Detector] = field(default_factory=dict)

    def load(self, registry: Registry, detectors: Sequence[Any]) -> Loaded:
        shipped = {name: Path(registry.load("protocols", name)) for name in registry.offers["protocols"]}
        overrides = dict(self.overrides)
        if self.seeds is not None:
            overrides["seeds"] = list(self.seeds)
        loaded = load(self.protocol, shipped, self.profile, overrides, [self._entry(item) for item in detectors])
        if self.seeds is not None:
            entries = [entry.model_copy(update={"seeds": None}) for entry in loaded.protocol.detectors]
            loaded = Loaded(loaded.protocol.model_copy(update={"detectors": entries}), loaded.profile, loaded.origin)
        _check_size(loaded)
        return loaded

    def _entry(self, item: Any) -> dict[str, Any]:
        entry = dict(item) if isinstance(item, Mapping) else {"use": item}
        use = entry.get("use")
        if isinstance(use, type) and issubclass(use, Detector):
            use = use()
        if isinstance(use, Detector):
            name = entry.get("name") or re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", type(use).__name__).lower()
            entry |= {"name": name, "use": f"python:{name}"}
            if self.instances.get(entry["use"], use) is not use:
                raise InputError(f"detectors: two rows are called '{name}'. Give one a `name`.")
            self.instances[entry["use"]] = use
        return entry

    def command(self, profile: str | None) -> str:
        """Returns the command that reproduces the run. Where data and results lie is left to the reader's machine."""
        if isinstance(self.protocol, Mapping):
            return ""
        words = ["oodbench", "run", _short(self.protocol), *(["--profile", profile] if profile else [])]
        words += ["--only", ",".join(self.only)] if self.only else []
        words += ["--seeds", ",".join(map(str, self.seeds))] if self.seeds else []
        overrides = json.loads(json.dumps(dict(self.overrides), default=str))
        for key, value in LocalPaths(overrides).hide(overrides).items():
            words += ["--set", f"{key}={json.dumps(value, ensure_ascii=False)}"]
        for plugin in self.plugins:
            words += ["--plugin", _short(plugin)]
        return shlex.join(words)


def _short(path: str | Path) -> str:
    return Path(path).name if is_local(str(path)) else Path(path).as_posix()


def _check_size(loaded: Loaded) -> None:
    protocol = loaded.protocol
    repeats = protocol.data.fold_count * len(protocol.data.shots or [None])
    cells = repeats * sum(
        math.prod(map(len, (entry.seeds or protocol.seeds, *entry.sweep.values(), *entry.tune.values())))
        for entry in protocol.detectors
    )
    if cells > MAX_CELLS:
        raise InputError(
            f"{loaded.origin}: detectors: sweeps, grids, seeds and folds make {cells:,} cells, and the limit "
            f"is {MAX_CELLS:,}."
        )


def check_names(protocol: Protocol, registry: Registry) -> None:
    """Checks the protocol's keys that refer to sets and metrics."""
    from oodbench.set_names import ID_SET  # slow to import, and a protocol is refused sooner without
    from oodbench.stats.metrics.separation import METRICS
    from oodbench.stats.results import MEAN, MEAN_OF_ALL

    tiers = [f"{MEAN}{source.tier}" for source in protocol.data.ood.values() if source.tier]
    sets = [*protocol.data.ood, *tiers, MEAN_OF_ALL]
    if protocol.data.table:
        sets.append(ID_SET)
    if protocol.headline not in sets:
        raise InputError(f"headline: there is no set '{protocol.headline}'. {suggest(protocol.headline, set(sets))}")
    known = [*METRICS, *registry.offers["metrics"]]
    for key, name in [
        *(("metrics", m) for m in protocol.metrics),
        *(("published", p.metric) for p in protocol.published),
    ]:
        if name not in known:
            raise InputError(f"{key}: unknown metric '{name}'. {suggest(name, known)}")
        if name not in METRICS:
            registry.load("metrics", name)
