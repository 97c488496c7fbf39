"""The command `init`."""

import re
import shlex
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from oodbench.cli.options import (
    Bad,
    Encoding,
    FileColumn,
    Good,
    GroupColumn,
    GroupPattern,
    LabelColumn,
    NoHeader,
    Unlabelled,
    listed,
)
from oodbench.errors import InputError


def init(
    path: Annotated[Path, Argument(help="A folder of images, or a table of labels.")],
    out: Annotated[Path | None, Option(help="The protocol to write. Default: NAME.yaml, here.")] = None,
    good: Good = None,
    bad: Bad = None,
    group_pattern: GroupPattern = None,
    file_column: FileColumn = None,
    label_column: LabelColumn = None,
    group_column: GroupColumn = None,
    force: Annotated[bool, Option("--force", help="Replace the protocol if it exists.")] = False,
    minutes: Annotated[float, Option(help="The time that the run may take, which limits the input's size.")] = 10,
    unlabelled: Unlabelled = None,
    encoding: Encoding = None,
    no_header: NoHeader = False,
    bands: Annotated[str, Option(metavar="1,2,3", help="One or three of the images' bands, if they have more.")] = "",
    page: Annotated[int | None, Option(help="The page to read, if the files have several.")] = None,
) -> None:
    """Look at your images and write a protocol that compares detectors on them."""
    from oodbench.draft.api import init as draft

    name = path.resolve().parent.name if path.stem.lower() in ("labels", "metadata") else path.resolve().stem
    out = out or Path(re.sub(r"[^\w-]+", "_", name or "parts") + ".yaml")
    if out.exists() and not force:
        raise InputError(f"{out} exists. Choose another --out, or replace it with --force.")
    if not all(band.isdecimal() for band in listed(bands)):
        raise InputError(f"--bands takes numbers, such as 1,2,3, not '{bands}'.")
    reading = {"bands": [int(band) for band in listed(bands)] or None, "page": page}
    columns = {"file": file_column, "label": label_column, "group": group_column}
    of_tables = {"encoding": encoding, "header": not no_header}
    options: dict[str, Any] = {"minutes": minutes, "unlabelled": listed(unlabelled), "reading": reading, **of_tables}
    for line in draft(path, out, listed(good), listed(bad), columns, group_pattern, **options):
        print(line)
    print(f"Wrote {out}. Next: oodbench run {shlex.quote(str(out))}")
