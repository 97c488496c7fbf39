"""Tables without a header, and in mixed scripts."""

from pathlib import Path

import pytest

from oodbench.data.sources.tables import read_text


def test_scores_without_a_header(cli):
    Path("scores.csv").write_text("1,0.1\n0,0.2\n1,0.9\n")
    assert "has no header" in cli("metrics", "scores.csv")[2]
    options = ["--no-header", "--label-column", "1", "--score-column", "2", "--json"]
    assert '"auroc": 0.5' in cli("metrics", "scores.csv", *options)[1]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_unicode_in_mixed_scripts_is_never_read_as_windows_1252(encoding):
    for count in (3, 24):
        for bad in ("曹锋懊苯", "брак", "defekt", "encoding: cp1252"):
            rows = [f"{n}.png,{'good' if n % 4 else bad},P{n // 2},{'Süd' if n % 3 else 'Nord'}" for n in range(count)]
            text = "\n".join(["file,label,part,camera", *(f"{row},1.5,2,12.25,14" for row in rows)])
            Path("t.csv").write_bytes(text.encode(encoding))
            assert read_text(Path("t.csv")) == text
