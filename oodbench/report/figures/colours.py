"""The colour of each row, which it has in every figure and on the page."""

import itertools

from oodbench.report.content.run_results import RunResults

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart, less black and yellow.
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")


def leaders(run: RunResults) -> list[str]:
    """Returns a row for each colour, from the top of each league. A sweep counts as its best row."""
    best = {run.rows[name].entry: name for name in reversed(run.ranked)}.values()
    shown = best if len(best) > 1 else run.ranked
    return run.leading(len(PALETTE), shown)


def colours(run: RunResults) -> dict[str, str]:
    """Returns each row's colour. The leaders all differ, and a sweep's rows share one unless the run has no others."""
    is_one_sweep = len({row.entry for row in run.record.finished}) == 1
    owner = {name: name if is_one_sweep else run.rows[name].entry for name in run.ranked}
    owners = dict.fromkeys(owner[name] for name in [*leaders(run), *run.ranked])
    given = dict(zip(owners, itertools.cycle(PALETTE)))
    return {name: given[owner[name]] for name in run.ranked}
