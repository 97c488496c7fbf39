"""Models and images that the tests of this folder share."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
