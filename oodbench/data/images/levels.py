"""Turns stored values of any depth into 8-bit levels, by one scale for all images."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from oodbench.protocol.schema import Input

CAMERA_BITS = (10, 12, 14, 16)
FEW_LEVELS = 65  # of 256: what a 14-bit camera keeps if its values are taken for 16-bit ones
_VERY_FEW_LEVELS = 16  # of 256: worth a warning even where the user chose the scale
_LEAST_USE = 1 / 8  # of a camera's scale; values that span less get a `range` of their own
_HEADROOM = 1 / 4  # of the span, added to each end of such a range for later parts that are brighter or darker
_PIXELS_PER_HOT_PIXEL = 10_000  # at least
_HOT_PIXEL_FACTOR = 4  # a hot pixel lies this many times above the camera's white


class BandOrPageError(ValueError):
    """An image needs `input.bands` or `input.page`, or lacks what that key asks for. `key` says which of the two."""

    def __init__(self, message: str, key: str = "") -> None:
        super().__init__(message)
        self.key = key


@dataclass(frozen=True)
class Values:
    """An upright image as it is stored."""

    bands: np.ndarray  # H×W×bands, of any type
    white: float  # the value that the file's type makes white
    alpha: np.ndarray | None = None  # H×W, uint8

    @property
    def is_deep(self) -> bool:
        """Whether the values are of another type than those of an ordinary 8-bit image."""
        return self.bands.dtype not in (np.uint8, bool)


def chosen_bands(values: Values, spec: Input) -> np.ndarray:
    """Returns one band, or three as red, green and blue."""
    height, width, count = values.bands.shape
    if spec.bands and max(spec.bands) > count:
        raise BandOrPageError(f"input.bands asks for band {max(spec.bands)}, and it has {count}", "bands")
    if spec.bands:
        return values.bands[..., [band - 1 for band in spec.bands]]
    if count not in (1, 3):
        raise BandOrPageError(
            f"it has {count} bands or pages of {width}×{height}. Choose one or three of them with input.bands", "bands"
        )
    return values.bands


def eight_bits(values: Values, spec: Input) -> np.ndarray:
    """Returns the chosen bands as uint8. Only `input.range` clips: otherwise a value outside the scale is an error."""
    bands = chosen_bands(values, spec)
    black, white = scale(values, spec)
    if not values.is_deep and (black, white) == (0, 255):
        return bands
    least = bands.min()
    most = bands.max()
    if not (np.isfinite(least) and np.isfinite(most)):
        raise ValueError("some of its pixels are NaN or infinite")
    if not spec.range and (least < black or most > white):
        remedy = f"input.bits is {spec.bits}" if spec.bits else "input.range sets another scale"
        raise ValueError(f"{bands.dtype} pixels must lie in {black} to {white}, not {least} to {most}; {remedy}")
    if black:
        bands = bands.astype(np.float64) - black
    return to_uint8(bands * (255 / (white - black)))


def to_uint8(levels: np.ndarray) -> np.ndarray:
    """Rounds to whole grey levels, and clips them to 0 to 255."""
    return np.rint(levels).clip(0, 255).astype(np.uint8)


def scale(values: Values, spec: Input) -> tuple[float, float]:
    """Returns the values that become black and white. An 8-bit file ignores a setting for deeper ones."""
    wanted = _wanted_scale(spec)
    if not wanted or values.bands.dtype == bool or (not values.is_deep and wanted[1] > 255):
        return 0, values.white
    return wanted


def _wanted_scale(spec: Input) -> tuple[float, float] | None:
    if spec.range:
        return spec.range
    return (0, 2**spec.bits - 1) if spec.bits else None


@dataclass(frozen=True)
class Span:
    """The values that one or several deep images use."""

    least: float
    most: float
    usual_most: float  # without each image's few brightest pixels, which may be a sensor's hot ones
    dtype: str
    white: float  # the value that the files' type makes white

    @classmethod
    def of(cls, values: Values, spec: Input) -> "Span | None":
        """Returns the span of one image's finite values. An 8-bit image has none."""
        if not values.is_deep:
            return None
        bands = chosen_bands(values, spec)
        finite = bands[np.isfinite(bands)] if bands.dtype.kind == "f" else bands
        if not finite.size:
            return None
        return cls(float(finite.min()), float(finite.max()), _without_hot_pixels(bands), bands.dtype.name, values.white)

    @classmethod
    def joined(cls, spans: Sequence["Span"]) -> "Span":
        """Returns the span of all these together, with the type of the first."""
        return cls(
            least=min(span.least for span in spans),
            most=max(span.most for span in spans),
            usual_most=max(span.usual_most for span in spans),
            dtype=spans[0].dtype,
            white=spans[0].white,
        )

    def setting(self) -> dict[str, Any]:
        """Returns the `bits` or `range` that suits these values, or nothing if the files' own scale does."""
        fits_own_scale = self.least >= 0 and self.most <= self.white
        white = self._white_below_hot_pixels()
        if fits_own_scale and white:
            return {"range": (0, white)}  # unlike `bits`, it clips
        if self.least == self.most or (fits_own_scale and self._grey_levels(Input()) > FEW_LEVELS):
            return {}
        bits = self._camera_bits()
        return {"bits": bits} if bits else {"range": self._with_headroom()}

    def describe(self) -> str:
        """Returns a phrase such as `16-bit values from 300 to 3000`."""
        dtype = np.dtype(self.dtype)
        values = "float values" if dtype.kind == "f" else "values"
        return f"{8 * dtype.itemsize}-bit {values} from {self.least:g} to {self.most:g}"

    def warning(self, spec: Input) -> str:
        """Returns a sentence if the values use little of their scale, or else nothing."""
        levels = self._grey_levels(spec)
        too_few = _VERY_FEW_LEVELS if _wanted_scale(spec) else FEW_LEVELS
        if levels > too_few or self.least == self.most:
            return ""
        setting = self.setting() or {"range": (self.least, self.most)}
        remedy = f"bits to {setting['bits']}" if "bits" in setting else f"range to {list(setting['range'])}"
        return f"the images have {self.describe()}, which keep only {levels} of 256 grey levels. Set input.{remedy}."

    @property
    def _are_whole_numbers(self) -> bool:
        return np.issubdtype(self.dtype, np.integer)

    def _grey_levels(self, spec: Input) -> int:
        """Returns how many of the 256 grey levels these values reach."""
        black, white = _wanted_scale(spec) or (0, self.white)
        darkest, brightest = np.clip([self.least, self.most], black, white)
        return 1 + round(255 * (brightest - darkest) / (white - black))

    def _white_below_hot_pixels(self) -> int | None:
        """Returns the white of a 10-bit or 12-bit camera, if nothing but hot pixels lies above it."""
        bits = _fewest_bits_for(self.usual_most)
        if not self._are_whole_numbers or bits not in (10, 12):
            return None
        white = 2**bits - 1
        uses_its_scale = self.usual_most - self.least >= _LEAST_USE * white
        return white if uses_its_scale and self.most > _HOT_PIXEL_FACTOR * white else None

    def _camera_bits(self) -> int | None:
        """Returns the depth of a camera whose scale these values use well, if there is one."""
        bits = _fewest_bits_for(self.most)
        if not self._are_whole_numbers or self.least < 0 or not bits:
            return None
        return bits if self.most - self.least >= _LEAST_USE * 2**bits else None

    def _with_headroom(self) -> tuple[float, float]:
        """Returns a range in round numbers that is somewhat wider than the values."""
        headroom = _HEADROOM * (self.most - self.least)
        black = self.least - headroom
        white = self.most + headroom
        if self.least >= 0:
            black = max(black, 0)
        if self._are_whole_numbers:
            return math.floor(black), math.ceil(white)
        decimals = max(0, 2 - math.floor(math.log10(headroom)))  # three significant digits of the headroom
        return round(black, decimals), round(white, decimals)


def _fewest_bits_for(value: float) -> int:
    """Returns the least of `CAMERA_BITS` that holds the value, or 0 if none does."""
    return next((bits for bits in CAMERA_BITS if value < 2**bits), 0)


def _without_hot_pixels(bands: np.ndarray) -> float:
    """Returns an image's largest value, once the few brightest pixels are left out."""
    brightness = bands.max(axis=2).ravel()
    left_out = 1 + len(brightness) // _PIXELS_PER_HOT_PIXEL
    rank = max(0, len(brightness) - 1 - left_out)
    return float(np.partition(brightness, rank)[rank])
