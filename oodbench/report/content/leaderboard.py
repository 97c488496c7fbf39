"""The leaderboard as a document: the answer first, then what supports it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from statistics import mean
from typing import Any

from oodbench.report.content import classifiers, inspection, notes
from oodbench.report.content import document as doc
from oodbench.report.content.answer import answer, interval_of_the_best
from oodbench.report.content.details import row_details
from oodbench.report.content.run_results import ALPHA, RunResults
from oodbench.report.content.tables import AUROC, FPR95
from oodbench.report.content.text import NONE, duration, join, percent, value_of, with_interval
from oodbench.run_directory.records import EXTERNAL
from oodbench.set_names import ID_SET
from oodbench.stats.breakdown import BY
from oodbench.stats.intervals.seeds import Error
from oodbench.stats.results import CHANGE, MEAN

SETS_IN_A_TABLE = 3


def leaderboard(board: RunResults) -> doc.Document:
    findings = (_summary, _ranking, _samples, classifiers.by_model, _sweeps, _by_set, classifiers.mistakes)
    background = (inspection.parts_sections, _published, _figures, _operation, _backbones, _data, _closing)
    return board.local_paths.hide([block for section in findings + background for block in section(board)])


def _summary(board: RunResults) -> Iterator[doc.Block]:
    record = board.record
    yield doc.Heading(f"{record.name} ({record.profile})" if record.profile else record.name, 1)
    yield doc.PageOnly([answer(board)])
    if board.protocol["description"]:
        yield doc.Paragraph(board.protocol["description"])
    winners: list[doc.Text] = []
    for title, (best, *others) in board.leagues.items():
        tied = [name for name in others if board.tied(name)]
        if len(tied) > 3:
            tied = [f"{len(tied)} other rows"]
        rivals = f"; {join(tied)} cannot be told from it" if tied else ""
        doubt = "" if board.beats_guessing(best) else ", which may be little or no better than guessing"
        winners.append([f"{title}: ", doc.Strong(best), f", {with_interval(board.as_chosen(best))}{doubt}{rivals}."])
    if winners:
        measured_on = f"{board.headline_title}, with synthetic defects" if board.synthetic else board.headline_title
        yield doc.Paragraph(f"Best AUROC on {measured_on}, in percent with {interval_of_the_best(board)}:")
        yield doc.Bullets(winners)
    if warnings := list(dict.fromkeys(notes.warnings(board))):
        yield doc.Callout("warning", warnings)
    if caveats := list(notes.caveats(board)):
        yield doc.Callout("note", caveats)


def _ranking(board: RunResults) -> Iterator[doc.Block]:
    yield doc.Heading("Ranking")
    if board.ranked:
        yield doc.PageOnly([doc.Panel("row_filter")])
    tiers = [tier for tier in board.tiers if board.members(tier) != board.members(board.headline)]
    spreads = [kind for kind in ("seed", "fold") if any(board.main(name)[f"{kind}s"] > 1 for name in board.ranked)]
    header: list[doc.Text] = [doc.Notation("#"), "Detector", AUROC, *(f"{kind.title()} sd" for kind in spreads), FPR95]
    header += [tier.removeprefix(MEAN).title() for tier in tiers]
    for title, names in board.leagues.items():
        rows: list[list[doc.Cell]] = [
            [
                f"{rank} ≈" if board.tied(name) else rank,
                doc.Strong(name) if rank == 1 else name,
                _drawn_interval(board, name, "auroc"),
                *(percent(board.main(name)[f"{kind}_sd"]) for kind in spreads),
                _drawn_interval(board, name, "fpr95"),
                *(value_of(board.get(name, tier)) for tier in tiers),
            ]
            for rank, name in enumerate(names, 1)
        ]
        yield doc.Heading(title, 3)
        yield doc.Table(header, rows, 2, sortable=True, details=[list(row_details(board, name)) for name in names])
    if absent := [[row.name, row.status, row.reason] for row in board.record.rows if row.status != "ok"]:
        yield doc.Heading("Without a result", 3)
        yield doc.Table(["Detector", "Status", "Cause"], absent, 3)
    if board.ranked:
        about_tiers = " The last columns are mean AUROC by tier." if tiers else ""
        covered = "Intervals and tests cover the choice of test samples, not the spread over seeds."
        if board.counts_seeds:
            covered = "Intervals cover the choice of test samples; with several seeds, ≈ also allows for their spread."
        yield doc.Paragraph(
            f"Rows are ranked on {board.headline_title}, and only among those with the same access. "
            f"≈ marks a row that cannot be told from the first (paired DeLong test, Holm-corrected, p ≥ {ALPHA}). "
            f"{covered} Each interval here is for its row alone, and does not allow for picking the best. "
            f"FPR95 is the share of in-distribution samples flagged when 95% of the others are caught.{about_tiers}"
        )


def _drawn_interval(board: RunResults, name: str, metric: str) -> doc.Interval:
    """Returns a row's result on the headline, with what was published for its method on the same set."""
    published = []
    for entry in board.protocol["published"]:
        is_its_own = (entry["detector"], entry["metric"]) == (name, metric)
        if is_its_own and board.headline in entry["values"] and board.headline not in _not_comparable(board):
            published.append((f"{entry['method']}; {entry['source']}", entry["values"][board.headline]))
    result = board.main(name, metric)
    return doc.Interval(with_interval(result), result["value"], result["ci_low"], result["ci_high"], published)


