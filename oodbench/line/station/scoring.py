"""`oodbench score`: judges files, folders and tables once, and writes the verdicts."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from oodbench import progress
from oodbench.files.earlier import keeping_earlier
from oodbench.line.judging.bundle import Bundle
from oodbench.line.judging.verdict import as_row
from oodbench.line.station.overlays import check_overlay_folder, write_overlay
from oodbench.line.station.verdict_table import csv_line


def write_verdicts(
    bundle: Bundle,
    paths: Sequence[Path],
    out: Path,
    overlays: Path | None,
    encoding: str | None,
    extra: Sequence[str],
    variant: str | None = None,
) -> Counter[str]:
    """Writes the table of verdicts and any overlays, and returns how many rows have each verdict.

    Args:
        bundle: What judges the images.
        paths: Images, folders of them, or tables that list them.
        out: The CSV file. An earlier one is kept beside it.
        overlays: The folder for pictures of the heat maps, if they are wanted.
        encoding: That of the tables in `paths`.
        extra: Further columns, as for `Bundle.score`.
        variant: As for `Bundle.score`.
    """
    if overlays:
        check_overlay_folder(overlays, bundle, paths)
    columns = bundle.columns(extra)
    parts = list(bundle.parts(paths, encoding, variant))
    verdicts = bundle.verdicts(parts, with_boxes=bool(overlays) or "boxes" in columns)
    counts = Counter[str]()
    last_image = None
    with (
        keeping_earlier(out) as partial,
        partial.open("wb") as table,
        progress.task("scoring", len({part.name for part in parts})) as advance,
    ):
        table.write(csv_line(columns))
        for row_number, verdict in enumerate(verdicts, 1):
            table.write(csv_line(as_row(verdict, columns)))
            counts[verdict.verdict] += 1
            if overlays:
                write_overlay(overlays, bundle, verdict, row_number)
            if verdict.file != last_image:  # an image with several features has a row for each
                advance(1)
                last_image = verdict.file
    return counts
