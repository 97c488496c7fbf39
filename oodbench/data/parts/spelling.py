"""Names of parts as people type them: one part in several spellings, and words that stand for no part."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

_DASHES = r"[\s_\-\u2010-\u2015\u2212]+"
_LEADING_ZEROS = r"(?<!\d)0+(?=\d)"
_PLACEHOLDERS = {"", "?", "none", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "nil", "unknown"}


def one_spelling(names: Sequence[str]) -> list[str]:
    """Gives one spelling to names that differ only in case, spaces, dashes or leading zeros, such as G-001 and g1.

    Numbers that are divided in different places, such as 1-23 and 12-3, stay apart.
    """
    alike: dict[str, list[str]] = defaultdict(list)
    for name in sorted(set(names)):
        undivided = re.sub(_DASHES, "", _plain(name))
        alike[re.sub(_LEADING_ZEROS, "", undivided)].append(name)
    chosen: dict[str, str] = {}
    for spellings in alike.values():
        chosen |= _chosen_spellings(spellings)
    return [chosen[name] for name in names]


def _chosen_spellings(names: Sequence[str]) -> dict[str, str]:
    """Maps names with the same letters and digits to the first of them, or to the first with the same numbers.

    2024-017 and 2024017 are one part. If 20240-17 occurs too, the dashes matter, and all three differ.
    """
    numbers = {name: _numbers(name) for name in names}
    most = max(map(len, numbers.values()))
    finest_divisions = {division for division in numbers.values() if len(division) == most}
    if len(finest_divisions) == 1:
        return dict.fromkeys(names, names[0].casefold())
    first: dict[tuple[str, ...], str] = {}
    for name in names:
        first.setdefault(numbers[name], name.casefold())
    return {name: first[numbers[name]] for name in names}


def _plain(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


def _numbers(name: str) -> tuple[str, ...]:
    return tuple(digits.lstrip("0") for digits in re.findall(r"\d+", _plain(name)))


def placeholder_notes(names: Sequence[str]) -> Iterator[str]:
    """Yields a note for each name that stands for no part at all, such as n/a."""
    for name, count in Counter(names).items():
        if re.sub(_DASHES, "", name.casefold()) in _PLACEHOLDERS:
            yield f"'{name}' looks like a missing part name. Its {count:,} rows stay together, like one part."
