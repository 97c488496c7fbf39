"""Documents of one table: a leaderboard for a paper or a spreadsheet, and an index of several."""

import itertools
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import quote

from oodbench.report.content import document as doc
from oodbench.report.content import notes
from oodbench.report.content.answer import doubts
from oodbench.report.content.run_results import RunResults
from oodbench.report.content.text import NONE, in_a_sentence, percent, with_interval, with_spread
from oodbench.set_names import MEAN, MEAN_OF_ALL
from oodbench.stats.metrics.registry import BESIDE_RANKING, BUILT_IN, RANKING

INDEX_TITLE = "Leaderboards"
SIDE_BY_SIDE = 3  # sets and means; with more, one metric stands below the other
_METRICS = (RANKING, BESIDE_RANKING)


def paper_table(run: RunResults) -> doc.Table:
    """Returns AUROC and FPR95 on each set, with each league's best in bold."""
    groups = _column_groups(run)
    sets = list(itertools.chain(*groups.values()))
    table = _side_by_side(run, sets) if len(sets) <= SIDE_BY_SIDE else _stacked(run, sets, groups)
    return run.local_paths.hide(table)


def _column_groups(run: RunResults) -> dict[str, list[str]]:
    """Returns each tier's sets and their mean, then the other sets, and the mean of all if rows are ranked by it."""
    groups = {}
    for tier in run.tiers:
        sets = run.members(tier)
        has_mean = len(sets) > 1 or tier == run.headline
        groups[tier.removeprefix(MEAN).title()] = [*sets, tier] if has_mean else sets
    grouped = set(itertools.chain(*groups.values()))
    others = [name for name in run.sets if name not in grouped]
    if others:
        groups["Other sets"] = others
    if run.headline == MEAN_OF_ALL:
        groups["All sets"] = [MEAN_OF_ALL]
    return groups


def _stacked(run: RunResults, sets: list[str], groups: Mapping[str, list[str]]) -> doc.Table:
    """Gives each set one column, and each metric a block of rows."""
    rows: list[list[doc.Cell]] = []
    row_groups: dict[int, doc.Text] = {}
    for metric, (title, league) in itertools.product(_METRICS, run.leagues.items()):
        row_groups[len(rows)] = [run.heading(metric), f", {in_a_sentence(title)}"]
        for detector in league:
            rows.append([detector, *(_paper_cell(run, detector, league, name, metric) for name in sets)])
    header = ["Detector", *("Mean" if name.startswith(MEAN) else name for name in sets)]
    spans = [(title, len(names)) for title, names in groups.items()] if run.tiers else []
    return doc.Table(header, rows, caption=_caption(run), column_groups=spans, row_groups=row_groups)


def _side_by_side(run: RunResults, sets: list[str]) -> doc.Table:
    """Gives each of a few sets a column for each metric."""
    columns = list(itertools.product(sets, _METRICS))
    rows: list[list[doc.Cell]] = []
    row_groups: dict[int, doc.Text] = {}
    for title, league in run.leagues.items():
        row_groups[len(rows)] = title
        for detector in league:
            rows.append([detector, *(_paper_cell(run, detector, league, *column) for column in columns)])
    header = ["Detector", *(run.heading(metric) for _, metric in columns)]
    spans = [(_title_of_set(run, name), len(_METRICS)) for name in sets]
    return doc.Table(header, rows, caption=_caption(run), column_groups=spans, row_groups=row_groups)


def _title_of_set(run: RunResults, name: str) -> str:
    if name.startswith(MEAN):
        return f"Mean of {name.removeprefix(MEAN)}"
    tier = run.record.tiers.get(name)
    return f"{tier.title()}: {name}" if tier else name


def _has_several_seeds(run: RunResults) -> bool:
    return any(run.main(name)["seeds"] > 1 for name in run.ranked)


def _caption(run: RunResults) -> doc.Text:
    subject = f"{run.record.name} (synthetic defects)" if run.synthetic else run.record.name
    spread: doc.Text = ""
    legend = ": cannot be told from that on the test samples. Parentheses hold a 95% interval for that row alone. "
    if _has_several_seeds(run):
        spread = [", as mean ", doc.Notation("±"), " standard deviation over seeds"]
        legend = ": cannot be told from that. "
    cautions = " ".join([*doubts(run), *notes.caveats(run), *notes.warnings(run)])
    bold = ". Bold: the best with the same access. "
    return [f"{subject}, in percent", spread, bold, doc.Notation("≈"), legend, cautions]


def _paper_cell(run: RunResults, detector: str, league: list[str], name: str, metric: str) -> doc.Text:
    result = run.get(detector, name, metric)
    if result is None:
        return doc.Notation(NONE)
    has_interval = name == run.headline and not _has_several_seeds(run)
    text: doc.Text = doc.Notation(with_interval(result) if has_interval else with_spread(result))
    if percent(result["value"]) == percent(_best_value(run, league, name, metric)):
        text = doc.Strong(text)
    if name == run.headline and metric == RANKING and run.tied(detector):
        return [text, doc.Notation("≈", superscript=True)]
    return text


def _best_value(run: RunResults, league: list[str], name: str, metric: str) -> float:
    results = [run.get(detector, name, metric) for detector in league]
    values = [result["value"] for result in results if result]
    return max(values) if run.metrics[metric].higher_is_better else min(values)


def wide_table(run: RunResults) -> doc.Table:
    """Returns a row of unrounded fractions for each detector."""
    sets = dict.fromkeys([*run.sets, run.headline])
    columns = list(itertools.product(sets, _METRICS, ("value", "ci_low", "ci_high")))
    rows = []
    for league in run.leagues.values():
        for rank, detector in enumerate(league, 1):
            row: list[doc.Cell] = [detector, " ".join(run.rows[detector].access), rank]
            for name, metric, key in columns:
                result = run.get(detector, name, metric)
                row.append(result[key] if result else "")
            rows.append(row)
    titles = [" ".join(column).removesuffix(" value") for column in columns]
    return run.local_paths.hide(doc.Table(["detector", "access", "rank", *titles], rows, text_columns=2))


def index_page(runs: Mapping[Path, RunResults], file: Path, linked: str = "leaderboard.md") -> doc.Document:
    """Lists the best rows of the run in each folder, with a link from `file` to that folder's file `linked`."""
    rows: list[list[doc.Text]] = []
    for folder, run in sorted(runs.items()):
        url = quote(Path(os.path.relpath(folder / linked, file.parent)).as_posix())
        rows += _index_rows(run, doc.Link(folder.resolve().name, url))
    header = ["Leaderboard", "Profile", "Data", "Access", "Best row", BUILT_IN[RANKING].title]
    return [
        doc.Heading(INDEX_TITLE, 1),
        doc.Paragraph(
            "The best row for each kind of access, in percent with a 95% interval that allows for picking it from all "
            "the rows of its leaderboard."
        ),
        doc.Table(header, rows, text_columns=5),
    ]


def _index_rows(run: RunResults, link: doc.Link) -> Iterator[list[doc.Text]]:
    """Yields a row for each league. Only the first names the run, but each says if its data is synthetic."""
    synthetic = "synthetic" if run.synthetic else ""
    copies = "partial copies" if run.record.partial_sets else "complete"
    about: list[doc.Text] = [link, run.record.profile or "", synthetic or copies]
    if not run.ranked:
        yield [*about, "", "no result", NONE]
    for title, (best, *_) in run.leagues.items():
        doubt = "" if run.beats_guessing(best) else " (may be guessing)"
        yield [*about, title, run.local_paths.hide(best) + doubt, with_interval(run.as_chosen(best))]
        about = ["", "", synthetic]
