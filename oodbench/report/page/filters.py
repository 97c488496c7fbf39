"""The columns that describe the page's samples, and the choices by which a reader filters them.

A choice lists the codes of the values that it keeps among the `good` and among the `bad` samples. A side that it does
not name stays whole. The page starts with each column's first choice.
"""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from oodbench.report.content.run_results import RunResults
from oodbench.set_names import BY, SHIFTED

_ALL = {"title": "all"}


def filter_columns(run: RunResults, samples: pd.DataFrame) -> Iterator[dict[str, Any]]:
    """Yields each column with its distinct values, each sample's code among those, and its choices."""
    breakdowns = [column for column in samples if column.startswith(BY)]
    for column in ["set", "defect", "feature", *breakdowns]:
        if column not in samples or samples[column].isna().all():
            continue
        codes, distinct = pd.factorize(samples[column].fillna("").astype(str), sort=True)
        values = list(distinct)
        choices = _choices(run, column, values)
        yield {
            "key": column,
            "title": column.removeprefix(BY) if column in breakdowns else column.title(),
            "values": values,
            "codes": codes.tolist(),
            "choices": choices if len(choices) > 2 else choices[:1],  # one value beside "all" is nothing to choose
        }


def _choices(run: RunResults, column: str, values: list[str]) -> list[dict[str, Any]]:
    if column == "set":
        return [*_set_choices(run, values), _ALL]
    choices: list[dict[str, Any]] = [_ALL]
    for code, value in enumerate(values):
        if column != "defect":
            choices.append({"title": value or "(blank)", "good": [code], "bad": [code]})
        elif value:
            choices.append({"title": value, "bad": [code]})
    return choices


def _set_choices(run: RunResults, values: list[str]) -> list[dict[str, Any]]:
    """Returns the sets that the rows are ranked on together, then each set, then each shifted test set."""
    headline = [values.index(name) for name in run.members(run.headline) if name in values]
    offered = {", ".join(values[code] for code in headline): headline}
    offered |= {name: [values.index(name)] for name in run.sets if name in values}
    choices: list[dict[str, Any]] = [{"title": title, "bad": codes} for title, codes in offered.items()]
    for code, name in enumerate(values):
        if name.startswith(SHIFTED):
            choices.append({"title": name, "good": [code], "bad": headline})
    return choices
