"""Writes the citations of a table's methods and data as BibTeX."""

import dataclasses
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from oodbench.errors import InputError
from oodbench.registry import Registry
from oodbench.report.references import Reference
from oodbench.report.writers.latex import escape
from oodbench.run_directory.records import RunRecord

HEADER = "% The methods of a table by oodbench."
_FOR_FINDING = ("shorttitle", "credit")  # the fields that only tie an entry to a citation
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
    """Yields the kind and name of each finished row's detector, and then of the locator, backbones and trainers."""
    backbones = []
    for row in record.finished:
        yield "detectors", row.use
        yield from (("detectors", use) for use in _members_in(row.params))
        backbones += row.backbones
    locator = record.protocol.to_dict().get("locator")
    if locator and record.locator:
        yield "locators", locator["use"]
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


def write(cited: Mapping[str, list[str]], credits: Iterable[str] = (), known: Sequence[Reference] = ()) -> str:
    """Returns an entry for each citation, and for each of the data's credits that is among the `known` references.

    A citation's key is the name of its first method. If it is not known, its entry has only what its own words give.
    """
    references = [_reference(citation, method, known) for citation, (method, *_) in cited.items()]
    for credit in credits:
        references += [reference for reference in known if reference.is_credited_by(credit)][:1]
    by_key: dict[str, Reference] = {}
    for reference in references:
        if all(reference.fields != other.fields for other in by_key.values()):
            key = re.sub(r"[^A-Za-z0-9_]", "-", reference.key)
            by_key[f"{key}-{len(by_key)}" if key in by_key else key] = reference
    return "\n\n".join([HEADER, *(_entry(key, reference) for key, reference in by_key.items())]) + "\n"


def _reference(citation: str, method: str, known: Sequence[Reference]) -> Reference:
    """A citation that is not that of a paper becomes a note."""
    paper = _PAPER.fullmatch(citation)
    if not paper:
        return _miscellaneous(method, key=escape(method), title=escape(method), note=escape(citation))
    for reference in known:
        if reference.is_paper(paper["author"].split()[0], paper["title"]):
            return dataclasses.replace(reference, key=method)
    return _miscellaneous(
        method,
        author=escape(paper["author"].replace(" et al.", " and others")),
        title=f"{{{escape(paper['title'])}}}",  # the braces keep its capitals
        howpublished=escape(paper["venue"] or ""),
        year=paper["year"],
    )


def _miscellaneous(method: str, **fields: str) -> Reference:
    return Reference("misc", method, {name: f"{{{value}}}" for name, value in fields.items() if value})


def _entry(key: str, reference: Reference) -> str:
    lines = [f"  {name} = {value},\n" for name, value in reference.fields.items() if name not in _FOR_FINDING]
    return f"@{reference.kind}{{{key},\n{''.join(lines)}}}"
