"""What the benchmarks share."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from oodbench.data.assembly import prepare
from oodbench.engine.scorer import Scorer
from oodbench.registry import Registry
from oodbench.runner import rows
from oodbench.runner.api import sources_of
from oodbench.runner.backbones import Backbones
from oodbench.runner.identity import Identities
from oodbench.runner.plan import Planner
from oodbench.runner.request import Request
from oodbench.store.files import cache_dir


def plan(protocol: str, profile: str, overrides: Mapping[str, Any]) -> tuple[Planner, dict[str, rows.Row]]:
    """A protocol's data and rows, ready to be fitted. Local data sets are looked for in OODBENCH_DATA."""
    data, registry = Path(os.environ.get("OODBENCH_DATA") or cache_dir() / "data"), Registry()
    offline = os.environ.get("OODBENCH_OFFLINE") == "1"
    spec = Request(protocol, profile, None, None, overrides, ()).load(registry, ()).protocol
    declared = rows.build_backbones(spec, registry, data)
    scorer = Scorer(precision=spec.precision, compile=spec.compile)
    backbones = Backbones(declared, spec.input.shape, scorer, Identities(), offline)
    planner = Planner(spec, prepare(spec, sources_of(registry, data, offline)).folds, backbones)
    return planner, {row.name: row for row in rows.expand(spec, registry, data, declared, {})}
