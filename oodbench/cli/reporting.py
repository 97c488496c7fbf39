"""`report` and `compare`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from oodbench.cli.options import AsJson, Plugins
from oodbench.cli.output import print_table, summarise
from oodbench.errors import InputError


def report(
    runs: Annotated[list[Path], Argument(metavar="RUN_DIR...", help="Run directories.")],
    plugins: Plugins = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Merge the runs into this new run directory.")] = None,
    added: Annotated[
        list[str] | None,
        Option("--add", metavar="NAME=FILE", help="With --out: a row from a table of sample and score."),
    ] = None,
    access: Annotated[
        str, Option(metavar="A,B", help="What added rows used: labels, outliers, tuning, pretrained or none.")
    ] = "",
    latex: Annotated[Path | None, Option(metavar="FILE", help="Also write the table in LaTeX.")] = None,
    csv: Annotated[Path | None, Option(metavar="FILE", help="Also write the table as CSV.")] = None,
    index: Annotated[Path | None, Option(metavar="FILE", help="Also write a Markdown index of the runs.")] = None,
    bibtex: Annotated[
        Path | None, Option(metavar="FILE", help="Where the methods' BibTeX goes, if not beside the LaTeX.")
    ] = None,
    site: Annotated[
        Path | None, Option(metavar="DIR", help="Also write a static web site: an index, and each run's page.")
    ] = None,
    pictures: Annotated[
        bool | None,
        Option(
            "--pictures/--no-pictures",
            help="Show the samples' pictures, or not. A run remembers this. A site has them only with --pictures.",
        ),
    ] = None,
) -> None:
    """Write leaderboards and report.html from stored scores: each run's own, or with --out one for them all."""
    from oodbench import progress
    from oodbench.registry import Registry
    from oodbench.report import merging
    from oodbench.report.api import write_report
    from oodbench.report.content import tables
    from oodbench.report.content.run_results import RunResults
    from oodbench.report.page.picture_choice import choose_pictures, shows_pictures
    from oodbench.report.page.site import INDEX, check_site, write_site
    from oodbench.report.writers import bibtex as references
    from oodbench.report.writers import markdown, spreadsheet
    from oodbench.report.writers.latex import write as write_latex
    from oodbench.run_directory.store import RunStore

    registry, rows = Registry(plugins or ()), [text.partition("=") for text in added or ()]
    if rows and not (out and all(name and file for name, _, file in rows)):
        raise InputError("--add takes NAME=FILE, and needs --out for the run directory that gets the row.")
    if access and not rows:
        print("--access is ignored: it describes the rows of --add, and there are none.")
    if (latex or csv or bibtex) and len(runs) > 1 and not out:
        raise InputError("--latex, --bibtex and --csv take one run. Merge several with --out.")
    if latex and not bibtex:
        bibtex = _beside(latex, references.HEADER)
    names = [name for name, _, _ in rows]
    outputs = {"--latex": latex, "--csv": csv, "--index": index, "--bibtex": bibtex}
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"--add {twice[0]}: two rows cannot have one name.")
    _check_outputs(outputs, [*runs, out] if out else runs, [*(file for _, _, file in rows), *(plugins or ())])
    folders = [out] if out else runs
    if site:
        check_site(folders, site, pictures is True)
    if out:
        with progress.shown():
            files = {name: Path(file) for name, _, file in rows}
            merging.merge(runs, out, files, access.replace(",", " ").split(), registry)
    boards = {}
    for folder in folders:
        if pictures is not None:
            RunStore(folder).read_run()  # refuses a folder that is no run, before anything is written there
            choose_pictures(folder, pictures)
        is_just_written = bool(out) and pictures is None
        result = write_report(folder, registry, reuse=is_just_written, pictures=shows_pictures(folder))
        summarise(result)
        boards[folder] = board = RunResults(result.record, result.results)
    texts = {}
    if latex:
        texts[latex] = write_latex([tables.paper_table(board)])
    if bibtex:
        texts[bibtex] = references.write(references.citations(board.record, registry))
    if csv:
        texts[csv] = spreadsheet.write(tables.wide_table(board))
    if index:
        texts[index] = markdown.write(tables.index_page(boards, index))
    with progress.shown():
        for file, text in texts.items():
            _write_output(file, text, is_index=file == index)
            print(f"Wrote {file}")
        if site:
            write_site(boards, site, pictures is True)
            print(f"Wrote {site / INDEX}, {'with' if pictures else 'without'} pictures of the samples.")
    if len(boards) > 1 and len({board.record.fingerprint for board in boards.values()}) == 1:
        print("These runs have the same data. --out DIR merges them into one leaderboard.")


def _write_output(file: Path, text: str, is_index: bool) -> None:
    """Keeps the file that had this name, since it may have been edited. An index that we wrote is only renewed."""
    from oodbench.files.atomic import write_text
    from oodbench.files.earlier import keeping_earlier
    from oodbench.report.content.tables import INDEX_TITLE

    if is_index and file.is_file() and file.read_bytes().startswith(f"# {INDEX_TITLE}\n".encode()):
        write_text(file, text)
        return
    with keeping_earlier(file) as partial:
        partial.write_bytes(text.encode(errors="backslashreplace"))


def _beside(latex: Path, header: str) -> Path | None:
    """Returns the table's name with .bib, unless that is a file of the user's."""
    file = latex.with_suffix(".bib")
    if file == latex or (file.exists() and not (file.is_file() and file.read_bytes().startswith(header.encode()))):
        print(f"{file} is left as it is. --bibtex names another file for the citations.")
        return None
    return file


def _check_outputs(outputs: Mapping[str, Path | None], runs: Sequence[Path], inputs: Sequence[str | Path]) -> None:
    from oodbench.files.outputs import check_output
    from oodbench.run_directory.store import RunStore

    of_runs = [run / name for run in runs for name in RunStore(run).own_files()]
    of_runs += [file for run in runs for file in run.glob("cells/*")]
    files = {option: file for option, file in outputs.items() if file}
    if len({file.resolve() for file in files.values()}) < len(files):
        raise InputError(f"{' and '.join(files)} need a file each.")
    for option, file in files.items():
        is_a_table = file.suffix == ".parquet" and file.resolve().parent in [run.resolve() for run in runs]
        is_a_report = file.name in ("results.csv", "run.json", "leaderboard.md", "report.html")
        if is_a_report or is_a_table or str(file) in inputs:
            raise InputError(f"{file} would replace a file of the run. Choose another name.")
        check_output(file, inputs=[*of_runs, *inputs], option=option)


def compare(
    run: Annotated[Path, Argument(metavar="RUN_DIR", help="A run directory.")],
    first: Annotated[str, Argument(metavar="A", help="A row of its leaderboard.")],
    second: Annotated[str, Argument(metavar="B", help="The row to compare it with.")],
    as_json: AsJson = False,
) -> None:
    """The paired difference in AUROC between two rows, with its interval."""
    from oodbench.report.comparing import compare as paired
    from oodbench.report.content.text import percent

    table = paired(run, first, second)
    if as_json:
        print(table.to_json(orient="records", indent=1))
        return
    rows = []
    for row in table.itertuples():
        change, interval = percent(row.difference, "+"), f"{percent(row.ci_low, '+')} to {percent(row.ci_high, '+')}"
        rows.append([row.set, percent(row.first), percent(row.second), change, interval, f"{row.p:.3g}"])
    title = "AUROC in percent, on synthetic defects" if table["synthetic"].any() else "AUROC in percent"
    print_table(["set", first, second, "difference", "95% interval", "p"], rows, title)
    print("Intervals cover the choice of test samples, not the spread over seeds. p is not corrected.")
