"""A static web site: an index, and a copy of each run's report.html."""

import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import quote

from oodbench import progress
from oodbench.errors import InputError
from oodbench.files.atomic import write_text
from oodbench.files.outputs import check_output
from oodbench.report.content import document as doc
from oodbench.report.content import tables
from oodbench.report.content.run_results import RunResults
from oodbench.report.writers import html
from oodbench.run_directory.store import PAGE, PAGE_TYPE, RunStore

INDEX = "index.html"


def check_site(runs: Sequence[Path], folder: Path, pictures: bool) -> None:
    """Refuses a folder in which the site would replace the user's pages, or publish a run's picture files."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"--site {folder} is a file. Name a folder.")
    check_output(folder / INDEX, PAGE_TYPE, option="--site")
    for run in runs:
        place = folder / run.resolve().name
        if (place / "run.json").exists() and place.resolve() != run.resolve():
            raise InputError(f"--site {folder}: {place} is another run, whose page would be replaced.")
        check_output(place / PAGE, PAGE_TYPE, option="--site")
        is_inside = run.resolve().is_relative_to(folder.resolve())
        if is_inside and not pictures and RunStore(run).picture_files():
            raise InputError(
                f"--site {folder} holds the run {run}, whose picture files would be published with it. "
                "Name a folder of its own, or add --pictures."
            )


def write_site(runs: Mapping[Path, RunResults], folder: Path, pictures: bool) -> Path:
    """Adds a page for each run, and returns the index. Pages of other runs stay, and the index links to them too."""
    published: dict[Path, RunResults] = {}
    for run, results in runs.items():
        page = (run / PAGE).read_text("utf-8")
        if not pictures:
            page = html.without_pictures(page)
        place = _place(folder, run.resolve().name, page, taken=list(published))
        write_text(place / PAGE, page)
        published[place] = results
    pages = filter(PAGE_TYPE.matches, sorted(folder.glob(f"*/{PAGE}")))
    earlier = [file for file in pages if file.parent not in published]
    _write_index(folder, published, earlier)
    for file in earlier:
        if not pictures and html.holds_pictures(file.read_text("utf-8")):
            progress.warn(f"{file} was published earlier, and still holds pictures of its samples.")
    return folder / INDEX


def _write_index(folder: Path, published: Mapping[Path, RunResults], earlier: Sequence[Path]) -> None:
    index = list(tables.index_page(published, folder / INDEX, PAGE))
    if earlier:
        links = [doc.Link(file.parent.name, quote(f"{file.parent.name}/{PAGE}")) for file in earlier]
        index += [doc.Heading("Published earlier"), doc.Bullets(links)]
    write_text(folder / INDEX, html.write(index))
    write_text(folder / ".nojekyll", "")  # GitHub Pages would otherwise hide names that start with an underscore


def _place(folder: Path, run_name: str, page: str, taken: Sequence[Path]) -> Path:
    """Returns the folder for a page: that of the run's name, with a number if other results have that name."""
    taken_names = {INDEX, *(place.name.casefold() for place in taken)}
    names = itertools.chain([run_name], (f"{run_name}-{number}" for number in itertools.count(2)))
    places = (folder / name for name in names if name.casefold() not in taken_names)
    return next(place for place in places if _may_replace(place / PAGE, page))


def _may_replace(file: Path, page: str) -> bool:
    """A page may be replaced by one on the same data that has all of its rows."""
    if not file.exists():
        return True
    return PAGE_TYPE.matches(file) and html.subjects(file.read_text("utf-8")) <= html.subjects(page)
