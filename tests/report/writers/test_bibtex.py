"""The BibTeX writer."""

import re
from contextlib import suppress
from pathlib import Path

import pytest

import oodbench
from oodbench.registry import Registry
from oodbench.report.references import read_references
from oodbench.report.writers import bibtex

AS_PASTED = r"""
% From a paper's page.
@InProceedings{theirs, Author = "M{\"u}ller, Ann and Bo Li",
    Title = {{A} Title,
             with a Comma}, booktitle={ICLR}, year=2017}

@misc{set, author = {Cy Wu}, title = {Data}, credit = {Wu 2020},
}
"""


def test_a_paper_is_taken_apart():
    text = bibtex.write({"Lee et al., A Title, with a Comma, ICLR 2017": ["mine"]})
    assert "author = {Lee and others},\n  title = {{A Title, with a Comma}},\n  howpublished = {ICLR}," in text


@pytest.mark.parametrize("citation", ["Our lab", "Our lab, after Lee et al., A Title, ICLR 2017"])
def test_any_other_citation_is_a_note(citation):
    text = bibtex.write({citation: ["mine"]})
    assert f"note = {{{citation}}}" in text
    assert "author" not in text.removeprefix(bibtex.HEADER)


def test_a_plugins_own_entries_complete_its_citations():
    Path("references.bib").write_text(AS_PASTED, "utf-8-sig", newline="\r\n")
    cited = {"Müller and Li, A title with a comma, ICLR 2017": ["mine"], "Lee, Data, 2019": ["set"]}
    text = bibtex.write(cited, ["Wu 2020 (CC BY)", "Wu 2020", "", "Ours"], read_references([Path()]))
    assert re.findall("@.*", text) == ["@InProceedings{mine,", "@misc{set,", "@misc{set-2,"]
    assert 'author = "M{\\"u}ller, Ann and Bo Li",' in text
    assert "booktitle = {ICLR},\n  year = 2017,\n}" in text
    assert "author = {Lee}" in text
    assert "credit" not in text


def test_every_built_in_paper_has_its_whole_entry():
    registry = Registry()
    known = read_references(registry.folders)
    citations = set()
    for kind in ("detectors", "backbones", "trainers", "locators"):
        for name, offer in registry.offers[kind].items():
            with suppress(oodbench.InputError):  # an extra is not installed
                citations.add(registry.load(kind, name).citation if offer.provider == "oodbench" else "")
    papers = [citation for citation in citations if citation and not citation.startswith("oodbench")]
    assert len(papers) > 40
    for citation in papers:
        text = bibtex.write({citation: ["it"]}, known=known)
        assert text != bibtex.write({citation: ["it"]}), citation
        assert all(f"year = {{{year}}}" in text for year in re.findall(r"\d{4}$", citation)), citation
    for name in registry.offers["datasets"]:
        credit = registry.load("datasets", name).credit
        if re.search(r" \d{4}\b", credit):
            assert any(reference.is_credited_by(credit) for reference in known), credit
