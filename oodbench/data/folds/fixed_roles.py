"""The fold of a protocol that gives each role a source of its own."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from oodbench.data.folds.fold import Fold, TestSet
from oodbench.data.samples import Samples
from oodbench.errors import InputError
from oodbench.protocol.schema import Data
from oodbench.set_names import ID_SET, SHIFTED


def fold_of_sources(name: str, data: Data, by_key: Mapping[str, Samples], trained: tuple[str, ...] = ()) -> Fold:
    """Makes the fold. `by_key` has the keys of `Data.sources`, less the sets that are missing or not read.

    `trained` are the classes of a training set that is not read, where they are known.
    """
    classes = trained or _classes(data, by_key)
    _refuse_known_classes_as_unknown(data, by_key, classes)
    train = by_key.get("train", by_key["test"][:0])
    fold = Fold.of(
        name,
        _relabel(train, classes),
        holdout=_in_distribution("validation", by_key["validation"], classes).samples if data.validation else None,
        outliers=by_key.get("outliers"),
        holdout_outliers=by_key.get("tuning"),
        share=data.holdout,
        seed=data.seed,
    )
    if "train" in by_key and len(fold.train) < 2:
        raise InputError(f"data.train: {len(fold.train)} training sample is too few; a detector needs at least 2.")
    return dataclasses.replace(fold, tests=_tests(by_key, classes))


def _classes(data: Data, by_key: Mapping[str, Samples]) -> tuple[str, ...]:
    """Returns the classes that occur in training. Without `train`, all that the test set names or selects."""
    samples = by_key.get("train", by_key["test"])
    if "train" not in by_key and data.test and not (data.test.classes or data.test.exclude):
        return samples.classes
    return tuple(samples.classes[label] for label in np.unique(samples.labels))


def _refuse_known_classes_as_unknown(data: Data, by_key: Mapping[str, Samples], classes: tuple[str, ...]) -> None:
    """An OOD set that `$each` selects from the source of `train` or `test` may have no class that is trained on."""
    in_distribution = {source.label for source in (data.train, data.test) if source}
    for key, source in data.sources().items():
        if key.startswith("ood.") and key in by_key and source.uses_each and source.label in in_distribution:
            known = _present(by_key[key]) & set(classes)
            if known:
                raise InputError(
                    f"data.{key}: class '{min(known)}' is in-distribution too, so it is not unknown. "
                    "Where this set has `classes: [$each]`, give data.train and data.test `exclude: [$each]`, "
                    "or the other way round."
                )


def _present(samples: Samples) -> set[str]:
    return {samples.classes[label] for label in np.unique(samples.labels)}


def _tests(by_key: Mapping[str, Samples], classes: tuple[str, ...]) -> dict[str, TestSet]:
    tests = {}
    for key, samples in by_key.items():
        role, _, name = key.partition(".")
        if role == "test":
            tests[ID_SET] = _in_distribution(key, samples, classes)
        elif role == "shifted":
            tests[SHIFTED + name] = _in_distribution(key, samples, classes)
        elif role == "ood":
            tests[name] = TestSet(samples, is_ood=np.ones(len(samples), bool))
    return tests


def _in_distribution(key: str, samples: Samples, classes: tuple[str, ...]) -> TestSet:
    """Refuses a class that was not trained on, unless the source names its classes in another way altogether."""
    unseen = _present(samples) - set(classes)
    if unseen and set(classes) & set(samples.classes):
        raise InputError(
            f"data.{key}: class '{min(unseen)}' has no training samples, so it is not in-distribution. "
            "Move it to data.ood, or leave it out with `exclude`."
        )
    return TestSet(_relabel(samples, classes), is_ood=np.zeros(len(samples), bool))


def _relabel(samples: Samples, classes: tuple[str, ...]) -> Samples:
    """Returns the samples with labels that are positions in `classes`; -1 where the name is not among them."""
    if len(classes) <= 1:
        labels = np.zeros(len(samples), np.int64)
    elif samples.classes == classes:  # names cannot be looked up: two of ImageNet's classes are both called "crane"
        labels = samples.labels
    else:
        positions = np.array([classes.index(name) if name in classes else -1 for name in samples.classes])
        labels = positions[samples.labels]
    return dataclasses.replace(samples, labels=labels, classes=classes)
