"""What a run on the drafted protocol has to compute and how long that takes."""

import math
from dataclasses import dataclass

import numpy as np
import torch

from oodbench.data.images.tiles import Tiling
from oodbench.draft.folding import Folding
from oodbench.draft.starters import Facts, Starters, ask_plugins
from oodbench.protocol.schema import Input, LabelTable
from oodbench.registry import Registry

START_SECONDS = 25  # for the worker, the statistics and the figures
SECONDS_A_FIT = 0.2  # to set a detector up and fetch its features, which adds up under leave-one-out
SECONDS_A_MEGAPIXEL = 0.02  # of decoding

# Speeds in GFLOP a second. They are nominal and not measured, so that one machine always drafts the same protocol.
GPU_SPEED = 5000
AVX512_THREAD_SPEED = 85
THREAD_SPEED = 45
MOST_THREADS = 8  # that count towards the speed


@dataclass(frozen=True)
class Workload:
    """All that decides a run's time."""

    folding: Folding
    inputs: Input
    is_bad: np.ndarray  # for each row
    bad_parts: int  # that some fold trains on
    original_pixels: int  # of a typical image
    gpu: bool
    registry: Registry
    dropped: frozenset[str] = frozenset()  # the names of detectors that are left out to save time
    in_cycle: tuple[str, ...] = ()  # if there is a cycle time, the names of those that keep to it, the best first
    full_pixels: int | None = None  # of the input that would be chosen if time did not matter, once that is known

    def starters(self) -> Starters:
        """Returns the backbones and detectors that the plugins propose."""
        starters = ask_plugins(self.registry, self._facts())
        if self.in_cycle:
            starters = starters.in_cycle(self.in_cycle)
        return starters.without(self.dropped)

    def minutes(self) -> float:
        """Estimates the run's time from the arithmetic that the plugins declare."""
        starters = self.starters()
        computing = starters.gflop / self._speed()
        setting_up = SECONDS_A_FIT * self.fits() * len(starters.rows)
        decoding = SECONDS_A_MEGAPIXEL * len(self.is_bad) * self.original_pixels / 1e6
        return (START_SECONDS + decoding + setting_up + computing) / 60

    def fits(self) -> int:
        """Returns how often each detector is fitted."""
        data = self.folding.data
        left_out = min(self._trained(), data.leave_out_fits) if data.leave_one_out else 0
        return self._whole_fits() * (1 + left_out)

    def _whole_fits(self) -> int:
        """A cross-validation also makes the fit that `export` writes."""
        return len(self.folding.folds) + (0 if self._table().split else 1)

    def _trained(self) -> int:
        return max(self._count_good(fold.kept) for fold in self.folding.folds)

    def _table(self) -> LabelTable:
        assert self.folding.data.table
        return self.folding.data.table

    def _facts(self) -> Facts:
        table = self._table()
        _, height, width = self.inputs.tile_shape
        tiles = len(Tiling(self.inputs.sides, (height, width)).windows)
        copies = 2 if table.made_up_defects else 1
        trained = self._trained()
        scored = sum(copies * len(fold.tested) + self._count_good(fold.held) for fold in self.folding.folds)
        if self.folding.data.leave_one_out:
            scored += self._whole_fits() * trained
        return Facts(
            shape=(height, width),
            images=tiles * copies * len(self.is_bad),
            fits=self.fits(),
            trained=tiles * trained,
            scored=tiles * scored,
            bad_parts=self.bad_parts,
            tiled=tiles > 1,
            boxes=table.crops,
            features=bool(table.feature),
            gpu=self.gpu,
            detail=math.sqrt(math.prod(self.inputs.sides) / self.full_pixels) if self.full_pixels else 1,
        )

    def _count_good(self, rows: np.ndarray) -> int:
        return int(np.sum(~self.is_bad[rows]))

    def _speed(self) -> float:
        if self.gpu:
            return GPU_SPEED
        has_avx512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
        thread_speed = AVX512_THREAD_SPEED if has_avx512 else THREAD_SPEED
        return thread_speed * min(torch.get_num_threads(), MOST_THREADS)
