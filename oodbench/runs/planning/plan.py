"""The plan of a run: a cell for each row, seed and fold, keyed by everything that decides its scores."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from oodbench.cache import keys
from oodbench.contract.detector import ACCESS, Detector
from oodbench.contract.members import all_access, most_replicas, with_backbones, with_descendants
from oodbench.data.folds.splits import Fold
from oodbench.engine.batches.needs import NEEDS
from oodbench.errors import InputError, describe
from oodbench.protocol.schema import Protocol
from oodbench.runs.experiment.backbones import Backbones, access_of
from oodbench.runs.experiment.entries import Row
from oodbench.runs.final.threshold_samples import Exposure, with_reserve


@dataclass(frozen=True, eq=False)
class Cell:
    row: Row
    seed: int
    fold: int
    key: str
    diagram: bool
    folds: int = 1
    fit_keys: tuple[str, ...] = ()  # one for each of the row's candidates
    variant_key: str = ""  # as `key`, but without the test sets
    made_from: Mapping[str, str] = field(default_factory=dict)  # the key's parts, by what a user would call them
    shots: int | None = None
    leaves_one_out: bool = False  # its training samples are scored too, for the threshold
    final_fold: Fold | None = None  # of the fit that `export` writes, which is on no leaderboard
    if_reads_holdout: bool | None = None  # a final cell is computed only if its row turns out to do so, or not to

    @property
    def title(self) -> str:
        if self.final_fold:
            return f"{self.row.name} (seed {self.seed}, the fit for export)"
        if self.folds > 1:
            return f"{self.row.name} (seed {self.seed}, fold {self.fold})"
        return f"{self.row.name} (seed {self.seed})"


Group = list[Cell]  # cells that share a fit


@dataclass(frozen=True)
class Plan:
    """What there is to compute. A row that is broken or does not apply says why, and has no cells."""

    protocol: Protocol
    folds: tuple[Fold, ...]
    rows: tuple[Row, ...]
    cells: tuple[Cell, ...]
    finals: tuple[Cell, ...] = ()  # see `final_cells`

    def cells_of(self, row: Row) -> list[Cell]:
        return [cell for cell in self.cells if cell.row.name == row.name]

    def fold_of(self, cell: Cell) -> Fold:
        """Returns the cell's fold, with the training samples that its seed draws."""
        fold = cell.final_fold or self.folds[cell.fold]
        return fold.with_shots(cell.shots, cell.seed)


def make_plan(protocol: Protocol, folds: Sequence[Fold], rows: Sequence[Row], backbones: Backbones) -> Plan:
    """Fetches the weights that the rows name, since their content is part of the keys. Trains nothing."""
    folds = [with_reserve(fold, protocol) for fold in folds]
    planned: list[Row] = []
    cells: list[Cell] = []
    for row in rows:
        if not row.failure:
            row = dataclasses.replace(row, skipped=_reason_to_skip(row, protocol, folds, backbones))
        if not row.failure and not row.skipped:
            _check_tuning(row, folds)
            row = dataclasses.replace(row, identity=row_identity(row, backbones), libraries=_libraries(row, backbones))
            cells += _cells(row, protocol, folds, backbones)
        with about(f"detectors.{row.entry.title}"):
            planned.append(dataclasses.replace(row, access=row_access(row, folds, backbones)))
    return Plan(protocol, tuple(folds), tuple(planned), tuple(cells))


def sharing_fits(cells: Sequence[Cell]) -> list[Group]:
    groups = defaultdict(list)
    for cell in cells:
        groups[cell.key if cell.row.entry.tune else cell.fit_keys[0]].append(cell)
    return list(groups.values())


def missing_weights(row: Row, backbones: Backbones) -> list[str]:
    """Returns the weights that the row needs and this machine lacks."""
    detectors = [one for detector in row.detectors for one in with_descendants(detector)]
    components = [*detectors, *(backbones.declared[name] for name in row.backbones)]
    files = [file for component in components for file in component.hub_files() if not file.cached()]
    urls = filter(None, map(backbones.download_needed, row.backbones))
    return [*(f"{file.repo}/{file.name} from the Hugging Face hub" for file in files), *urls]


def final_cell(row: Row, seed: int, fold: Fold, leaves_one_out: bool, protocol: Protocol, backbones: Backbones) -> Cell:
    """Returns the cell of the fit that `export` writes. `row` is one of a plan's."""
    if reason := _reason_to_skip(row, protocol, [fold], backbones):
        raise InputError(f"too little is left beside the calibration part: {reason}.")
    _check_tuning(row, [fold])
    cell = _cell(row, seed, fold, False, leaves_one_out, backbones)
    return dataclasses.replace(cell, final_fold=fold)


def _cells(row: Row, protocol: Protocol, folds: Sequence[Fold], backbones: Backbones) -> Iterator[Cell]:
    for seed in row.seeds:
        for index, fold in enumerate(folds):
            leaves_one_out = Exposure.of(row, backbones.declared, protocol, fold).leaves_one_out(fold, row.shots)
            diagram = row.entry.diagram and seed == row.seeds[0] and index == 0
            cell = _cell(row, seed, fold, diagram, leaves_one_out, backbones)
            yield dataclasses.replace(cell, fold=index, folds=len(folds))


