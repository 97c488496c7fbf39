"""The class that a locator plugin subclasses."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from oodbench.contract.component import Component

if TYPE_CHECKING:
    import numpy as np
    from PIL.Image import Image


@dataclass(frozen=True)
class Scene:
    """A whole image with its labelled boxes.

    Attributes:
        open: Returns the image, as PIL has it.
        boxes: A line for each box: the feature's index, then left, top, right and bottom as shares of the image.

    Example:
        >>> def first_box(scene):
        ...     return scene.boxes[0, 1:] * (2 * scene.open().size)
    """

    open: Callable[[], Image]
    boxes: np.ndarray


@dataclass(frozen=True)
class LocatorData:
    """What a locator may learn from. It holds no test images.

    Attributes:
        train: The training images.
        holdout: Images for early stopping. There may be none.
        features: The names that the boxes' indices stand for.
        seed: The seed of the training.
        device: The device to train on, as torch names it.
        advance: Moves the progress bar on by so many percent.

    Example:
        >>> def count_boxes(data):
        ...     return sum(len(scene.boxes) for scene in data.train)
    """

    train: Sequence[Scene]
    holdout: Sequence[Scene]
    features: Sequence[str]
    seed: int
    device: str
    advance: Callable[[int], None]


@dataclass
class Locator(Component):
    """Finds the features of a part in a whole image. Offer a subclass from the hook `oodbench_locators`.

    Attributes:
        confidence: A detection gives a feature its box only above this.

    Example:
        >>> from contextlib import nullcontext
        >>> class Centre(oodbench.Locator):
        ...     def trains(self):
        ...         return False
        ...     def fit(self, data, folder):
        ...         pass
        ...     def open(self, folder, device):
        ...         return nullcontext(lambda image: np.array([[0, 0.25, 0.25, 0.75, 0.75, 1.0]]))
    """

    confidence: float = 0.5

    def trains(self) -> bool:
        """Returns whether it learns from labelled boxes. If not, one fit serves every fold."""
        return True

    def fetch(self, get: Callable[[Path, str], Path]) -> None:
        """Called before `fit`. `get(path, url)` returns `path` if it exists, and otherwise a download of `url`."""

    def fit(self, data: LocatorData, folder: Path) -> None:
        """Writes into the empty `folder` all that `open` needs. It is cached and goes into bundles: no pickles."""
        raise NotImplementedError

    def open(self, folder: Path, device: str) -> AbstractContextManager[Callable[[Image], np.ndarray]]:
        """Returns a context that yields a function from an image to its detections.

        Each detection is a line as in `Scene.boxes`, followed by its confidence.
        """
        raise NotImplementedError
