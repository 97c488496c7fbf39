"""Takes the folders of this machine out of what is handed on.

A path is local if it is absolute, starts at a home folder or climbs out with `..`. It is cut down to its last name, so
`/home/ann/acme/parts` becomes `.../parts`. A path below the protocol's folder or below $DATA stays as it was typed.
"""

import dataclasses
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # slow to import, and a protocol is refused sooner without
    import pandas as pd

CUT = ".../"  # stands for the folders that were left out
_NO_PATHS = ("group_pattern", "view_marks")  # regular expressions, whose slashes and backslashes are no folders
_START = r"(?:file://)?(?:[A-Za-z]:|~[\w.-]*|\.\.)?[/\\]+"
_NOT_INSIDE_A_WORD = r"(?<![\w.~/\\<*)\]}%-])(?!(?<=:)//)"  # nor inside a web address
_NAME = r"""[^\s/\\'"`,;:<>|*?()\[\]]+"""
_LOCAL = re.compile(rf"{_START}[^\s/\\]")
# These two match the folders of a local path, without its last name. Only between quotes may a name have spaces.
_IN_QUOTES = re.compile(rf"""(?<=(['"])){_START}(?:[^/\\'"\n]+[/\\]+)+(?=[^/\\'"\n]+[/\\]*\1)""")
_IN_TEXT = re.compile(rf"{_NOT_INSIDE_A_WORD}(?:{_START}(?:{_NAME}[/\\]+)+|~[/\\])(?={_NAME})")


def is_local(path: str) -> bool:
    """Returns whether a path names folders of this machine."""
    return bool(_LOCAL.match(path))


def short_names(paths: Iterable[str]) -> dict[str, str]:
    """Returns a short name for each local path: its last name, after as many folders as tell it from the others."""
    names_of = {path: _names(path) for path in paths if is_local(path)}
    distinct = set(names_of.values())
    short: dict[tuple[str, ...], str] = {}
    depth = 0
    while len(short) < len(distinct):
        depth += 1
        counts = Counter(names[-depth:] for names in distinct)
        for names in distinct - short.keys():
            if counts[names[-depth:]] == 1:
                short[names] = CUT + "/".join(names[-depth:])
    return {path: short[names] for path, names in names_of.items()}


def may_stand_for(short: str, path: str) -> bool:
    """Returns whether a name that starts with `CUT` may be the short name of this path."""
    last_names = tuple(short.removeprefix(CUT).split("/"))
    return is_local(path) and _names(path)[-len(last_names) :] == last_names


def _home() -> str:
    return os.path.expanduser("~")  # noqa: PTH111 (Path.home() raises for an account without a home)


def _names(path: str) -> tuple[str, ...]:
    """Splits a path of any system. The home folder becomes `~`, since it bears the user's name."""
    names = re.split(r"[/\\]+", path.rstrip("/\\"))
    home = re.split(r"[/\\]+", _home())
    if names[: len(home)] == home:
        return ("~", *names[len(home) :])
    return tuple(names)


class LocalPaths:
    """Shortens the local paths in values that derive from some settings, such as a protocol.

    The paths in the settings are known whole, so they are found in a sentence even if they have spaces.
    """

    def __init__(self, settings: Any) -> None:
        self.short = short_names(strings_in(settings))
        # These folders may have spaces too. As `~`, they start a path that the patterns for any path can shorten.
        folders = [_home(), str(Path.cwd()), *map(os.path.dirname, self.short)]
        self._known = {folder: "~" for folder in folders if is_local(folder)} | self.short
        longest_first = "|".join(map(re.escape, sorted(self._known, key=len, reverse=True))) or "(?!)"
        self._known_pattern = re.compile(rf"{_NOT_INSIDE_A_WORD}(?:{longest_first})(?:(?<=[/\\])|(?![\w-]))")

    def hide(self, value: Any) -> Any:
        """Returns a copy of text, or of lists, mappings and dataclasses of it, without local folders."""
        if isinstance(value, str):
            return self._hide_in_text(value)
        if isinstance(value, Mapping):
            return {key: item if key in _NO_PATHS else self.hide(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.hide(item) for item in value]
        if isinstance(value, tuple):
            return tuple(self.hide(item) for item in value)
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            return dataclasses.replace(value, **self.hide(vars(value)))
        return value

    def _hide_in_text(self, text: str) -> str:
        if "/" not in text and "\\" not in text:
            return text
        text = self._known_pattern.sub(self._shortened, text)
        text = _IN_QUOTES.sub(CUT, text)
        return _IN_TEXT.sub(CUT, text)

    def _shortened(self, found: re.Match[str]) -> str:
        """A folder that was typed with a slash at its end keeps one before the rest of a path."""
        goes_on = found[0].endswith(("/", "\\")) and found.string[found.end() : found.end() + 1].isalnum()
        return self._known[found[0]] + ("/" if goes_on else "")

    def hide_in_record(self, record: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the content of run.json without local folders. Rows keep the names that their scores are under."""
        hidden = self.hide(record)
        for row, original in zip(hidden["rows"], record["rows"], strict=True):
            row["name"] = original["name"]
        return hidden

    def sample_names(self, names: Iterable[str]) -> dict[str, str]:
        """Returns the short name of each sample whose name is a local path. Different samples keep different names."""
        local = [name for name in set(names) if is_local(name)]
        sources = sorted(self.short, key=len, reverse=True)
        short = {}
        for name in local:
            source = next((source for source in sources if name.startswith(f"{source}/")), None)
            if source:
                short[name] = self.short[source] + name.removeprefix(source)
        return short | short_names(name for name in local if name not in short)

    def hide_in_tables(
        self, tables: Mapping[str, "pd.DataFrame"], others: Iterable[str] = ()
    ) -> dict[str, "pd.DataFrame"]:
        """Returns the tables of a run with the same short sample names in all of them, which fit none of `others`."""
        with_samples = {name: table for name, table in tables.items() if "sample" in table}
        samples = set(others)
        for table in with_samples.values():
            samples.update(table["sample"].unique())
        short = self.sample_names(samples)
        hidden = dict(tables)
        if short:
            for name, table in with_samples.items():
                hidden[name] = table.assign(sample=table["sample"].map(lambda sample: short.get(sample, sample)))
        return hidden


def strings_in(value: Any) -> Iterator[str]:
    """Yields every string in nested lists and mappings."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping):
        yield from strings_in([item for key, item in value.items() if key not in _NO_PATHS])
    elif isinstance(value, list | tuple):
        for item in value:
            yield from strings_in(item)