def _not_comparable(board: RunResults) -> list[str]:
    """A published figure on the test set is a mean of all categories, which a partial copy lacks."""
    return [ID_SET] if board.parts and board.record.partial_sets else []


def _samples(board: RunResults) -> Iterator[doc.Block]:
    if board.ranked:
        yield doc.PageOnly([doc.Panel("samples")])


def _sweeps(board: RunResults) -> Iterator[doc.Block]:
    if board.sweeps:
        yield doc.Heading("Sweeps")
        yield doc.Paragraph(
            f"The change in AUROC on {board.headline_title} from each sweep's first row, in points, "
            "with 95% intervals over test samples and over seeds (paired t). A verdict needs the Holm-corrected "
            "test and the interval over seeds to agree."
        )
    for entry, names in board.sweeps.items():
        rows: list[list[doc.Cell]] = []
        for name in names:
            change = [NONE] * 4 if name == names[0] else _change(board.main(name, CHANGE))
            setting = ", ".join(map(str, board.rows[name].swept.values()))
            rows.append([setting, percent(board.auroc(name)), *map(doc.Notation, change)])
        parameters = ", ".join(board.rows[names[0]].swept)
        yield doc.Heading(entry, 3)
        yield doc.Table([parameters, "AUROC", "Change", "Over samples", "Over seeds", "Verdict"], rows)


def _change(result: Mapping[str, Any]) -> list[str]:
    value, seeds = result["value"], result["seeds"]
    half = Error.of_mean(result["seed_sd"], seeds).margin() if seeds > 1 else 0
    clear = result.get("p_seeds", result["p_holm"]) < ALPHA and abs(value) > half
    direction = "better" if value > 0 else "worse"
    return [
        percent(value, "+"),
        f"{percent(result['ci_low'], '+')} to {percent(result['ci_high'], '+')}",
        f"{percent(value - half, '+')} to {percent(value + half, '+')}" if seeds > 1 else "one seed",
        direction if clear else "no clear change",
    ]


def _by_set(board: RunResults) -> Iterator[doc.Block]:
    if len(board.sets) < 2:
        return
    yield doc.Heading("AUROC by set")
    for title, names in board.leagues.items():
        if len(board.leagues) > 1:
            yield doc.Heading(title, 3)
        for start in range(0, len(board.sets), SETS_IN_A_TABLE):
            sets = board.sets[start : start + SETS_IN_A_TABLE]
            rows = [[name, *(with_interval(board.get(name, key)) for key in sets)] for name in names]
            yield doc.Table(["Detector", *sets], rows, sortable=True)


