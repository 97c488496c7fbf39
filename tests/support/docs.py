"""Reads the examples in the docs."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)
