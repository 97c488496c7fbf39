"""The BibTeX writer."""

import pytest

from oodbench.report.writers import bibtex


def test_a_paper_is_taken_apart():
    text = bibtex.write({"Lee et al., A Title, with a Comma, ICLR 2017": ["mine"]})
    assert "author = {Lee and others},\n  title = {{A Title, with a Comma}},\n  howpublished = {ICLR}," in text


@pytest.mark.parametrize("citation", ["Our lab", "Our lab, after Lee et al., A Title, ICLR 2017"])
def test_any_other_citation_is_a_note(citation):
    text = bibtex.write({citation: ["mine"]})
    assert f"note = {{{citation}}}" in text
    assert "author" not in text.removeprefix(bibtex.HEADER)
