"""Brings the bundle.json of earlier releases to today's form. `archive.unpack` applies it on reading.

No other module knows how bundles used to look. What an earlier release never measured cannot be made up here, and
stays None: `grey`, the rates of parts, and the hashes of the images that the fit has seen.
"""

import copy
from typing import Any

from oodbench.cache.digests import digest
from oodbench.line.bundle.record import MODEL_DIGITS


def upgrade_manifest(stored: dict[str, Any], checksums: str) -> dict[str, Any]:
    """Returns the manifest with the keys that were added after it was written. `checksums` lists its files."""
    manifest = copy.deepcopy(stored)
    manifest.setdefault("model", digest(checksums)[:MODEL_DIGITS])
    if "patterns" not in manifest:  # there was one test pattern, whose score was `probe`
        manifest["patterns"] = {"device": None, "scores": [manifest["probe"]]}
    for backbone in manifest["backbones"]:
        backbone.setdefault("name", backbone["use"])
    for rates in filter(None, [manifest["threshold"], manifest.get("tested")]):
        rates.setdefault("per_part", {"false_alarm": None, "miss": None})
    if manifest["input"]["channels"] == 1:
        manifest.setdefault("grey", True)
    return manifest
