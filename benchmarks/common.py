"""What the benchmarks share."""

from collections.abc import Mapping
from typing import Any

from oodbench.engine.scorer import Scorer
from oodbench.registry import Registry
from oodbench.runner.plan import Planner
from oodbench.runner.request import Request
from oodbench.runner.rows import Row
from oodbench.runner.session import Session, data_folder, sources_of


def session_of(protocol: str, profile: str, overrides: Mapping[str, Any]) -> Session:
    """Local data sets are looked for in OODBENCH_DATA."""
    registry = Registry()
    spec = Request(protocol, profile, None, None, overrides, ()).load(registry, ()).protocol
    scorer = Scorer(precision=spec.precision, compile=spec.compile)
    return Session(spec, registry, sources_of(registry, data_folder(), False), scorer)


def plan(protocol: str, profile: str, overrides: Mapping[str, Any]) -> tuple[Planner, dict[str, Row]]:
    """A protocol's data and rows, ready to be fitted."""
    session = session_of(protocol, profile, overrides)
    return session.prepare()[0], {row.name: row for row in session.rows}
