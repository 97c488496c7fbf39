"""Turns stored values of any depth into 8-bit levels, by one scale for all images."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from oodbench.protocol.schema import Input

CAMERA_BITS = (10, 12, 14, 16)
FEW_LEVELS = 65  # of 256: what a 14-bit camera keeps if its values are taken for 16-bit ones


@dataclass(frozen=True)
class Values:
    """An upright image as it is stored."""

    bands: np.ndarray  # H×W×bands, of any type
    white: float  # the value that the file's type makes white
    alpha: np.ndarray | None = None  # H×W, uint8

    @property
    def is_deep(self) -> bool:
        return self.bands.dtype not in (np.uint8, bool)


def chosen_bands(values: Values, spec: Input) -> np.ndarray:
    """Returns one band, or three as red, green and blue."""
    height, width, count = values.bands.shape
    if spec.bands and max(spec.bands) > count:
        raise ValueError(f"input.bands asks for band {max(spec.bands)}, and it has {count}")
    if spec.bands:
        return values.bands[..., [band - 1 for band in spec.bands]]
    if count not in (1, 3):
        raise ValueError(
            f"it has {count} bands or pages of {width}×{height}. Choose one or three of them with input.bands"
        )
    return values.bands


def scale(values: Values, spec: Input) -> tuple[float, float]:
    """Returns the values that become black and white. An 8-bit file ignores a setting for deeper ones."""
    wanted = spec.range or (spec.bits and (0, 2**spec.bits - 1))
    if not wanted or values.bands.dtype == bool or (not values.is_deep and wanted[1] > 255):
        return 0, values.white
    return wanted


def eight_bits(values: Values, spec: Input) -> np.ndarray:
    """Returns the chosen bands as uint8. Only `input.range` clips: otherwise a value outside the scale is an error."""
    bands, (low, high) = chosen_bands(values, spec), scale(values, spec)
    if not values.is_deep and (low, high) == (0, 255):
        return bands
    least, most = bands.min(), bands.max()
    if not (np.isfinite(least) and np.isfinite(most)):
        raise ValueError("some of its pixels are NaN or infinite")
    if not spec.range and (least < low or most > high):
        remedy = f"input.bits is {spec.bits}" if spec.bits else "input.range sets another scale"
        raise ValueError(f"{bands.dtype} pixels must lie in {low} to {high}, not {least} to {most}; {remedy}")
    if low:
        bands = bands.astype(np.float64) - low
    return np.rint(bands * (255 / (high - low))).clip(0, 255).astype(np.uint8)


def _without_hot_pixels(bands: np.ndarray) -> float:
    """Returns an image's largest value, but for the brightest pixel and one more in every 10,000."""
    brightness = bands.max(axis=2).ravel()
    rank = max(0, len(brightness) - 2 - len(brightness) // 10_000)
    return float(np.partition(brightness, rank)[rank])


@dataclass(frozen=True)
class Span:
    """The values that some images use."""

    least: float
    most: float
    example: Values
    usual_most: float  # without each image's few brightest pixels, which may be a sensor's hot ones

    @classmethod
    def of(cls, images: Iterable[Values], spec: Input) -> "Span | None":
        """Returns None if all are 8-bit images."""
        least = math.inf
        most = usual_most = -math.inf
        example = None
        for values in images:
            if values.is_deep:
                bands = chosen_bands(values, spec)
                least, most = min(least, float(np.nanmin(bands))), max(most, float(np.nanmax(bands)))
                usual_most = max(usual_most, _without_hot_pixels(bands))
                example = Values(bands[:1, :1].copy(), values.white)
        return cls(least, most, example, usual_most) if example else None

    def levels(self, spec: Input) -> int:
        """Returns how many of the 256 grey levels these values reach."""
        low, high = scale(self.example, spec)
        return 1 + round(255 * (np.clip(self.most, low, high) - np.clip(self.least, low, high)) / (high - low))

    def setting(self) -> dict[str, Any]:
        """Returns the `bits` or `range` that suits these values, or nothing if the files' own scale does."""
        is_whole = self.example.bands.dtype.kind in "iu"
        inside = self.least >= 0 and self.most <= self.example.white
        if is_whole and inside and (white := self._white_below_hot_pixels()):
            return {"range": (0, white)}  # unlike `bits`, it clips
        if self.least == self.most or (inside and self.levels(Input()) > FEW_LEVELS):
            return {}
        for bits in CAMERA_BITS if is_whole and self.least >= 0 else ():
            if self.most < 2**bits:
                if self.most - self.least >= 2**bits / 8:
                    return {"bits": bits}
                break
        room = (self.most - self.least) / 4  # for later parts that are brighter or darker
        low, high = max(self.least - room, 0) if self.least >= 0 else self.least - room, self.most + room
        digits = max(0, 2 - math.floor(math.log10(room)))
        return {"range": (math.floor(low), math.ceil(high)) if is_whole else (round(low, digits), round(high, digits))}

    def _white_below_hot_pixels(self) -> int | None:
        """Returns the white of a 10-bit or 12-bit camera, if nothing but hot pixels lies above it."""
        white = next((2**bits - 1 for bits in CAMERA_BITS[:2] if self.usual_most < 2**bits), None)
        uses_it = white is not None and self.usual_most - self.least >= white / 8
        return white if white and uses_it and self.most > 4 * white else None

    def describe(self) -> str:
        kind = self.example.bands.dtype
        return (
            f"{8 * kind.itemsize}-bit {'float ' if kind.kind == 'f' else ''}values from {self.least:g} to {self.most:g}"
        )

    def warning(self, spec: Input) -> str:
        """Returns a sentence if the values use little of their scale, or else nothing."""
        levels, setting = self.levels(spec), self.setting()
        if levels > (FEW_LEVELS // 4 if spec.bits or spec.range else FEW_LEVELS) or self.least == self.most:
            return ""
        key, value = next(iter(setting.items()), ("range", (self.least, self.most)))
        return (
            f"the images have {self.describe()}, which keep only {levels} of 256 grey levels. "
            f"Set input.{key} to {list(value) if key == 'range' else value}."
        )
