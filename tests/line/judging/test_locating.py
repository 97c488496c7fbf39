"""The locator of a bundle: when it runs, and which template its findings stand for."""

from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

import oodbench
from oodbench.line.judging.locating import LazyLocator, closest_templates


def test_it_starts_once_and_stops_with_the_bundle():
    events = []

    class Fixed(oodbench.Locator):
        @contextmanager
        def open(self, folder, device):
            events.append("started")
            yield lambda image: np.array([[0, 0, 0, 1, 1, 0.1], [1, 0, 0, 0.5, 0.5, 0.9]])
            events.append("stopped")

    with ExitStack() as resources:
        locator = LazyLocator(Fixed(), Path(), "cpu", resources)
        assert events == []
        locator.start()
        locator.start()
        assert locator.find(None, feature_count=3) == {1: [0, 0, 0.5, 0.5]}
    assert events == ["started", "stopped"]


def test_the_closest_template_wins_and_a_tie_is_told():
    features_of = {"front": [0, 1, 2], "back": [0, 3, 4]}
    assert closest_templates({0, 3}, features_of) == ["back"]
    assert closest_templates({0}, features_of) == ["front", "back"]
