"""Writes the citations of a table's methods as BibTeX."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from oodbench.errors import InputError
from oodbench.registry import Registry
from oodbench.report.writers.latex import escape
from oodbench.run_directory.records import RunRecord

HEADER = "% The methods of a table by oodbench. Authors are given as the plugins cite them; complete them for print."
# "Authors, Title, Venue Year". A word in small letters starts a sentence's next clause, and not a title.
_PAPER = re.compile(r"(?P<author>[^,]+), (?![a-z]+ )(?P<title>.+?)(, (?P<venue>[^,]*?) ?(?P<year>\d{4}))?")


def citations(record: RunRecord, registry: Registry) -> dict[str, list[str]]:
    """Returns each citation with the methods that it is for. A method whose plugin is not here has none."""
    found: dict[str, list[str]] = {}
    for kind, use in dict.fromkeys(_methods(record)):
        with suppress(InputError):
            citation = registry.load(kind, use).citation
            if citation:
                found.setdefault(citation, []).append(use)
    return found


def _methods(record: RunRecord) -> Iterator[tuple[str, str]]:
    """Yields the kind and name of each finished row's detector, and then of their backbones and trainers."""
    backbones = []
    for row in record.finished:
        yield "detectors", row.use
        yield from (("detectors", use) for use in _members_in(row.params))
        backbones += row.backbones
    for name in backbones:
        entry = record.protocol.backbones.get(name, {})
        if "use" in entry:
            yield "backbones", entry["use"]
        trainer = entry.get("trainer")
        if trainer:
            yield "trainers", trainer.get("use", "") if isinstance(trainer, Mapping) else trainer


def _members_in(params: Mapping[str, Any]) -> Iterator[str]:
    """Yields the names of a composite detector's members, and of theirs."""
    members = params.get("members")
    for member in members if isinstance(members, list) else ():
        if isinstance(member, Mapping) and "use" in member:
            yield member["use"]
            yield from _members_in(member.get("params", {}))


def write(cited: Mapping[str, list[str]]) -> str:
    """Returns an entry for each citation, whose key is the name of its first method."""
    entries = [HEADER]
    for citation, (method, *_) in cited.items():
        key = re.sub(r"[^A-Za-z0-9_]", "-", method)
        lines = [f"  {name} = {{{value}}},\n" for name, value in _fields(citation, method).items() if value]
        entries.append(f"@misc{{{key},\n{''.join(lines)}}}")
    return "\n\n".join(entries) + "\n"


def _fields(citation: str, method: str) -> dict[str, str]:
    """A citation that is not that of a paper becomes a note."""
    paper = _PAPER.fullmatch(citation)
    if not paper:
        return {"key": escape(method), "title": escape(method), "note": escape(citation)}
    return {
        "author": escape(paper["author"].replace(" et al.", " and others")),
        "title": f"{{{escape(paper['title'])}}}",  # the braces keep its capitals
        "howpublished": escape(paper["venue"] or ""),
        "year": paper["year"],
    }
