"""The leaderboard's tables of all rows: the ranking of each league, and the figures on each set."""

import json
from collections.abc import Iterator

from oodbench.report.content import document as doc
from oodbench.report.content import latency
from oodbench.report.content.published import published_on_the_headline
from oodbench.report.content.run_results import ALPHA, RunResults
from oodbench.report.content.text import duration, milliseconds, percent, value_of, with_interval
from oodbench.set_names import MEAN
from oodbench.stats.metrics.registry import BESIDE_RANKING, RANKING
from oodbench.wording import join

SETS_IN_A_TABLE = 3

Column = tuple[doc.Text, dict[str, doc.Cell]]  # a heading, and each row's cell by its name


def ranking(run: RunResults) -> Iterator[doc.Block]:
    yield doc.Heading("Ranking")
    if run.ranked:
        yield doc.PageOnly([doc.Panel("row_filter")])
    columns = list(_columns(run))
    for title, names in run.leagues.items():
        yield doc.Heading(title, 3)
        yield _league_table(run, names, columns)
    absent = [[row.name, row.status, row.reason] for row in run.record.rows if row.status != "ok"]
    if absent:
        yield doc.Heading("Without a result", 3)
        yield doc.Table(["Detector", "Status", "Cause"], absent, text_columns=3)
    if run.ranked:
        yield doc.Paragraph(" ".join([_how_to_read(run), *latency.explanation(run)]))


def _columns(run: RunResults) -> Iterator[Column]:
    names = run.ranked
    yield run.heading(RANKING), {name: _drawn_interval(run, name, RANKING) for name in names}
    for over in ("seed", "fold"):
        if any(run.main(name)[f"{over}s"] > 1 for name in names):
            yield f"{over.title()} sd", {name: percent(run.main(name)[f"{over}_sd"]) for name in names}
    yield run.heading(BESIDE_RANKING), {name: _drawn_interval(run, name, BESIDE_RANKING) for name in names}
    for metric in run.added_metrics:
        yield run.heading(metric), {name: doc.Notation(run.shown(name, metric)) for name in names}
    times = latency.latencies(run)
    if times:
        yield latency.HEADING, {name: latency.shown(times.get(name)) for name in names}
    for tier in _other_tiers(run):
        yield tier.removeprefix(MEAN).title(), {name: value_of(run.get(name, tier)) for name in names}


def _other_tiers(run: RunResults) -> list[str]:
    """Returns the tiers whose mean is not the headline's own."""
    return [tier for tier in run.tiers if run.members(tier) != run.members(run.headline)]


def _drawn_interval(run: RunResults, name: str, metric: str) -> doc.Interval:
    result = run.main(name, metric)
    published = published_on_the_headline(run, name, metric)
    return doc.Interval(with_interval(result), result["value"], result["ci_low"], result["ci_high"], published)


def _league_table(run: RunResults, names: list[str], columns: list[Column]) -> doc.Table:
    header = [doc.Notation("#"), "Detector", *(heading for heading, _ in columns)]
    rows: list[list[doc.Cell]] = []
    for rank, name in enumerate(names, 1):
        place: doc.Cell = f"{rank} ≈" if run.tied(name) else rank
        label: doc.Cell = doc.Strong(name) if rank == 1 else name
        rows.append([place, label, *(cells[name] for _, cells in columns)])
    return doc.Table(header, rows, text_columns=2, sortable=True, details=[_details(run, name) for name in names])


def _details(run: RunResults, name: str) -> doc.Document:
    """Returns what a row shows on the page when it is opened."""
    row = run.rows[name]
    facts: list[doc.Text] = []
    if run.is_timed(name):
        each = f"{milliseconds(1 / run.speed(name))} per {run.protocol.input.kind.removesuffix('s')}"
        fit = duration(run.fit_seconds(name))
        facts.append([doc.Strong("Time: "), f"{each}, and {fit} to fit ({run.hardware(name)})"])
    if row.backbones:
        facts.append([doc.Strong("Backbone: "), join(row.backbones)])
    facts.append([doc.Strong("Citation: "), row.citation or "none is known"])
    parameters: list[doc.Text] = []
    for key, value in row.params.items():
        parameters += [doc.Code(f"{key}: {json.dumps(value, ensure_ascii=False)}"), " "]
    facts.append([doc.Strong("Parameters: "), parameters or "none"])
    return [doc.Bullets([*facts, *row.notes]), doc.PageOnly([doc.Panel("curves", subject=name)])]


def _how_to_read(run: RunResults) -> str:
    covered = "Intervals cover the choice of test samples; with several seeds, ≈ also allows for their spread."
    if not run.ties_allow_for_seeds:
        covered = "Intervals and tests cover the choice of test samples, not the spread over seeds."
    about_tiers = f" The last columns are mean {run.ranking_title} by tier." if _other_tiers(run) else ""
    return (
        f"Rows are ranked on {run.headline_title}, and only among those with the same access. "
        f"≈ marks a row that cannot be told from the first (paired DeLong test, Holm-corrected, p ≥ {ALPHA}). "
        f"{covered} Each interval here is for its row alone, and does not allow for picking the best. "
        f"FPR95 is the share of in-distribution samples flagged when 95% of the others are caught.{about_tiers}"
    )


def samples(run: RunResults) -> Iterator[doc.Block]:
    """Yields the place of the page's interactive view of the scores."""
    if run.ranked:
        yield doc.PageOnly([doc.Panel("samples")])


def by_set(run: RunResults) -> Iterator[doc.Block]:
    if len(run.sets) < 2:
        return
    yield doc.Heading(f"{run.ranking_title} by set")
    for title, names in run.leagues.items():
        if len(run.leagues) > 1:
            yield doc.Heading(title, 3)
        for start in range(0, len(run.sets), SETS_IN_A_TABLE):
            sets = run.sets[start : start + SETS_IN_A_TABLE]
            rows = [[name, *(with_interval(run.get(name, key)) for key in sets)] for name in names]
            yield doc.Table(["Detector", *sets], rows, sortable=True)
