"""A static web site: an index, and a copy of each run's report.html."""

import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path

from oodbench.errors import InputError
from oodbench.report import html, tables
from oodbench.report.board import Board
from oodbench.store.files import write_text
from oodbench.store.run import PAGE, refuse_foreign_page

INDEX = "index.html"


def plan_site(runs: Sequence[Path], folder: Path) -> dict[Path, Path]:
    """Returns where each run's page goes. Runs of one name are numbered. Refuses to replace what is not the site's."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"--site {folder} is a file. Name a folder.")
    refuse_foreign_page(folder / INDEX)
    pages: dict[Path, Path] = {}
    taken = {INDEX}
    for run in dict.fromkeys(runs):
        own = run.resolve().name
        names = itertools.chain([own], (f"{own}-{number}" for number in itertools.count(2)))
        name = next(name for name in names if name.casefold() not in taken)
        taken.add(name.casefold())
        if (folder / name / "run.json").exists() and (folder / name).resolve() != run.resolve():
            raise InputError(f"--site {folder}: {folder / name} is another run, whose page would be replaced.")
        pages[run] = folder / name / PAGE
        refuse_foreign_page(pages[run])
    return pages


def write_site(boards: Mapping[Path, Board], pages: Mapping[Path, Path], folder: Path) -> None:
    for run, target in pages.items():
        write_text(target, (run / PAGE).read_text("utf-8"))
    copies = {pages[run].parent: board for run, board in boards.items()}
    write_text(folder / INDEX, html.write(tables.index_page(copies, folder / INDEX, PAGE)))
    write_text(folder / ".nojekyll", "")  # GitHub Pages would otherwise hide names that start with an underscore
