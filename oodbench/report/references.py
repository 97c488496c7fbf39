"""The BibTeX entries in the plugins' `references.bib`, found by a method's citation or a data set's credit."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

FILE = "references.bib"
_ENTRY = re.compile(r"^[ \t]*@(\w+)\s*\{\s*([^,\s]+)\s*,(.*?)(?=^[ \t]*@|\Z)", re.MULTILINE | re.DOTALL)
_FIELD = re.compile(r"([\w-]+)\s*=\s*(.*?)\s*(?:,\s*(?=[\w-]+\s*=)|,?\s*\Z)", re.DOTALL)


@dataclass(frozen=True)
class Reference:
    """One entry. The values of its fields are BibTeX, with their braces or quotes."""

    kind: str
    key: str
    fields: dict[str, str]

    def is_paper(self, first_author: str, title: str) -> bool:
        """Tells whether it has this author, and this `title` or `shorttitle`."""
        titles = [self._letters_of("title"), self._letters_of("shorttitle")]
        return _letters(title) in filter(None, titles) and _letters(first_author) in self._letters_of("author")

    def is_credited_by(self, credit: str) -> bool:
        """Tells whether a data set's credit starts with the field `credit`."""
        own = self._letters_of("credit")
        return bool(own) and _letters(credit).startswith(own)

    def _letters_of(self, field: str) -> str:
        return _letters(self.fields.get(field, ""))


def read_references(folders: Iterable[Path]) -> list[Reference]:
    """Returns the entries of those folders that have the file."""
    references = []
    for file in (folder / FILE for folder in folders):
        text = file.read_text("utf-8-sig", errors="replace") if file.is_file() else ""
        for kind, key, rest in _ENTRY.findall(text):
            body, _, _ = rest.rpartition("}")
            references.append(Reference(kind, key, {name.lower(): value for name, value in _FIELD.findall(body)}))
    return references


def _letters(text: str) -> str:
    """Drops all in which two spellings of a name or title differ: case, accents, braces, spaces and punctuation."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text).casefold()))
