"""Remembers that a run's page must show no pictures of its samples, until they are asked for again."""

from pathlib import Path

from oodbench.files.atomic import write_text

_MARKER = "no-pictures.txt"


def shows_pictures(run: Path) -> bool:
    """Returns whether the page of this run directory may show its samples."""
    return not (run / _MARKER).exists()


def choose_pictures(run: Path, shown: bool) -> None:
    """Stores the choice in the run directory, for every later `run` and `report`."""
    if shown:
        (run / _MARKER).unlink(missing_ok=True)
    else:
        write_text(run / _MARKER, "report.html shows no pictures of the samples. `report --pictures` adds them.\n")
