"""Keeps released names importable and callable after they have moved. New code uses nothing from here.

`MOVED` is the table. Below it are the import hook that reads it, and adapters for the names whose shape has changed.
Each adapter imports what it needs when it is called, so that importing oodbench stays quick.
"""

from __future__ import annotations

import dataclasses
import functools
import pkgutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

_HERE = "oodbench._compat"

# From "module" to the module that it now is, or from "module:name" or "module:Class.method" to "module:name".
# A name that ends in "()" is a function that builds the released class.
MOVED = {
    "oodbench.cli.deploying:Column": "oodbench.cli.deploying:FileColumn",
    "oodbench.contract.detector:BACKBONE_NEEDS": f"{_HERE}:BACKBONE_NEEDS",
    "oodbench.contract.detector:INPUT_NEEDS": f"{_HERE}:INPUT_NEEDS",
    "oodbench.contract.detector:PART_NEEDS": f"{_HERE}:PART_NEEDS",
    "oodbench.data.crossvalidation:Sides": f"{_HERE}:Sides",
    "oodbench.data.crossvalidation:make_folds": f"{_HERE}:make_folds",
    "oodbench.data.decoding:content_hash": "oodbench.data.pixels:content_hash",
    "oodbench.data.decoding:decode": f"{_HERE}:decode",
    "oodbench.data.layouts:COLUMNS": "oodbench.data.folders:COLUMNS",
    "oodbench.data.layouts:LOOSE": "oodbench.data.label_words:LOOSE",
    "oodbench.data.layouts:folder_table": f"{_HERE}:folder_table",
    "oodbench.data.layouts:mvtec_categories": f"{_HERE}:mvtec_categories",
    "oodbench.data.parts:read_parts": f"{_HERE}:read_parts",
    "oodbench.data.preprocess:read_levels": f"{_HERE}:read_levels",
    "oodbench.data.preprocess:upright_size": "oodbench.data.image_files:upright_size",
    "oodbench.data.tables:fold": "oodbench.data.tables:normalise",
    "oodbench.deploy.model": "oodbench.deploy.components",
    "oodbench.deploy.model:Model": f"{_HERE}:Model",
    "oodbench.deploy.model:rebuild": f"{_HERE}:rebuild",
    "oodbench.deploy.model:save": f"{_HERE}:save",
    "oodbench.deploy.refit": "oodbench.deploy.final_fit",
    "oodbench.deploy.refit:Refit": f"{_HERE}:refit_class()",
    "oodbench.deploy.refit:refit": f"{_HERE}:refit",
    "oodbench.deploy.rows:Cutter": "oodbench.deploy.rows:PartDecoder",
    "oodbench.deploy.rows:Row": "oodbench.deploy.rows:DecodedPart",
    "oodbench.engine.fitting:Provider": "oodbench.engine.fitting:FoldData",
    "oodbench.engine.fitting:set_up": f"{_HERE}:set_up",
    "oodbench.engine.fitting:set_up_for": f"{_HERE}:set_up_for",
    "oodbench.engine.network:Network.folded": "oodbench.engine.network:Network.fused",
    "oodbench.engine.scoring": "oodbench.engine.inference",
    "oodbench.engine.team": "oodbench.engine.ddp",
    "oodbench.engine.team:team": "oodbench.engine.ddp:process_group",
    "oodbench.engine.views:Memo": "oodbench.engine.providers:Memo",
    "oodbench.report.board:leagues": f"{_HERE}:leagues",
    "oodbench.report.board:sweeps": f"{_HERE}:sweeps",
    "oodbench.report.gallery:by_access": "oodbench.report.figures:by_access",
    "oodbench.report.gallery:galleries": "oodbench.report.figures:galleries",
    "oodbench.report.inspection:sections": f"{_HERE}:sections",
    "oodbench.report.markdown:SETS_IN_A_TABLE": "oodbench.report.leaderboard:SETS_IN_A_TABLE",
    "oodbench.report.markdown:render": f"{_HERE}:render",
    "oodbench.report.merging:Record": f"{_HERE}:Record",
    "oodbench.report.merging:differences": f"{_HERE}:differences",
    "oodbench.report.notes:is_partial": f"{_HERE}:is_partial",
    "oodbench.report.outside": "oodbench.report.external_scores",
    "oodbench.report.outside:outside_row": f"{_HERE}:outside_row",
    "oodbench.report.tables:METRICS": f"{_HERE}:METRICS",
    "oodbench.report.tables:index": f"{_HERE}:index",
    "oodbench.report.tables:latex": f"{_HERE}:latex",
    "oodbench.report.tables:tex": f"{_HERE}:tex",
    "oodbench.report.tables:wide_csv": f"{_HERE}:wide_csv",
    "oodbench.report.text:code_block": "oodbench.report.markdown:code_block",
    "oodbench.report.text:escape": "oodbench.report.markdown:escape",
    "oodbench.report.text:table": "oodbench.report.markdown:table",
    "oodbench.runner.api:Planned": f"{_HERE}:Planned",
    "oodbench.runner.cluster": "oodbench.runner.executors.cluster",
    "oodbench.runner.collect:collect": f"{_HERE}:collect",
    "oodbench.runner.execute": "oodbench.runner.executors.inline",
    "oodbench.runner.execute:Executor": f"{_HERE}:executor_class()",
    "oodbench.runner.execute:announced": f"{_HERE}:announced",
    "oodbench.runner.execute:groups_of": f"{_HERE}:groups_of",
    "oodbench.runner.execute:open_cells": f"{_HERE}:open_cells",
    "oodbench.runner.fits": "oodbench.runner.fitter",
    "oodbench.runner.fits:fit": f"{_HERE}:fit",
    "oodbench.runner.fits:ready": f"{_HERE}:ready",
    "oodbench.runner.fits:tune": f"{_HERE}:tune",
    "oodbench.runner.fits:variant": f"{_HERE}:variant",
    "oodbench.runner.identity": "oodbench.store.identity",
    "oodbench.runner.isolated": "oodbench.runner.executors.worker",
    "oodbench.runner.placement": "oodbench.runner.executors.placement",
    "oodbench.runner.plan:Planner": f"{_HERE}:Planner",
    "oodbench.runner.remote": "oodbench.runner.executors.remote",
    "oodbench.runner.rows:MAX_CELLS": "oodbench.runner.request:MAX_CELLS",
    "oodbench.runner.rows:Row": f"{_HERE}:Row",
    "oodbench.runner.rows:build_backbones": "oodbench.runner.entries:build_backbones",
    "oodbench.runner.rows:build_locator": "oodbench.runner.entries:build_locator",
    "oodbench.runner.rows:declaration_problem": "oodbench.runner.entries:declaration_problem",
    "oodbench.runner.rows:expand": f"{_HERE}:expand",
    "oodbench.runner.rows:select": "oodbench.runner.entries:select",
    "oodbench.runner.rows:show": "oodbench.runner.entries:show",
    "oodbench.runner.session": "oodbench.runner.experiment",
    "oodbench.runner.session:Session": f"{_HERE}:session_class()",
    "oodbench.shipping": "oodbench.pickling",
    "oodbench.store.run:RunStore.replace_record": f"{_HERE}:replace_record",
    "oodbench.survey": "oodbench.init",
    "oodbench.survey.draft": "oodbench.init.draft",
    "oodbench.survey.layout": "oodbench.init.layout",
    "oodbench_anomaly.fed": "oodbench_anomaly.anomalib_base",
    "oodbench_anomaly.fed:FedModel": "oodbench_anomaly.anomalib_base:AnomalibDetector",
    "oodbench_anomaly.others:Dfm": "oodbench_anomaly.dfm:Dfm",
    "oodbench_anomaly.others:Dfkde": "oodbench_anomaly.dfkde:Dfkde",
    "oodbench_anomaly.others:Fre": "oodbench_anomaly.fre:Fre",
    "oodbench_anomaly.others:Fastflow": "oodbench_anomaly.fastflow:Fastflow",
    "oodbench_anomaly.others:ReverseDistillation": "oodbench_anomaly.reverse_distillation:ReverseDistillation",
}


