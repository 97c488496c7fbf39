"""The one way in which verdicts and bundles give a time: ISO 8601 in UTC, so that the text sorts as the times do."""

from datetime import UTC, datetime


def time_text(moment: datetime) -> str:
    """Returns a time such as 2026-03-01T14:05:09.120Z. A moment without a time zone is taken as local."""
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def now() -> str:
    """Returns the present time as `time_text` spells it."""
    return time_text(datetime.now(UTC))