def _cell(row: Row, seed: int, whole: Fold, diagram: bool, leaves_one_out: bool, backbones: Backbones) -> Cell:
    fold = whole.with_shots(row.shots, seed)
    identities = [backbones.identities.of(detector) for detector in row.detectors]
    with about(f"detectors.{row.entry.title}"):
        fits = tuple(fit_key(row, detector, seed, fold, backbones) for detector in row.detectors)
    variant_key = keys.variant(fits, identities)
    key = keys.cell(variant_key, fold, bool(row.entry.tune), diagram, leaves_one_out)
    made_from = {"its code or parameters": " ".join(identities), "the precision": backbones.accelerator.precision}
    made_from |= {f"the backbone {name}": backbones.identity(name) for name in row.backbones}
    made_from |= {f"the version of {name}": version for name, version in row.libraries.items()}
    made_from |= keys.data_of(fold)
    made_from |= {"whether it draws the diagram": str(diagram), "whether it leaves one out": str(leaves_one_out)}
    return Cell(row, seed, 0, key, diagram, 1, fits, variant_key, made_from, row.shots, leaves_one_out)


def fit_key(row: Row, detector: Detector, seed: int, fold: Fold, backbones: Backbones) -> str:
    members = backbones.members(list(row.backbones), most_replicas(detector), seed)
    backbone_keys = [backbones.key(member, fold) for member in members]
    identity, setting = backbones.identities.of(detector, fit_only=True), backbones.setting(detector)
    return keys.fit(identity, backbone_keys, seed, fold, "outliers" in all_access(detector), setting)


def row_identity(row: Row, backbones: Backbones) -> str:
    """Returns a digest that is equal for rows that differ in nothing but their seeds."""
    networks = []
    for name in row.backbones:
        with about(f"backbones.{name}"):
            backbones.fetch(name)
            networks.append(backbones.identity(name))
    with about(f"detectors.{row.entry.title}"):
        detectors = [backbones.identities.of(detector) for detector in row.detectors]
    shots = [f"{row.shots} shots"] if row.shots else []
    return keys.row([*detectors, *networks, *shots], backbones.accelerator.precision)


def _libraries(row: Row, backbones: Backbones) -> dict[str, str]:
    return backbones.identities.libraries(*row.detectors, *(backbones.declared[name] for name in row.backbones))


def row_access(row: Row, folds: Sequence[Fold], backbones: Backbones) -> tuple[str, ...]:
    """Returns what the row has had beyond unlabelled training samples."""
    used = {item for detector in row.detectors for item in all_access(detector)}
    if all(len(fold.classes) == 1 for fold in folds):
        used.discard("labels")
    if row.entry.tune and "outliers" not in used:
        used.add("tuning")
    used |= access_of(backbones.declared, list(row.backbones))
    return tuple(item for item in ACCESS if item in used)


def _check_tuning(row: Row, folds: Sequence[Fold]) -> None:
    if row.entry.tune and not all(len(fold.holdout) and len(fold.holdout_outliers) for fold in folds):
        raise InputError(
            f"detectors.{row.entry.title}.tune: tuning needs a holdout and validation outliers "
            "(data.tuning, or data.outliers). The test sets are never used for it."
        )


def _reason_to_skip(row: Row, protocol: Protocol, folds: Sequence[Fold], backbones: Backbones) -> str:
    for detector, names in with_backbones(row.detector, row.backbones):
        headless = [name for name in names if not backbones.declared[name].has_head()]
        for need in (NEEDS[name] for name in sorted(detector.needs)):
            if need.kind not in (None, protocol.input.kind):
                return f"it works on {need.kind}s, and this protocol has {protocol.input.kind}s"
            if need.classifier and headless:
                return f"it needs a classifier, and the backbone {headless[0]} gives only features"
    for name in row.backbones:
        if backbones.declared[name].trains() and not all(len(fold.train) for fold in folds):
            return f"the backbone {name} has no weights, and the protocol has no data.train"
        if backbones.declared[name].trains_on_outliers() and not all(len(fold.outliers) for fold in folds):
            return f"the backbone {name} is trained with outliers, and the protocol has no data.outliers"
    if "outliers" in all_access(row.detector) and not all(len(fold.outliers) for fold in folds):
        lack = "no bad parts to train on" if protocol.data.table else "no data.outliers"
        return f"it learns from outliers, and the protocol has {lack}"
    if "outliers" in all_access(row.detector) and protocol.input.tile_shape != protocol.input.shape:
        return "it learns from bad images, and with input.tile most tiles of a bad image are good"
    return ""


@contextmanager
def about(key: str) -> Iterator[None]:
    """Whatever goes wrong inside is reported as a mistake at this key of the protocol."""
    try:
        yield
    except Exception as error:
        raise InputError(f"{key}: {describe(error)}") from error