def install() -> None:
    """Serves the table from now on, also for the modules that are already imported."""
    names: dict[str, dict[str, str]] = {}
    for old, new in MOVED.items():
        module, _, name = old.partition(":")
        if name:
            names.setdefault(MOVED.get(module, module), {})[name] = new
    sys.meta_path.insert(0, _Finder(names))
    for module in names.keys() & sys.modules.keys():
        _add_names(sys.modules[module], names[module])


class _Finder(MetaPathFinder):
    def __init__(self, names: Mapping[str, Mapping[str, str]]) -> None:
        self.names = names  # by present module: where each of its former names is now

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name in MOVED:
            return ModuleSpec(name, _Alias())
        if name not in self.names:
            return None
        spec = PathFinder.find_spec(name, path)
        if spec is None:  # the module is gone, and only its names are left
            spec = ModuleSpec(name, None)
        spec.loader = _WithNames(spec.loader, self.names[name])
        return spec


class _Alias(Loader):
    """The old name gives the very same module as the new one, so that patching either patches both."""

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(MOVED[module.__name__])


class _WithNames(Loader):
    def __init__(self, loader: Any, names: Mapping[str, str]) -> None:
        self.loader, self.names = loader, names

    def exec_module(self, module: ModuleType) -> None:
        if self.loader and module.__spec__:
            module.__loader__ = module.__spec__.loader = self.loader
            self.loader.exec_module(module)
        _add_names(module, self.names)


