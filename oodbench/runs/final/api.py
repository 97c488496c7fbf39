"""All that `export` takes from a run. The production line imports no other module of `runs/`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from oodbench import progress
from oodbench.contract.backbone import Backbone
from oodbench.contract.locator import Locator
from oodbench.data.assembly import LoadedData
from oodbench.data.folds.calibration_scores import CalibrationScores
from oodbench.data.folds.fold import Fold
from oodbench.data.images.framing import located_input
from oodbench.data.parts.table_samples import Parts
from oodbench.engine.fitted import Fitted
from oodbench.engine.threads import cell_threads
from oodbench.errors import Diverged, InputError, Skip, describe
from oodbench.files.local_paths import LocalPaths
from oodbench.protocol.schema import Input
from oodbench.registry import Registry
from oodbench.report.content import latency
from oodbench.report.content.run_results import RunResults
from oodbench.run_directory.store import RunStore
from oodbench.runs.final import reopening
from oodbench.runs.final.against_run import check_against_run, is_all_built_in, scores_of_run
from oodbench.runs.final.final_fit import FinalFit, final_fit
from oodbench.runs.final.final_fold import Demand, cross_validates
from oodbench.runs.final.stored_scores import StoredScores
from oodbench.stats.metrics.registry import AUROC
from oodbench.stats.thresholds.rules import ThresholdRule


@dataclass(frozen=True)
class RunFacts:
    """What a bundle's card quotes from the run."""

    name: str
    profile: str | None
    fingerprint: str
    auroc: dict[str, float]  # the row's `value`, `ci_low` and `ci_high`, allowing for its choice among all the rows
    picked_from: int  # the number of those rows
    measured_on: str  # in words, such as "the test folds"
    latency: str  # in words, such as "48 ms on 1 thread of AMD EPYC". Empty if it was not measured
    miss_rate: float | None  # at the thresholds of the run's own fits, if they had any
    pixel_auroc: float | None  # of its heat maps, if the run had masks
    is_synthetic: bool
    is_trial: bool
    local_paths: LocalPaths  # hides the folders of the run's machine in a text


@dataclass(frozen=True)
class FitToExport:
    """A fit that has been checked against its run, with the held-out scores that set its threshold."""

    fitted: Fitted
    backbones: Sequence[Backbone]  # one for each of its feature extractors
    fold: Fold  # what it has learnt from
    refitted: bool  # otherwise it is the fit that the run has evaluated
    leaves_one_out: bool  # `good` has training samples too, each scored by a fit without it
    good: CalibrationScores
    bad: CalibrationScores
    heat: Sequence[np.ndarray]  # for each good image, the median and the peak of its heat map
    tested: tuple[CalibrationScores, CalibrationScores] | None  # the good and the bad of a fixed test set, if any
    parts: Parts | None  # if the data is a table of parts
    locator: Locator | None
    locator_folder: Path | None  # what the locator has learnt


@dataclass(frozen=True)
class FinishedRow:
    """A row of a stored run, with its plugins built again. Its data is not read before `fit`."""

    facts: RunFacts
    _reopened: reopening.ReopenedRow

    @classmethod
    def open(
        cls,
        run: Path,
        name: str,
        seed: int | None,
        registry: Registry,
        *,
        data: str | Path | None,
        root: str | Path | None,
        device: str | None,
        offline: bool,
    ) -> Self:
        """Opens the row called `name`. The other arguments are those of `oodbench.export`."""
        store = RunStore(run)
        results = RunResults.read(store)
        here = reopening.Machine(registry, data, root, device, offline)
        reopened = reopening.reopen(store, results.record, name, seed, here)
        return cls(_facts(results, name), reopened)

    @property
    def name(self) -> str:
        return self._reopened.row.name

    @property
    def input(self) -> Input:
        """The protocol's `input`, with the whole path of its `ignore` file."""
        experiment = self._reopened.experiment
        return located_input(experiment.protocol.input, experiment.sources.data)

    @property
    def false_alarm(self) -> float:
        """The protocol's false-alarm rate."""
        return self._reopened.experiment.protocol.false_alarm

    @property
    def robust_threshold(self) -> bool:
        return self._reopened.experiment.protocol.robust_threshold

    @property
    def has_variants(self) -> bool:
        return self._reopened.run.protocol.has_variants

    @property
    def needs_locator(self) -> bool:
        return self._reopened.experiment.locating is not None

    def fit(
        self, rule: ThresholdRule, calibration_share: float | None, fold_name: str | None, int8: bool
    ) -> FitToExport:
        """Reads the data again, and returns a fit with held-out samples on which `rule` can set a threshold."""
        data = reopening.load_same_data(self._reopened)
        demand = Demand(rule.least_good, rule.name != "false_alarm", calibration_share, int8)
        progress.say(f"Preparing {self.name}")
        try:
            with cell_threads(self._reopened.experiment.accelerator.device):
                final = final_fit(self._reopened, data, demand, fold_name)
                check_against_run(self._reopened, data, final)
                return self._with_scores(final, data)
        except (ValueError, Skip, Diverged) as error:
            raise InputError(f"{self.name} cannot be fitted for export: {describe(error)}") from error

    def _stored_scores(self, final: FinalFit) -> StoredScores:
        """Returns what the run has computed with the final fit. Users' code may have changed unseen, and gets none."""
        if not is_all_built_in(self._reopened, final):
            return StoredScores()
        return StoredScores.read(self._reopened.store, final.cell_keys, final.fold, final.fitted)

    def _with_scores(self, final: FinalFit, data: LoadedData) -> FitToExport:
        experiment = self._reopened.experiment
        fitted = final.fitted
        replicas = experiment.backbones.replicas(final.row.backbones, fitted.detector, final.seed)
        stored = self._stored_scores(final)
        good, heat = final.score_good(stored)
        tested = None
        if not cross_validates(experiment.protocol):
            tested = final.score_tests({} if final.refitted else scores_of_run(self._reopened, data, final.fold))
        return FitToExport(
            fitted=fitted,
            backbones=[experiment.backbones.of(replica, final.fold) for replica in replicas],
            fold=final.fold,
            refitted=final.refitted,
            leaves_one_out=final.leaves_one_out,
            good=good,
            bad=final.score_bad(stored),
            heat=heat,
            tested=tested,
            parts=data.parts,
            locator=experiment.locating.locator if experiment.locating else None,
            locator_folder=final.locator_folder,
        )


def _facts(results: RunResults, name: str) -> RunFacts:
    record = results.record
    auroc = results.as_chosen(name, AUROC)
    misses = results.get(name, results.headline, "miss_rate")
    of_pixels = results.get(name, results.main_set("pixel_auroc"), "pixel_auroc")
    return RunFacts(
        name=record.name,
        profile=record.profile,
        fingerprint=record.fingerprint,
        auroc={key: auroc[key] for key in ("value", "ci_low", "ci_high")},
        picked_from=len(results.ranked),
        measured_on=results.headline_title,
        latency=latency.in_words(results, name),
        miss_rate=misses["value"] if misses else None,
        pixel_auroc=of_pixels["value"] if of_pixels else None,
        is_synthetic=results.synthetic,
        is_trial=record.protocol.trial,
        local_paths=results.local_paths,
    )
