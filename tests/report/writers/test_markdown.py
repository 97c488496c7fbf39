"""The Markdown writer, read back by a renderer."""

import pytest
from markdown_it import MarkdownIt

from oodbench.report.content import document as doc
from oodbench.report.writers import markdown
from oodbench.report.writers.markdown import escape, table

AWKWARD = ["# a", "- a", "1. a", "===", "**a**", "_a_ b_c", "`a`", "[a](b)", "<b>&amp;", "a|b", "a\\", "~~a~~", "> a"]


def rendered(markdown):
    """Each cell's text and its alignment, as a Markdown renderer reads them."""
    tokens = MarkdownIt().enable("table").parse(markdown)
    return [
        ("".join(part.content for part in token.children if part.type == "text"), before.attrGet("style"))
        for before, token in zip(tokens, tokens[1:], strict=False)
        if token.type == "inline"
    ]


@pytest.mark.parametrize("text", ["0007", "1e5", "1,000", "92.50", "nan", "True", "a|b", "**a**", "<b>", "日本", ""])
def test_text_stays_text(text):
    cells = rendered(table(["Name", escape(text)], [[escape(text), escape(text)]]))
    left, right = "text-align:left", "text-align:right"
    assert cells == [("Name", left), (text, right), (text, left), (text, right)]


@pytest.mark.parametrize("text", AWKWARD)
def test_text_stays_text_in_every_place_of_markdown(text):
    document = [
        doc.Heading(text),
        doc.Paragraph(text),
        doc.Paragraph([text, " and ", doc.Strong(text), " and ", doc.Link(text, "there.md")]),
        doc.Bullets([text]),
        doc.Callout("note", ["first", text]),
        doc.Table([text], [[text]]),
    ]
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(markdown.write(document))
    lines = [token.children for token in tokens if token.type == "inline"]
    read = ["".join(part.content for part in line if part.type == "text") for line in lines]
    assert read == [text, text, f"{text} and {text} and {text}", text, "[!NOTE]first", text, text, text]


def test_a_control_character_does_not_swallow_its_row():
    assert [text for text, _ in rendered(table(["a", "b"], [[escape("\x01"), 3]]))] == ["a", "b", "\ufffd", "3"]


def test_a_table_may_be_empty():
    assert [text for text, _ in rendered(table(["a", "b"], []))] == ["a", "b"]


def test_a_command_cannot_close_its_fence():
    (token,) = MarkdownIt().parse(markdown.write([doc.Command("run\n```\n# a")]))
    assert (token.type, token.content) == ("fence", "run\n```\n# a\n")