def _published(board: RunResults) -> Iterator[doc.Block]:
    groups = defaultdict(list)
    for entry in board.protocol["published"]:
        groups[entry["source"], entry["metric"]].append(entry)
    if groups:
        yield doc.Heading("Published figures")
        exception = ", except the lines marked as this run. Models, data and settings differ."
        if sliced := _sliced_sets(board):
            exception += f" This run tests on only a slice of {join(sliced)}."
        yield doc.Paragraph([doc.Strong("Published, not measured here"), exception])
    for (source, metric), entries in groups.items():
        sets = list(dict.fromkeys(name for entry in entries for name in entry["values"]))
        rows = []
        for entry in entries:
            rows.append([f"{entry['method']} (published)", *(percent(entry["values"].get(name)) for name in sets)])
            if entry["detector"] in board.ranked:
                lacking = _not_comparable(board)
                ours = (
                    NONE if name in lacking else value_of(board.get(entry["detector"], name, metric)) for name in sets
                )
                rows.append([f"↳ {entry['detector']} (this run)", *ours])
        yield doc.Paragraph(f"{source}, {metric} in percent:")
        yield doc.Table(["Method", *(_published_title(board, name) for name in sets)], rows)


def _sliced_sets(board: RunResults) -> list[str]:
    data = board.protocol["data"]
    sources = {"the test set": data.get("test") or {}, **data["ood"]}
    return [name for name, source in sources.items() if source.get("slice")]


def _published_title(board: RunResults, name: str) -> str:
    if board.parts and name == ID_SET and board.protocol["data"]["table"]["category"]:
        return "all categories"
    return name.partition("=")[2] if name.startswith(BY) else name.removeprefix(MEAN)


def _figures(board: RunResults) -> Iterator[doc.Block]:
    figures = board.record.figures or {}
    if figures:
        yield doc.Heading("Figures")
        seeds = {cell.seed for row in board.record.finished for cell in row.cells}
        counts = {"seed": len(seeds), "fold": len(board.record.folds)}
        if several := [unit for unit, count in counts.items() if count > 1]:
            yield doc.Paragraph(f"The ROC curves and histograms show the first {' and '.join(several)} only.")
    for path, caption in figures.items():
        if not path.endswith(".pdf"):
            for_print = path.removesuffix(".png") + ".pdf"
            yield doc.Figure(path, caption, for_print if for_print in figures else "")


def _operation(board: RunResults) -> Iterator[doc.Block]:
    timed = [board.rows[name] for name in board.ranked if board.rows[name].use != EXTERNAL]
    if not timed:
        return
    rows = []
    for row in timed:
        fit_time, speed = duration(mean(cell.fit_seconds for cell in row.cells)), board.speed(row.name)
        rates = [value_of(board.get(row.name, board.headline, rate)) for rate in ("false_alarm_rate", "miss_rate")]
        rows.append([row.name, fit_time, f"{speed:,.0f}" if speed >= 10 else f"{speed:.1f}", *rates])
    unit = f"{board.protocol['input']['kind'].title()}s/s"
    hardware = dict.fromkeys(cell.hardware for row in timed for cell in row.cells)
    setting = f"on the holdout for {board.protocol['false_alarm'] * 100:g}% false alarms"
    if board.leaving_one_out:
        setting = "on leave-one-out scores (see the notes)"
    yield doc.Heading("Cost and operating point")
    yield doc.Table(["Detector", "Fit time", unit, "False alarms %", "Missed %"], rows)
    yield doc.Paragraph(
        f"Hardware: {'; '.join(hardware)}. Fit time is for one seed and fold, without the shared backbone; "
        f"{unit.lower()} includes the backbone. The last two columns are measured on the test data, at a threshold set "
        f"{setting}."
    )


