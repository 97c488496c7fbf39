"""What a bundle records of the classifier that it guards: the classes, and the accuracy on what it accepts."""

from collections.abc import Sequence

import numpy as np

from oodbench.engine.batches.split_view import SplitView
from oodbench.line.bundle.record import ClassifierRecord, ThresholdRecord
from oodbench.runs.final.api import FitToExport
from oodbench.stats.thresholds.rules import PartScores, rate_of

IS_RIGHT = "is right"  # the column of held-out scores that says whether each prediction was the label


def guards_a_classifier(fit: FitToExport) -> bool:
    """Returns whether the fit's first backbone has a logit for each of several classes, and sees whole samples."""
    builder = fit.fitted.batch_builder
    if not builder.extractors or builder.tiling(fit.fold.train) or builder.tiling(fit.fold.holdout):
        return False
    return builder.extractors[0].logit_count == len(fit.fold.classes) > 1


def classifier_of_run(
    fit: FitToExport, threshold: ThresholdRecord, predictions: np.ndarray | None = None
) -> ClassifierRecord | None:
    """Returns the record for a run's fit. `predictions` are an ONNX file's own, for the held-out good samples."""
    if not guards_a_classifier(fit):
        return None
    [samples] = fit.good.sets
    if predictions is None:
        predictions = SplitView(fit.fitted.batch_builder, samples, "held out").logits.argmax(1).cpu().numpy()
    columns = is_right_column(predictions, samples.labels, len(fit.fold.classes))
    held_out = PartScores(fit.good.scores[: len(samples)], samples.groups, columns=columns)
    return classifier_record(fit.fold.classes, held_out, threshold)


def is_right_column(predictions: np.ndarray, labels: np.ndarray, class_count: int) -> dict[str, np.ndarray]:
    """Returns the column `IS_RIGHT`, or none unless every label is one of the classes."""
    are_classes = ((labels >= 0) & (labels < class_count)).all()
    return {IS_RIGHT: predictions == labels} if are_classes else {}


def classifier_record(classes: Sequence[str], good: PartScores, threshold: ThresholdRecord) -> ClassifierRecord:
    """Returns the record, with accuracies if these held-out scores have the column `IS_RIGHT`."""
    if IS_RIGHT not in good.columns:
        return ClassifierRecord(classes=list(classes))
    accepted = good[good.scores <= (threshold.review or threshold).value]
    rates = [rate_of(held.columns[IS_RIGHT], held.groups) for held in (good, accepted)]
    return ClassifierRecord.model_validate({"classes": classes, "accuracy": rates[0], "accepted_accuracy": rates[1]})
