"""The isolation forest."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from sklearn import ensemble
from torch import Tensor

import oodbench
from oodbench_sklearn.training import training_features


@dataclass
class IsolationForest(oodbench.Detector):
    """2^(−h / c), where h is the mean number of random splits that isolate a sample, and c is that of a usual one.

    That is minus scikit-learn's `score_samples`, with the seed as `random_state`.
    """

    n_estimators: int = 100
    max_samples: int = 256  # of each tree, or all if there are fewer
    samples: int = 50_000  # from which the trees draw theirs

    needs = {"features"}
    citation = "Liu et al., Isolation Forest, ICDM 2008"
    check_params = {"n_estimators": 20}

    def __post_init__(self) -> None:
        self.require_positive("n_estimators")
        if min(self.max_samples, self.samples) < 2:
            raise ValueError("max_samples and samples must be at least 2")

    def fit(self, data: oodbench.FitData) -> None:
        features = training_features(data, self.samples)
        per_tree = min(self.max_samples, len(features))
        forest = ensemble.IsolationForest(
            n_estimators=self.n_estimators, max_samples=per_tree, random_state=self.context.seed
        )
        trees = [estimator.tree_ for estimator in forest.fit(features).estimators_]

        # The nodes of all the trees are numbered through.
        roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
        children = [root + _children(tree) for root, tree in zip(roots, trees, strict=True)]
        lengths = [tree.compute_node_depths() - 1 + _usual_length(tree.n_node_samples) for tree in trees]
        self.depth = max(int(tree.max_depth) for tree in trees)
        self.roots = self._joined([roots]).long()
        self.children = self._joined(children).long()
        self.columns = self._joined([tree.feature.clip(min=0) for tree in trees]).long()
        self.thresholds = self._joined([_rounded_down(tree.threshold) for tree in trees])
        self.lengths = self._joined([(length / _usual_length(per_tree)).astype(np.float32) for length in lengths])

    def _joined(self, arrays: list[np.ndarray]) -> Tensor:
        return torch.from_numpy(np.concatenate(arrays)).to(self.context.device)

    def score(self, batch: oodbench.Batch) -> Tensor:
        nodes = self.roots.expand(batch.features.shape[0], -1)
        for _ in range(self.depth):
            goes_right = batch.features.gather(1, self.columns[nodes]) > self.thresholds[nodes]
            nodes = self.children[2 * nodes + goes_right.long()]
        return 2 ** -oodbench.precise(self.lengths[nodes]).mean(1)


def _children(tree: Any) -> np.ndarray:
    """Returns each node's left child and then its right one. Both children of a leaf are the leaf itself."""
    pairs = np.stack([tree.children_left, tree.children_right], axis=1)
    return np.where(pairs < 0, np.arange(len(pairs))[:, None], pairs).ravel()


def _usual_length(count: np.ndarray | int) -> np.ndarray:
    """Returns the mean number of splits that it would take to isolate one of so many samples."""
    others = np.maximum(count - 1, 1)
    return np.where(count > 2, 2 * (np.log(others) + np.euler_gamma - others / count), count - 1)


def _rounded_down(thresholds: np.ndarray) -> np.ndarray:
    """Returns float32 thresholds that part float32 features exactly as these do."""
    nearest = thresholds.astype(np.float32)
    return np.where(nearest > thresholds, np.nextafter(nearest, np.float32(-np.inf)), nearest)
