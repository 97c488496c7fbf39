"""What a protocol says about each feature of a part. Evaluation and bundles both follow it."""

from collections.abc import Mapping
from typing import Any

from oodbench.data.sources.tables import normalise


class FeatureRules:
    """Made from the keys of a protocol's `table`, or from those that a bundle keeps. All names are normalised."""

    def __init__(self, table: Mapping[str, Any]) -> None:
        self.rename = {normalise(old): normalise(new) for old, new in table.get("rename", {}).items()}
        self.pads = {normalise(feature): pad for feature, pad in table.get("feature_pad", {}).items()}
        self.templates: dict[str, list[str]] = {}
        for name, features in table.get("templates", {}).items():
            self.templates[normalise(name)] = [normalise(feature) for feature in features]
        self.default_pad = table.get("pad", 0.0)

    def name(self, written: str) -> str:
        """Returns the name of a feature that a table calls `written`."""
        return self.rename.get(normalise(written), normalise(written))

    def template(self, feature: str) -> str | None:
        """Returns the first template that holds the feature."""
        return next((name for name, held in self.templates.items() if normalise(feature) in held), None)

    def pad(self, feature: str) -> float:
        """Returns the share by which the feature's box is widened."""
        return self.pads.get(normalise(feature), self.default_pad)
