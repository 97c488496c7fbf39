"""Finds the features in a whole image, for a bundle that has a locator."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from threading import Lock

import numpy as np
from PIL import Image

from oodbench.contract.locator import Locator
from oodbench.errors import InputError


class NotLocated(InputError):
    """The locator found nothing in an image, or too little to tell its template."""


class LazyLocator:
    """A bundle's locator, which is started only once an image needs it. Threads take turns with it.

    It runs until `resources` is closed.
    """

    _detect: Callable[[Image.Image], np.ndarray]

    def __init__(self, locator: Locator, folder: Path, device: str, resources: ExitStack) -> None:
        self._locator = locator
        self._folder = folder
        self._device = device
        self._resources = resources
        self._lock = Lock()
        self._is_started = False

    def start(self) -> None:
        """Starts the locator, unless it is running."""
        with self._lock:
            if not self._is_started:
                self._detect = self._resources.enter_context(self._locator.open(self._folder, self._device))
                self._is_started = True

    def find(self, image: Image.Image, feature_count: int) -> dict[int, list[float]]:
        """Returns the best box of each feature that is found, by the feature's position. Call `start` first."""
        from oodbench.data.parts.locating import best_box  # it loads scikit-learn, which scoring otherwise does without

        with self._lock:
            detections = self._detect(image)
        found = {}
        for feature in range(feature_count):
            box = best_box(detections, feature, self._locator.confidence)
            if box is not None:
                found[feature] = box.tolist()
        return found


def closest_templates(found: set[int], features_of: Mapping[str, Sequence[int]]) -> list[str]:
    """Returns the templates whose features differ least from those that were found. There are several in a tie."""
    misfits = {template: len(found ^ set(features)) for template, features in features_of.items()}
    fewest = min(misfits.values())
    return [template for template, count in misfits.items() if count == fewest]