def _add_names(module: ModuleType, names: Mapping[str, str]) -> None:
    def look_up(name: str) -> Any:
        if name not in names:
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
        found = pkgutil.resolve_name(names[name].removesuffix("()"))
        return found() if names[name].endswith("()") else found

    vars(module)["__getattr__"] = look_up
    for name in names:
        owner, _, method = name.partition(".")
        if method:
            setattr(getattr(module, owner), method, look_up(name))


# Constants and types

INPUT_NEEDS = frozenset({"images", "sequences", "inputs"})
BACKBONE_NEEDS = frozenset({"features", "logits", "maps", "head", "model", "encoder"})
PART_NEEDS = frozenset({"scenes", "meta"})
METRICS = {"auroc": r"AUROC $\uparrow$", "fpr95": r"FPR95 $\downarrow$"}
Planned = list[tuple[Any, list[Any]]]
Record = dict[str, Any]
Sides = list[tuple[str, Any, Any]]


# Data


def decode(records: Any, chosen: Any, ids: Any, spec: Any, title: str) -> tuple[Path, Any]:
    import numpy as np

    from oodbench.data.pixels import Pixels
    from oodbench.store.digests import digest
    from oodbench.store.files import atomic, cache_dir

    pixels = Pixels(records, chosen, ids, spec, title)
    file = cache_dir() / "samples" / f"{digest(pixels.hashes.tolist(), pixels.shape)}.npy"
    with atomic(file) as partial:
        np.save(partial, pixels[np.arange(len(chosen))])
    return file, pixels.hashes


def make_folds(parts: Any, data: Any) -> list[Any]:
    from oodbench.data.crossvalidation import KINDS, _divide, _fold

    return [_fold(parts, division, parts[division.tested]) for division in _divide(parts, data, KINDS, [])]


def folder_table(folder: Path) -> tuple[Any, list[Path]]:
    from oodbench.data.folders import read_parts_folder

    found = read_parts_folder(folder)
    return found.table, found.skipped


def mvtec_categories(folder: Path) -> list[Path]:
    places = [folder, *sorted(folder.iterdir())]
    return [place for place in places if (place / "train" / "good").is_dir() and (place / "test").is_dir()]


def read_levels(file: Path) -> Any:
    import numpy as np

    from oodbench.data import image_files
    from oodbench.protocol.schema import Input

    image = image_files.read(file, Input())
    return np.asarray(image) if getattr(image, "mode", "") == "P" else image_files.as_values(image).bands.max(2)


def read_parts(spec: Any, inputs: Any, data: Path) -> tuple[Any, list[str]]:
    from oodbench.data.labels import find_labels
    from oodbench.data.parts import Parts

    parts = Parts(find_labels(spec, data), spec, inputs)
    return parts.as_labelled(), parts.notes()


