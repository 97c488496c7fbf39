"""Writes the citations of a table's methods as BibTeX."""

import re
from collections.abc import Mapping
from contextlib import suppress

from oodbench.errors import InputError
from oodbench.registry import Registry
from oodbench.report.writers.latex import escape
from oodbench.run_directory.records import RunRecord

HEADER = "% The methods of a table by oodbench. Authors are given as the plugins cite them; complete them for print."
_CITATION = re.compile(r"(?P<author>[^,]+), (?P<title>.+?)(, (?P<venue>[^,]*?) ?(?P<year>\d{4}))?")


def citations(record: RunRecord, registry: Registry) -> dict[str, list[str]]:
    """Returns each citation with the methods that it is for. A method whose plugin is not here has none."""
    methods: list[tuple[str, str | None]] = [("detectors", row.use) for row in record.finished]
    for name in dict.fromkeys(name for row in record.finished for name in row.backbones):
        entry = record.protocol["backbones"].get(name, {})
        trainer = entry.get("trainer")
        methods += [("backbones", entry.get("use", ""))]
        methods += [("trainers", trainer.get("use") if isinstance(trainer, Mapping) else trainer)]
    found: dict[str, list[str]] = {}
    for kind, use in dict.fromkeys(methods):
        with suppress(InputError):
            if use and (citation := registry.load(kind, use).citation):
                found.setdefault(citation, []).append(use)
    return found


def write(cited: Mapping[str, list[str]]) -> str:
    """A citation has the form "Authors, Title, Venue Year". The key of its entry is the name of its first method."""
    entries = [HEADER]
    for citation, methods in cited.items():
        match = _CITATION.fullmatch(citation)
        if match and not citation.startswith("This project"):
            author = escape(match["author"].replace(" et al.", " and others"))
            fields = {"author": author, "title": f"{{{escape(match['title'])}}}"}
            fields |= {"howpublished": escape(match["venue"] or ""), "year": match["year"]}
        else:
            fields = {
                "key": "oodbench",
                "title": escape(methods[0]),
                "note": escape(citation.replace("This project", "oodbench")),
            }
        lines = "".join(f"  {name} = {{{value}}},\n" for name, value in fields.items() if value)
        entries.append(f"@misc{{{re.sub(r'[^A-Za-z0-9_]', '-', methods[0])},\n{lines}}}")
    return "\n\n".join(entries) + "\n"
