"""The colour of each row, which it has in every figure and on the page."""

import itertools

from oodbench.report.content.run_results import RunResults

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart, less black and yellow.
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")


def leaders(board: RunResults) -> list[str]:
    """Returns a row for each colour, from the top of each league. A sweep counts as its best row."""
    best = {board.rows[name].entry: name for name in reversed(board.ranked)}.values()
    shown = best if len(best) > 1 else board.ranked
    return board.leading(len(PALETTE), shown)


def colours(board: RunResults) -> dict[str, str]:
    """The leaders all differ. A sweep's rows share a colour, unless the run has nothing else."""
    is_one_sweep = len({row.entry for row in board.record.finished}) == 1
    owner = {name: name if is_one_sweep else board.rows[name].entry for name in board.ranked}
    owners = dict.fromkeys(owner[name] for name in [*leaders(board), *board.ranked])
    given = dict(zip(owners, itertools.cycle(PALETTE)))
    return {name: given[owner[name]] for name in board.ranked}
