"""Keeps spreadsheets from running the text in a CSV file as a formula."""

_SPECIAL_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")  # a spreadsheet would run or drop these


def as_text(cell: str) -> str:
    """Returns the cell, with a leading `'` if a spreadsheet would not take it as plain text."""
    return f"'{cell}" if cell.startswith(_SPECIAL_STARTS) else cell


def unescaped(cell: str) -> str:
    """Returns the text that `as_text` was given."""
    return cell.removeprefix("'")