# The engine and bundles


def set_up(detector: Any, feeds: Any, shape: Any, classes: Any, seed: int, scorer: Any) -> Any:
    from oodbench.data.splits import Problem

    return set_up_for(detector, feeds, Problem(shape, classes), seed, scorer)


def set_up_for(detector: Any, feeds: Any, problem: Any, seed: int, scorer: Any) -> Any:
    from oodbench.engine.fitted import Fitted

    return Fitted.set_up(detector, feeds, problem, seed, scorer).supply


@dataclass(frozen=True)
class Model:
    detector: Any
    supply: Any
    problem: Any

    def fitted(self, built: frozenset[str] = frozenset()) -> Any:
        from oodbench.engine.fitted import Fitted

        return Fitted(self.detector, self.supply, "", built=built)

    def score(self, arrays: Any, names: Sequence[str], details: Any) -> Any:
        from oodbench.data.decoding import in_memory

        return self.fitted().score(in_memory(arrays, names, details))

    def probe(self) -> float | None:
        from oodbench.deploy.saving import score_pattern

        return score_pattern(self.fitted())


def save(model: Model, built: frozenset[str], backbones: Any, registry: Any, folder: Path) -> Any:
    from oodbench.deploy.saving import save_fitted

    return save_fitted(model.fitted(built), backbones, registry, folder).to_dict()


def rebuild(manifest: Mapping[str, Any], registry: Any, folder: Path, scorer: Any) -> Model:
    from oodbench.deploy.record import FittedRecord
    from oodbench.deploy.saving import load_fitted

    fitted = load_fitted(FittedRecord.model_validate(manifest), registry, folder, scorer)
    return Model(fitted.detector, fitted.supply, fitted.problem)


@functools.cache
def refit_class() -> type:
    from oodbench.deploy.final_fit import FinalFit

    class Refit(FinalFit):
        def __init__(self, planner: Any, fold: Any, fitted: Any, locator: Any, anew: bool, heat: Any = None) -> None:
            super().__init__(planner.plan([fold]), fitted, locator, anew, heat or [])
            self.planner = planner

    return Refit


def refit(session: Any, prepared: Any, row: Any, cell: Any, fold_name: Any, shares: Any, least: int) -> Any:
    from oodbench.deploy.final_fit import final_fit

    final = final_fit(session, prepared, _frozen(row), cell, fold_name, shares, least)
    planner = Planner(session.protocol, [final.fold], session.backbones)
    return refit_class()(planner, final.fold, final.fitted, final.locator, final.anew)


# The runner, whose rows were changed in place


@dataclass
class Row:
    name: str
    entry: Any
    seeds: Sequence[int]
    swept: Mapping[str, Any] = field(default_factory=dict)
    candidates: list[Any] = field(default_factory=list)
    backbones: Sequence[str] = ()
    failure: str = ""
    skipped: str = ""

    @property
    def detectors(self) -> list[Any]:
        return [detector for _, detector in self.candidates]

    @property
    def detector(self) -> Any:
        return self.detectors[0]


def _mutable(row: Any) -> Row:
    values = {item.name: getattr(row, item.name) for item in dataclasses.fields(Row)}
    values["candidates"] = list(row.candidates)
    return Row(**values)


def _frozen(row: Any) -> Any:
    from oodbench.runner import entries

    return entries.Row(**vars(row) | {"candidates": [entries.Candidate(*pair) for pair in row.candidates]})


def expand(protocol: Any, registry: Any, data: Path, backbones: Any, given: Any) -> list[Row]:
    from oodbench.runner import entries

    return [_mutable(row) for row in entries.expand(protocol, registry, data, backbones, given)]


@functools.cache
def session_class() -> type:
    from oodbench.runner.experiment import Experiment

    class Session(Experiment):
        def __post_init__(self) -> None:
            super().__post_init__()
            vars(self)["rows"] = [_mutable(row) for row in self.rows]

        def prepare(self, dry_run: bool = False) -> tuple[Planner, Any]:
            prepared = self.load_data(dry_run)
            return Planner(self.protocol, prepared.folds, self.backbones), prepared

    return Session


