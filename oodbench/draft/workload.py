"""What a run on the drafted protocol has to compute, and how long that takes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from oodbench.data.folds.crossvalidation import FoldIndices
from oodbench.data.images.tiles import Tiling
from oodbench.draft.sizing import Images, speed
from oodbench.protocol.schema import Data, Input
from oodbench.registry import Registry
from oodbench.runs.cells.leave_one_out import MOST_FITS

BASELINE_PIXELS = 256 * 256
START_SECONDS = 25  # for the worker, the statistics and the figures
SECONDS_A_MEGAPIXEL = 0.02  # of decoding


@dataclass(frozen=True)
class Facts:
    """What a plugin's `oodbench_starters` hook is told. With tiles, each tile counts as an image."""

    bad_parts: int  # that can be trained on
    gpu: bool
    boxes: bool
    features: bool
    shape: tuple[int, int] = (224, 224)  # the height and width that a detector sees
    images: int = 0  # in all
    fits: int = 0  # over all folds
    trained: int = 0  # good images in one fit
    scored: int = 0  # over all fits

    @property
    def baseline_shape(self) -> tuple[int, int]:
        """The height and width for convolutional baselines, whose memory grows quickly with the size."""
        height, width = self.shape
        if height * width <= BASELINE_PIXELS:
            return height, width
        scale = math.sqrt(BASELINE_PIXELS / (height * width))
        return 16 * max(1, round(scale * height / 16)), 16 * max(1, round(scale * width / 16))


@dataclass(frozen=True)
class Workload:
    data: Data
    divisions: Sequence[FoldIndices]
    is_bad: np.ndarray
    bad_parts: int
    gpu: bool
    originals: Images
    registry: Registry

    def facts(self, inputs: Input) -> Facts:
        table = self.data.table
        assert table
        tiles = len(Tiling(inputs.sides, inputs.tile_shape[1:]).windows)
        trained = max(int(np.sum(~self.is_bad[division.kept])) for division in self.divisions)
        copies = 2 if table.made_up_defects else 1
        scored = sum(copies * len(one.tested) + int(np.sum(~self.is_bad[one.held])) for one in self.divisions)
        fits = len(self.divisions) + (not table.split)  # a cross-validation also makes the fit that export writes
        if self.data.leave_one_out:
            fits, scored = fits * (1 + min(trained, MOST_FITS)), scored + fits * trained
        return Facts(
            bad_parts=0 if table.split or tiles > 1 else self.bad_parts,
            gpu=self.gpu,
            boxes=table.crops,
            features=bool(table.feature),
            shape=(inputs.tile_shape[1], inputs.tile_shape[2]),
            images=tiles * copies * len(self.is_bad),
            fits=fits,
            trained=tiles * trained,
            scored=tiles * scored,
        )

    def starters(self, inputs: Input) -> list[Mapping[str, Any]]:
        return list(self.registry.starters(self.facts(inputs)))

    def minutes(self, inputs: Input) -> float:
        """Adds up the `gflop` of the backbones and detectors that the plugins propose."""
        gflop = 0.0
        for starter in self.starters(inputs):
            entries = [*starter.get("backbones", {}).values(), *starter.get("detectors", ())]
            gflop += sum(entry.get("gflop", 0) for entry in entries if not entry.get("off"))
        megapixels = len(self.is_bad) * self.originals.height * self.originals.width / 1e6
        return (gflop / speed(self.gpu) + SECONDS_A_MEGAPIXEL * megapixels + START_SECONDS) / 60