def _backbones(board: RunResults) -> Iterator[doc.Block]:
    names = dict.fromkeys(backbone.name for backbone in board.record.backbones)
    rows = []
    for name in names:
        copies = [backbone for backbone in board.record.backbones if backbone.name == name]
        accuracies = [copy.accuracy for copy in copies if copy.accuracy is not None]
        seconds = [copy.train_seconds for copy in copies if copy.train_seconds is not None]
        entry = board.protocol["backbones"].get(name, {})
        network = " ".join(str(entry[key]) for key in ("use", "model", "depth") if key in entry) or "from Python"
        users = dict.fromkeys(row.entry for row in board.record.rows if name in row.backbones)
        used_by = ", ".join(users) if len(names) > 1 else "all that need one"
        training = f"{len(seconds)} × {duration(mean(seconds))}" if seconds else "loaded"
        rows.append([name, network, used_by, training, percent(mean(accuracies)) if accuracies else NONE])
    if rows:
        yield doc.Heading("Backbones")
        yield doc.Table(["Name", "Network", "Used by", "Training", "ID accuracy"], rows, 4)


def _data(board: RunResults) -> Iterator[doc.Block]:
    record, rows = board.record, []
    for role, source in record.data.items():
        if role.startswith("ood."):
            name = role.removeprefix("ood.")
            role = f"{name} ({record.tiers[name] or 'OOD'})"
        origin = source.source
        if source.is_partial:
            origin += f" (partial copy: {source.available:,} of {source.official:,})"
        if source.synthetic:
            origin += " (synthetic)"
        rows.append([role, origin, source.credit, f"{source.used:,}"])
    rows += [[name, "not run", "", NONE] for name in record.not_run]
    held = f"{sum(fold.holdout for fold in record.folds):,} in-distribution samples"
    if outliers := sum(fold.holdout_outliers for fold in record.folds):
        held += f" and {outliers:,} outliers"
    about_folds = f" Counts are sums over {len(record.folds)} folds." if len(record.folds) > 1 else ""
    yield doc.Heading("Data")
    yield doc.Table(["Role", "Source", "Credit", "Samples"], rows, 3)
    yield doc.Paragraph(f"Held out from fitting: {held}.{about_folds}")


def _closing(board: RunResults) -> Iterator[doc.Block]:
    record = board.record
    if remarks := list(dict.fromkeys(notes.remarks(board))):
        yield doc.Heading("Notes")
        yield doc.Bullets(remarks)
    yield doc.Heading("Reproduce")
    if record.merged:
        yield doc.Paragraph(["Merged by ", doc.Code("oodbench report"), " from:"])
    for run in record.origins:
        yield doc.Command(run.command) if run.command else doc.Paragraph("This run was started from Python.")
    versions = dict.fromkeys(f"{name} {version}" for run in record.origins for name, version in run.versions.items())
    yield doc.Paragraph(
        ["Protocol fingerprint ", doc.Code(record.fingerprint), f"; {_seeds(board)}; {', '.join(versions)}."]
    )


def _seeds(board: RunResults) -> str:
    """Names the seeds that most rows have, and then the rows that have others."""
    rows_by_seeds = defaultdict(list)
    for row in board.record.finished:
        seeds = sorted({cell.seed for cell in row.cells})
        word = "seeds" if len(seeds) > 1 else "seed"
        rows_by_seeds[f"{word} {', '.join(map(str, seeds))}"].append(row.name)
    if not rows_by_seeds:
        return "no seed finished"
    usual = max(rows_by_seeds, key=lambda seeds: len(rows_by_seeds[seeds]))
    exceptions = [f"{seeds} for {join(names)}" for seeds, names in rows_by_seeds.items() if seeds != usual]
    return f"{usual} ({'; '.join(exceptions)})" if exceptions else usual