@dataclass
class Planner:
    protocol: Any
    folds: Sequence[Any]
    backbones: Any

    def plan(self, folds: Sequence[Any], rows: Sequence[Any] = (), cells: Sequence[Any] = ()) -> Any:
        from oodbench.runner.plan import Plan

        return Plan(self.protocol, tuple(folds), tuple(rows), tuple(cells))

    def downloads(self, row: Any) -> list[str]:
        from oodbench.runner.plan import missing_weights

        return missing_weights(row, self.backbones)

    def cells(self, row: Any) -> list[Any]:
        from oodbench.runner.plan import make_plan

        plan = make_plan(self.protocol, self.folds, [_frozen(row)], self.backbones)
        row.skipped = plan.rows[0].skipped
        row.candidates = list(plan.rows[0].candidates)
        return [dataclasses.replace(cell, row=row) for cell in plan.cells]

    def identity(self, row: Any) -> str:
        from oodbench.runner.plan import row_identity

        return row_identity(_frozen(row), self.backbones)

    def members(self, row: Any, detector: Any, seed: int) -> list[Any]:
        return list(self.backbones.members(list(row.backbones), detector.replicas(), seed))

    def fit_key(self, row: Any, detector: Any, seed: int, fold: Any) -> str:
        from oodbench.runner.plan import fit_key

        return fit_key(row, detector, seed, fold, self.backbones)

    def access(self, row: Any) -> list[str]:
        from oodbench.runner.plan import row_access

        return list(row_access(row, self.folds, self.backbones))


def _fitter_and_cell(planner: Planner, row: Any, seed: int, fold: Any) -> tuple[Any, Any]:
    from oodbench.runner.fitter import Fitter
    from oodbench.runner.plan import Cell

    fit_keys = tuple(planner.fit_key(row, detector, seed, fold) for detector in row.detectors)
    return Fitter(planner.plan([fold]), planner.backbones), Cell(_frozen(row), seed, 0, "", False, 1, fit_keys)


def fit(planner: Planner, row: Any, prototype: Any, seed: int, fold: Any) -> Any:
    fitter, cell = _fitter_and_cell(planner, dataclasses.replace(row, candidates=[({}, prototype)]), seed, fold)
    return fitter.fit(cell)


def variant(planner: Planner, fitted: Any, row: Any, prototype: Any, fold: Any) -> Any:
    fitter, cell = _fitter_and_cell(planner, row, fitted.supply.seed, fold)
    return fitter.variant(cell, fitted, prototype)


def tune(planner: Planner, row: Any, seed: int, fold: Any) -> Any:
    fitter, cell = _fitter_and_cell(planner, row, seed, fold)
    return fitter.tune(cell)


def ready(planner: Planner, row: Any, seed: int, fold: Any) -> Any:
    fitter, cell = _fitter_and_cell(planner, row, seed, fold)
    return fitter.ready(cell)


def groups_of(planner: Planner, cells: Sequence[Any]) -> list[Any]:
    from oodbench.runner.plan import sharing_fits

    return sharing_fits([_with_fit_keys(planner, cell) for cell in cells])


def _with_fit_keys(planner: Planner, cell: Any) -> Any:
    """A cell that was built by hand lacks them."""
    if not cell.fit_keys:
        fold = planner.folds[cell.fold]
        vars(cell)["fit_keys"] = tuple(planner.fit_key(cell.row, one, cell.seed, fold) for one in cell.row.detectors)
    return cell


def open_cells(group: Any) -> list[Any]:
    return [cell for cell in group if not (cell.row.failure or cell.row.skipped)]


def announced(groups: Sequence[Any]) -> Iterator[Any]:
    from oodbench import progress

    done, total = 0, sum(map(len, groups))
    for group in groups:
        if cells := open_cells(group):
            progress.say(f"[{done + 1}/{total}] {cells[0].title}")
            yield cells
        done += len(group)


