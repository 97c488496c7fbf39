"""`oodbench score`: verdicts as a CSV file, and heat maps as pictures."""

import csv
import io
import itertools
import json
import math
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw

from oodbench import progress
from oodbench.data.images.image_files import upright_size
from oodbench.errors import InputError
from oodbench.files.earlier import keeping_earlier
from oodbench.line.judging.bundle import COLUMNS, Bundle, Verdict
from oodbench.run_directory.store import as_text

DEFAULT_TABLE = Path("scores.csv")
OVERLAY_SIDE = 256  # at least


def journal_of(table: Path) -> Path:
    """Returns the file that lies beside the table of a watched folder."""
    return table.with_name(f".{table.name}.journal")


def check_target(out: Path) -> None:
    """Earlier verdicts give way to new ones, and are kept. Any other file is refused, and so is a watcher's table."""
    if obstacle := _obstacle(out):
        raise InputError(f"{out} {obstacle}. Choose another --out.")


def _obstacle(out: Path) -> str:
    """Says why verdicts cannot be written there, or nothing if they can."""
    if not out.exists():
        return ""
    if journal_of(out).exists():
        return "is the table of a watched folder, and would be replaced"
    if out.is_file():
        with out.open("rb") as file:
            start = file.read(200)
        if not start or b"p_value" in start:
            return ""
    return f"exists and does not hold verdicts ({', '.join(COLUMNS)})"


def default_target() -> Path:
    """Returns scores.csv; or scores-2.csv and so on, if that name belongs to a watcher or to a file of another kind."""
    numbered = (DEFAULT_TABLE.with_stem(f"{DEFAULT_TABLE.stem}-{number}") for number in itertools.count(2))
    return next(file for file in itertools.chain([DEFAULT_TABLE], numbered) if not _obstacle(file))


def write_verdicts(
    bundle: Bundle,
    paths: Sequence[Path],
    out: Path,
    overlays: Path | None,
    encoding: str | None = None,
    extra: Sequence[str] = (),
) -> Counter[str]:
    """Returns how many rows have each verdict. `extra` names further columns."""
    check_overlays(bundle, overlays, paths)
    columns = bundle.columns_with(extra)
    parts, counts, last = list(bundle.parts(paths, encoding)), Counter[str](), None
    with (
        keeping_earlier(out) as partial,
        partial.open("wb") as file,
        progress.task("scoring", len({part.name for part in parts})) as advance,
    ):
        file.write(csv_line(columns))
        for verdict in bundle.verdicts(parts, locate=bool(overlays) or "boxes" in columns):
            file.write(csv_line([getattr(verdict, name) for name in columns]))
            counts[verdict.verdict] += 1
            if overlays:
                write_overlay(bundle, verdict, Path(verdict.file), overlays, counts.total())
            advance(verdict.file != last)
            last = verdict.file
    return counts


def write_table(table: pd.DataFrame, out: Path) -> None:
    with progress.shown(), keeping_earlier(out) as partial:
        partial.write_bytes(b"".join(map(csv_line, [list(table), *table.itertuples(index=False)])))


def csv_line(values: Sequence[Any]) -> bytes:
    """Returns a row of the table. Text stays text in a spreadsheet, NaN is left empty, and boxes are JSON."""
    cells: list[Any] = []
    for value in values:
        if isinstance(value, str):
            cells.append(as_text(value))
        elif isinstance(value, list):
            cells.append(json.dumps(value) if value else "")
        else:
            cells.append("" if math.isnan(value) else value)
    line = io.StringIO()
    csv.writer(line).writerow(cells)  # with its own line end, so that it quotes a cell with either character of it
    return (line.getvalue().removesuffix("\r\n") + "\n").encode("utf-8", "backslashreplace")


def check_overlays(bundle: Bundle, overlays: Path | None, paths: Sequence[Path]) -> None:
    if overlays and not bundle.record.heat:
        raise InputError(f"--overlays: {bundle.record.name} gives no heat maps.")
    if overlays and (inside := [path for path in paths if overlays.resolve().is_relative_to(path.resolve())]):
        raise InputError(f"--overlays {overlays} lies in {inside[0]}, whose images are scored. Choose another folder.")


def write_overlay(bundle: Bundle, verdict: Verdict, image: Any, overlays: Path, row: int) -> None:
    """Draws the verdict's heat map, if it has one, into the subfolder of its verdict. `row` is its row in the table."""
    if verdict.heat is not None and bundle.record.heat:
        name = re.sub(r"[^\w.-]+", "_", f"{Path(verdict.file).stem[:100]} {verdict.feature}".strip())
        name = name.encode()[:200].decode(errors="ignore")  # file systems count bytes
        usual, peak = bundle.record.heat
        picture = overlay(verdict, usual, peak, bundle.open(image))
        _save_overlay(picture, overlays / verdict.verdict / f"{row:05}-{name}.png")


def _save_overlay(picture: Image.Image, file: Path) -> None:
    """An earlier overlay gives way and is kept; any other file is refused. An overlay is two pictures side by side."""
    if file.exists():
        try:
            width, height = upright_size(file)
        except (OSError, ValueError):
            width, height = 1, 1
        if (width, height) != picture.size and (height < OVERLAY_SIDE or width != 2 * height):
            raise InputError(f"{file} is not an overlay, and would be replaced. Choose another folder for --overlays.")
    with keeping_earlier(file, quiet=True) as partial:
        picture.save(partial, compress_level=1)


def overlay(verdict: Verdict, usual: float, peak: float, original: Image.Image | None = None) -> Image.Image:
    """Returns the image with its boxes beside its heat map, which is red from the peak that good images seldom pass.

    The image is `original`, or without it the detector's input.
    """
    from matplotlib import colormaps

    assert verdict.pixels is not None and verdict.heat is not None
    if original and verdict.original_heat is not None:
        image, heat = original.convert("RGB"), verdict.original_heat
    else:
        image, heat = Image.fromarray(verdict.pixels.transpose(1, 2, 0).squeeze()).convert("RGB"), verdict.heat
    level = np.interp(heat, [usual, peak, peak + 0.5 * (peak - usual)], [0, 0.8 * 255, 255]).astype(np.uint8)
    colours = Image.fromarray(colormaps["turbo"](level, bytes=True)).convert("RGB")
    pair = Image.new("RGB", (2 * image.width, image.height))
    pair.paste(image)
    for left, top, right, bottom in verdict.boxes if original else ():
        ImageDraw.Draw(pair).rectangle(
            (left, top, right - 1, bottom - 1), outline="red", width=max(1, image.width // 400)
        )
    pair.paste(Image.composite(colours, image, Image.fromarray((0.65 * level).astype(np.uint8))), (image.width, 0))
    scale = max(1, OVERLAY_SIDE / pair.height)
    return pair.resize((round(scale * pair.width), round(scale * pair.height)))
