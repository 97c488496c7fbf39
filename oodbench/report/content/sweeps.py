"""The leaderboard's section on sweeps: what each setting changes, against the first."""

from collections.abc import Iterator

from oodbench.report.content import document as doc
from oodbench.report.content.run_results import ALPHA, RunResults
from oodbench.report.content.text import NONE, Figures, percent
from oodbench.stats.intervals.seeds import Error
from oodbench.stats.results import CHANGE

_ABOUT_THE_CHANGE = ["Change", "Over samples", "Over seeds", "Verdict"]


def sweeps(run: RunResults) -> Iterator[doc.Block]:
    if run.sweeps:
        yield doc.Heading("Sweeps")
        yield doc.Paragraph(
            f"The change in {run.ranking_title} on {run.headline_title} from each sweep's first row, in points, "
            "with 95% intervals over test samples and over seeds (paired t). A verdict needs the Holm-corrected "
            "test and the interval over seeds to agree."
        )
    for entry, names in run.sweeps.items():
        rows: list[list[doc.Cell]] = []
        for name in names:
            setting = ", ".join(map(str, run.rows[name].swept.values()))
            change = [NONE] * len(_ABOUT_THE_CHANGE) if name == names[0] else _change(run.main(name, CHANGE))
            rows.append([setting, percent(run.value(name)), *map(doc.Notation, change)])
        parameters = ", ".join(run.rows[names[0]].swept)
        yield doc.Heading(entry, 3)
        yield doc.Table([parameters, run.ranking_title, *_ABOUT_THE_CHANGE], rows)


def _change(result: Figures) -> list[str]:
    change = result["value"]
    margin = 0.0
    over_seeds = "one seed"
    if result["seeds"] > 1:
        margin = Error.of_mean(result["seed_sd"], result["seeds"]).margin()
        over_seeds = _range(change - margin, change + margin)
    verdict = "no clear change"
    if result["p_seeds"] < ALPHA and abs(change) > margin:
        verdict = "better" if change > 0 else "worse"
    return [percent(change, "+"), _range(result["ci_low"], result["ci_high"]), over_seeds, verdict]


def _range(low: float, high: float) -> str:
    return f"{percent(low, '+')} to {percent(high, '+')}"
