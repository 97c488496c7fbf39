import pytest
from markdown_it import MarkdownIt

from oodbench.report.writers.markdown import escape, table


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


def test_a_control_character_does_not_swallow_its_row():
    assert [text for text, _ in rendered(table(["a", "b"], [[escape("\x01"), 3]]))] == ["a", "b", "\ufffd", "3"]


def test_a_table_may_be_empty():
    assert [text for text, _ in rendered(table(["a", "b"], []))] == ["a", "b"]
