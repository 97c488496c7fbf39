"""A backbone's outputs on disk, filed by each sample's content. No sample passes through a backbone twice."""

import numpy as np

from oodbench.cache.shards import Shards


class FeatureCache(Shards):
    def add(self, hashes: np.ndarray, features: np.ndarray, logits: np.ndarray, seconds: float) -> None:
        """Stores the outputs of these samples, each with its share of the `seconds` that they took."""
        columns = {"seconds": np.full(len(hashes), seconds / len(hashes)), "features": features, "logits": logits}
        self.write(hashes, {name: column.astype(np.float32) for name, column in columns.items()})
