"""The answer in plain words: which detector to take, how sure that is, and what would make it surer."""

from collections.abc import Iterator

from oodbench.report.content import document as doc
from oodbench.report.content.run_results import RunResults
from oodbench.report.content.text import join, milliseconds, with_interval
from oodbench.run_directory.records import EXTERNAL

NAMED_RIVALS = 4


def answer(board: RunResults) -> doc.Answer:
    if not board.ranked:
        return doc.Answer(["No detector has a result."], {"Why": "The causes are listed under Ranking."})
    best = max(board.ranked, key=board.auroc)
    access, league = next((title, names) for title, names in board.leagues.items() if best in names)
    rivals = [name for name in league[1:] if board.tied(name)]
    reasons = {
        "Why": " ".join(_why(board, best, access)),
        "How sure": " ".join(_how_sure(board, best, league, rivals)),
        "To be surer": " ".join(_to_be_surer(board, best, rivals)),
    }
    return doc.Answer(_verdict(board, best), reasons)


def _verdict(board: RunResults, best: str) -> doc.Text:
    if not board.beats_guessing(best):
        where = " on synthetic defects" if board.synthetic else ""
        doubt = f", may be little or no better than guessing{where}."
        return ["Take none yet: even the best, ", doc.Strong(best), doubt]
    if board.synthetic:
        return ["On synthetic defects ", doc.Strong(best), " is best; it has not been tested on real ones."]
    if board.record.profile == "smoke":
        return ["Take none yet: ", doc.Strong(best), " leads, but the smoke profile only shows that everything runs."]
    return ["Take ", doc.Strong(best), "."]


def doubts(board: RunResults) -> Iterator[str]:
    """Yields what must be said beside any table that puts one row first, if the data does not support that row."""
    if board.ranked and not board.beats_guessing(max(board.ranked, key=board.auroc)):
        among = f" of these {len(board.ranked)} rows" if len(board.ranked) > 1 else ""
        yield f"Even the best{among} may be little or no better than guessing."


def interval_of_the_best(board: RunResults) -> str:
    """Names the interval of `Board.as_chosen`."""
    if len(board.ranked) == 1:
        return "a 95% interval"
    return f"a 95% interval that allows for picking from {len(board.ranked)} rows"


def _why(board: RunResults, best: str, access: str) -> Iterator[str]:
    good, bad = board.sides
    yield (
        f"It has the highest AUROC on {board.headline_title}: of 100 pairs of one {good} and one {bad} sample, "
        f"it puts about {100 * board.auroc(best):.1f} in the right order."
    )
    if len(board.leagues) > 1:
        yield f"It worked {access[0].lower()}{access[1:]}. If you have other means, take the best of that group below."


def _how_sure(board: RunResults, best: str, league: list[str], rivals: list[str]) -> Iterator[str]:
    result = board.as_chosen(best)
    good, bad = board.sides
    yield (
        f"Its AUROC is {with_interval(result)} percent with {interval_of_the_best(board)}, "
        f"from {int(result['n_id']):,} {good} and {int(result['n_ood']):,} {bad} samples."
    )
    if len(league) == 1:
        yield "No other detector had the same access, so it was tested against none."
    elif not rivals:
        yield "It is clearly ahead of every other detector with the same access."
    else:
        named = join(rivals) if len(rivals) <= NAMED_RIVALS else f"{len(rivals)} other rows"
        yield f"The lead may be luck: {named} cannot be told from it."
        timed = [name for name in [best, *rivals] if board.rows[name].use != EXTERNAL]
        timed = [name for name in timed if board.beats_guessing(name)]
        if len(timed) > 1:
            fastest = max(timed, key=board.speed)
            among = "these" if all(map(board.beats_guessing, rivals)) else "those that beat guessing"
            yield f"Of {among}, {fastest} is the fastest, at {milliseconds(1 / board.speed(fastest))} a sample."


def _to_be_surer(board: RunResults, best: str, rivals: list[str]) -> Iterator[str]:
    record, result, (good, bad) = board.record, board.main(best), board.sides
    if record.profile == "smoke":
        yield "Run a larger profile than smoke."
    if board.synthetic:
        yield "Test on real defects, not synthetic ones."
    if failed := [row.name for row in record.rows if row.status == "failed"]:
        yield f"Repair what failed, since it might have won: {join(failed)}."
    scarce = good if result["n_id"] < result["n_ood"] else bad
    yield f"Test on more samples, {scarce} ones first: four times as many would about halve the interval."
    if any(board.main(name)["seeds"] == 1 for name in [best, *rivals] if board.rows[name].use != EXTERNAL):
        yield "Run several seeds (--seeds 0,1,2): one does not show how much a new fit would differ."
