"""Moved to `oodbench.run_directory.thumbnails`."""

from oodbench.run_directory.thumbnails import image as image
