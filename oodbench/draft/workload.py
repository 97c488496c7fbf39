"""What a run on the drafted protocol has to compute at a given input size, and how long that takes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from oodbench.data.folds.crossvalidation import FoldIndices
from oodbench.data.images.tiles import Tiling
from oodbench.draft.starters import Facts, Starters, ask_plugins
from oodbench.protocol.schema import Data, Input
from oodbench.registry import Registry
from oodbench.runs.cells.leave_one_out import MOST_FITS

START_SECONDS = 25  # for the worker, the statistics and the figures
SECONDS_A_MEGAPIXEL = 0.02  # of decoding

# Speeds in GFLOP a second. They are nominal and not measured, so that one machine always drafts the same protocol.
GPU_SPEED = 5000
AVX512_THREAD_SPEED = 85
THREAD_SPEED = 45
MOST_THREADS = 8  # that count towards the speed


@dataclass(frozen=True)
class Workload:
    """All that decides a run's time, but for the input."""

    data: Data
    folds: Sequence[FoldIndices]
    is_bad: np.ndarray  # for each row
    bad_parts: int
    original_pixels: int  # of a typical image
    gpu: bool
    registry: Registry

    def starters(self, inputs: Input) -> Starters:
        """Returns the backbones and detectors that the plugins propose for this input."""
        return ask_plugins(self.registry, self._facts(inputs))

    def minutes(self, inputs: Input) -> float:
        """Estimates the run's time from the arithmetic that the plugins declare."""
        computing = self.starters(inputs).gflop / self._speed()
        megapixels = len(self.is_bad) * self.original_pixels / 1e6
        return (computing + SECONDS_A_MEGAPIXEL * megapixels + START_SECONDS) / 60

    def _facts(self, inputs: Input) -> Facts:
        table = self.data.table
        assert table
        _, height, width = inputs.tile_shape
        tiles = len(Tiling(inputs.sides, (height, width)).windows)
        copies = 2 if table.made_up_defects else 1
        trained = max(self._count_good(fold.kept) for fold in self.folds)
        scored = sum(copies * len(fold.tested) + self._count_good(fold.held) for fold in self.folds)
        fits = len(self.folds)
        if not table.split:
            fits += 1  # a cross-validation also makes the fit that `export` writes
        if self.data.leave_one_out:
            scored += fits * trained
            fits *= 1 + min(trained, MOST_FITS)
        return Facts(
            shape=(height, width),
            images=tiles * copies * len(self.is_bad),
            fits=fits,
            trained=tiles * trained,
            scored=tiles * scored,
            bad_parts=0 if table.split or tiles > 1 else self.bad_parts,
            boxes=table.crops,
            features=bool(table.feature),
            gpu=self.gpu,
        )

    def _count_good(self, rows: np.ndarray) -> int:
        return int(np.sum(~self.is_bad[rows]))

    def _speed(self) -> float:
        if self.gpu:
            return GPU_SPEED
        has_avx512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
        thread_speed = AVX512_THREAD_SPEED if has_avx512 else THREAD_SPEED
        return thread_speed * min(torch.get_num_threads(), MOST_THREADS)
