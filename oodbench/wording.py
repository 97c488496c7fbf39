"""Pieces of sentences that messages and reports share."""

from collections.abc import Sequence


def join(words: Sequence[str]) -> str:
    """Returns "a, b and c"."""
    if len(words) < 2:
        return "".join(words)
    return f"{', '.join(words[:-1])} and {words[-1]}"
