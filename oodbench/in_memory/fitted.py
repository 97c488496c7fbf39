"""`oodbench.Fitted`, which `oodbench.fit` returns."""

import dataclasses
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from oodbench.contract.detector import Detector
from oodbench.engine.accelerator import to_device
from oodbench.engine.inference import Scored
from oodbench.errors import InputError
from oodbench.in_memory import saving
from oodbench.in_memory.description import describe_fit
from oodbench.in_memory.fit_job import FitJob
from oodbench.in_memory.holdout import NO_HOLDOUT, REPEATED_HOLDOUT, calibration_of_batches
from oodbench.in_memory.user_data import Reader, UserBatch
from oodbench.in_memory.user_fit import Calibration, UserFit
from oodbench.line.bundle.record import ThresholdRecord
from oodbench.stats.thresholds.conformal import p_values
from oodbench.stats.thresholds.rules import ThresholdRule

USUAL_FALSE_ALARM = 0.05


class Fitted:
    """A detector that `oodbench.fit` has fitted. Around a classifier it is a guard, which predicts or abstains.

    Call it with a batch, or with any data that `fit` takes, for a float64 tensor with each sample's score. Higher is
    more anomalous.

    Example:
        >>> model = torch.nn.Sequential(torch.nn.Linear(5, 16), torch.nn.Tanh(), torch.nn.Linear(16, 3))
        >>> guard = oodbench.fit("knn", model, torch.randn(100, 5), holdout=torch.randn(50, 5), k=3)
        >>> threshold = guard.threshold(false_alarm=0.05)
        >>> list(guard.score(torch.randn(8, 5)))
        ['score', 'p_value', 'verdict', 'prediction', 'logits']
        >>> manifest = guard.export("guard.ood")
    """

    def __init__(
        self,
        reader: Reader,
        fit: UserFit | FitJob,
        calibration: Calibration = NO_HOLDOUT,
        threshold: ThresholdRecord | None = None,
    ) -> None:
        """A `FitJob` stands for a detector that was given no data, and learns the shape of its inputs from a batch."""
        self._reader = reader
        self._fit = fit
        self._calibration = calibration
        self._threshold = threshold

    @property
    def notes(self) -> list[str]:
        """What was assumed about the model and the data."""
        return self._fit.fitted.notes if isinstance(self._fit, UserFit) else []

    @property
    def classes(self) -> list[str]:
        """The name of each logit, or else its number. Empty unless the model is a classifier."""
        return list(self._fit.classes) if isinstance(self._fit, UserFit) else []

    @property
    def detector(self) -> Detector:
        """The detector, with all that it has learnt."""
        return self._fit.fitted.detector if isinstance(self._fit, UserFit) else self._fit.row.detector

    def __call__(self, data: Any) -> Tensor:
        scores = np.concatenate([np.empty(0), *(scored.scores for _, scored in self._scored(data))])
        return to_device(torch.from_numpy(scores), data.device if isinstance(data, Tensor) else torch.device("cpu"))

    def __repr__(self) -> str:
        if isinstance(self._fit, FitJob):
            return f"Fitted {self._fit.row.name}, which needs no data and is set up when it is first called"
        return describe_fit(self._fit, self._calibration, self._threshold)

    def score(self, data: Any) -> pd.DataFrame:
        """Judge a batch, or any data that `fit` takes. Each sample passes once through the model.

        Returns:
            A row for each sample, in their order, with its `score`. With a threshold it has `p_value` and `verdict`
            (`good`, `review` or `bad`). A classifier adds `prediction` and `logits`, and any `label` that came with it.
        """
        scores = [np.empty(0)]
        labels = [np.empty(0, np.int64)]
        logits: list[np.ndarray] = []
        for batch, scored in self._scored(data):
            scores.append(scored.scores)
            labels.append(batch.labels)
            logits += [row for rows in scored.logits for row in rows]
        table = pd.DataFrame({"score": np.concatenate(scores)})
        if self._threshold and self._calibration.good:
            table["p_value"] = p_values(np.sort(self._calibration.good.scores), table["score"].to_numpy())
            table["verdict"] = table["score"].map(self._threshold.verdict_on)
        if self.classes:
            names = dict(enumerate(self.classes))
            table["prediction"] = [names[int(row.argmax())] for row in logits]
            table["logits"] = pd.Series(logits, dtype=object)
            if self._reader.numbers_logits(len(names)) and np.concatenate(labels).max(initial=-1) >= 0:
                table["label"] = [names.get(label) for label in np.concatenate(labels).tolist()]
        return table

    def threshold(
        self, false_alarm: float = USUAL_FALSE_ALARM, *, review: float | None = None, holdout: Any = None
    ) -> float:
        """Set the threshold, so that it flags the share `false_alarm` of new samples that are like the holdout.

        A further share `review` gets that verdict, in a band below it. `holdout` takes the place of the one that `fit`
        was given. Nothing may have been trained, stopped or tuned on it, and 5% takes 19 samples.

        Returns:
            The threshold. A score above it is bad.

        Raises:
            InputError: If the holdout is missing, too small, or not new to the model and the detector.
        """
        rule = ThresholdRule.of(false_alarm, None, False, USUAL_FALSE_ALARM, review=review)
        calibration = self._calibration
        if isinstance(holdout, int | float):
            raise InputError("here, holdout is data. Only `fit` can cut a share from the training data.")
        if holdout is not None:
            calibration = self._calibration_on(holdout)
        good = calibration.good
        if good is None:
            raise InputError(f"No threshold can be set: {calibration.obstacle}")
        self._threshold = ThresholdRecord.model_validate(rule.apply(good, good[:0]))
        self._calibration = calibration
        return self._threshold.value

    def export(self, path: str | os.PathLike[str]) -> dict[str, Any]:
        """Write it with its threshold, by default for 5% false alarms, as a bundle for `oodbench.load`.

        A name that ends in `.onnx` gives an ONNX file, which takes the batches that this object does and needs neither
        torch nor the model's code. Either may replace only an earlier export.

        Returns:
            The file's manifest, as `oodbench.export` does.

        Raises:
            InputError: If no threshold can be set, or the detector cannot be written in this format.
        """
        if self._threshold is None:
            self.threshold()
        assert self._threshold
        return saving.export(self._set_up(), self._calibration, self._threshold, Path(path).expanduser()).to_dict()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it for `Fitted.load`, with the model's weights, the holdout's scores and any threshold."""
        saved = saving.Saved(self._reader, self._set_up(), self._calibration, self._threshold)
        saving.save(saved, Path(path).expanduser())

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        model: nn.Module | None = None,
        *,
        tokenizer: Callable[..., Any] | None = None,
        plugins: Sequence[str | Path] = (),
        device: str | None = None,
        batch_size: int | None = None,
    ) -> Self:
        """Open what `save` wrote. The file holds no code, so give any module of yours as `model` again.

        It need not be trained, since its copy gets the saved weights. `plugins` are as for `oodbench.load`, and the
        other arguments as for `fit`.
        """
        return cls(*saving.load(Path(path).expanduser(), model, tokenizer, plugins, device, batch_size))

    def _calibration_on(self, holdout: Any) -> Calibration:
        """Scores a new holdout. A detector that has seen no data is set up on it, with the checks of `fit`."""
        if isinstance(self._fit, FitJob):
            self._fit, calibration = self._fit.on_data({"holdout": self._reader.batches(holdout, "holdout")}, 0)
            return calibration
        if self._reader.repeats_training(holdout):
            return REPEATED_HOLDOUT
        return calibration_of_batches(self._scored(holdout, "holdout"), self._fit, self._reader)

    def _scored(self, data: Any, role: str = "scored") -> Iterator[tuple[UserBatch, Scored]]:
        """Yields each batch of the data with its scores."""
        count = 0
        for batch in self._reader.batches(data, role):
            if isinstance(self._fit, FitJob):
                self._fit = self._fit.without_data(batch)
            scored = self._fit.score(batch, count)
            if self._fit.probes is None and len(batch):
                self._fit = dataclasses.replace(self._fit, probes=batch.probes())
            yield batch, scored
            count += len(batch)

    def _set_up(self) -> UserFit:
        if isinstance(self._fit, FitJob):
            raise InputError("it has seen no sample, and does not know their shape yet. Call it with a batch first.")
        return self._fit