@functools.cache
def executor_class() -> type:
    from oodbench.runner.executors.inline import InlineExecutor

    class Executor(InlineExecutor):
        def __init__(self, planner: Planner, store: Any, logs: Any) -> None:
            super().__init__(planner.plan(planner.folds), planner.backbones, store, logs)
            vars(self)["planner"] = planner

        def in_turn(self, cells: Sequence[Any]) -> Iterator[Any]:
            return super().in_turn([_with_fit_keys(vars(self)["planner"], cell) for cell in cells])

        def fit(self, cells: Any) -> Any:
            return super().fit([_with_fit_keys(vars(self)["planner"], cell) for cell in cells])

        def stop(self, cell: Any, why: Any) -> None:
            super().stop(cell, why)
            cell.row.failure, cell.row.skipped = why

    return Executor


def collect(store: Any, planner: Planner, prepared: Any, rows: Planned, head: Mapping[str, Any]) -> None:
    from oodbench.runner.collect import write_run

    planned = []
    for row, cells in rows:
        identity = planner.identity(row) if cells else None
        planned.append(dataclasses.replace(_frozen(row), access=tuple(planner.access(row)), identity=identity))
    plan = planner.plan(planner.folds, planned, [cell for _, cells in rows for cell in cells])
    write_run(store, plan, prepared, head, store)


def replace_record(self: Any, record: Mapping[str, Any]) -> None:
    """Writes a new run's record. The last run's figures stay listed if nothing has changed, or are removed."""
    import json

    from oodbench.errors import InputError

    try:
        old = self.read_run().to_dict()
    except InputError:
        old = {}
    figures = [self.folder / "figures" / Path(name).name for name in old.get("figures") or ()]
    updated = json.loads(json.dumps({**old, **record}))  # as it would be read back: tuples become lists
    changed = {key for key in updated if updated[key] != old.get(key)} - {"seconds", "cells_run"}
    intact = all(file.is_file() for file in [*figures, self.folder / "results.csv"])
    if intact and not changed and not record["cells_run"]:
        self.write_record(updated)
        return
    self.write_record(record)
    for file in figures:
        file.unlink(missing_ok=True)


# Reports, which were strings and dictionaries


def outside_row(name: str, file: Path, access: Sequence[str], scores: Any) -> tuple[dict[str, Any], Any]:
    from oodbench.report.external_scores import external_row

    row, matched = external_row(name, file, access, scores)
    return row.to_dict(), matched


def render(board: Any) -> str:
    from oodbench.report import leaderboard, markdown

    return markdown.write(leaderboard.leaderboard(board))


def sections(board: Any) -> Iterator[str]:
    from oodbench.report import inspection, markdown

    return (markdown.write([block]).removesuffix("\n") for block in inspection.parts_sections(board))


def latex(board: Any) -> str:
    from oodbench.report import tables
    from oodbench.report.latex import write

    return write([tables.paper_table(board)])


def wide_csv(board: Any) -> str:
    from oodbench.report import spreadsheet, tables

    return spreadsheet.write(tables.wide_table(board))


def index(boards: Mapping[Path, Any], file: Path) -> str:
    from oodbench.report import markdown, tables

    return markdown.write(tables.index_page(boards, file))


def tex(text: object) -> str:
    from oodbench.report.latex import _inline

    return _inline(str(text).strip())


def _finished(record: Mapping[str, Any]) -> list[Any]:
    from oodbench.store.records import RowRecord

    return [RowRecord.model_construct(**row) for row in record["rows"] if row["status"] == "ok"]


def leagues(record: Mapping[str, Any]) -> dict[str, list[str]]:
    from oodbench.report.board import group_by_access

    return group_by_access(_finished(record))


def sweeps(record: Mapping[str, Any]) -> dict[str, list[str]]:
    from oodbench.report.board import group_by_sweep

    return group_by_sweep(_finished(record))


def is_partial(source: Mapping[str, Any]) -> bool:
    from oodbench.store.records import SourceRecord

    return SourceRecord.model_construct(**source).is_partial


def differences(one: Mapping[str, Any], other: Mapping[str, Any]) -> list[str]:
    from oodbench.report.merging import describe_differences
    from oodbench.store.records import RunRecord

    return describe_differences(RunRecord.model_validate(one), RunRecord.model_validate(other))
