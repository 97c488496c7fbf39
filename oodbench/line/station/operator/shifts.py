"""The present shift, and how many of its parts had each verdict."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime, time, timedelta
from typing import Any

from oodbench.errors import InputError
from oodbench.line import clock
from oodbench.line.judging.verdict import VERDICTS
from oodbench.line.station.log import IN_LIST, VerdictLog


def parse_starts(text: str) -> list[time]:
    """Returns the times of day in a text such as `6:00,14:00,22:00`."""
    starts = []
    for word in text.split(","):
        hours, _, minutes = word.partition(":")
        try:
            starts.append(time(int(hours), int(minutes or 0)))
        except (ValueError, OverflowError) as error:
            raise InputError(f"--shifts takes times of day, such as 6:00,14:00,22:00, not '{text}'.") from error
    return starts


def shift_start(starts: Sequence[time], now: datetime) -> datetime:
    """Returns the latest start of a shift that is not after `now`. All are local times."""
    days = (now.date() - timedelta(days=1), now.date())
    moments = [datetime.combine(day, start) for day in days for start in starts]
    return max(moment for moment in moments if moment <= now)


class ShiftCounts:
    """Counts from the log, so a restart loses nothing. Each call reads only the verdicts that are new."""

    def __init__(self, log: VerdictLog, starts: Sequence[time]) -> None:
        self._log = log
        self._starts = starts
        self._since = ""
        self._counts = Counter[str]()
        self._counted = 0  # the number of the last verdict in the counts

    def of(self, models: list[str]) -> dict[str, Any]:
        """Returns when the shift began, and the counts of the parts that these models have judged in it."""
        since = clock.time_text(shift_start(self._starts, datetime.now()))
        newest = self._log.last_number()
        if since != self._since:
            [(first,)] = self._log.execute(
                "SELECT min(number) FROM verdicts INDEXED BY verdicts_by_time WHERE time >= ?", since
            )
            self._since = since
            self._counts.clear()
            self._counted = first - 1 if first else newest
        new = self._log.execute(
            "SELECT verdict, count(*) FROM verdicts NOT INDEXED "
            f"WHERE number > ? AND number <= ? AND time >= ? AND is_overall AND model {IN_LIST} GROUP BY verdict",
            self._counted,
            newest,
            since,
            models,
        )
        self._counts.update(dict(new))
        self._counted = max(self._counted, newest)
        return {"since": since, "counts": {verdict: self._counts[verdict] for verdict in VERDICTS}}
