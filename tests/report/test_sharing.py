"""The LaTeX, BibTeX, CSV and index files of `oodbench report`."""

import json
import re
from pathlib import Path

from made_up_run import made_up_run
from tests.report.support import SMALL, plain_record


def test_a_file_in_the_place_of_a_reports_table_is_kept(cli):
    made_up_run(Path("run"), {"a": []}, {"test": 20, "near": 20})
    for name in ("paper.tex", "table.csv", "README.md"):
        Path(name).write_text("mine")
    for _ in range(2):
        assert cli("report", "run", "--latex", "paper.tex", "--csv", "table.csv", "--index", "README.md")[0] == 0
    kept = {file.name: file.read_text() for file in Path("earlier").iterdir()}
    assert kept == {"paper-1.tex": "mine", "table-1.csv": "mine", "README-1.md": "mine"}
    assert "booktabs" in Path("paper.tex").read_text()


def test_citations_of_the_users_own_stay(cli):
    made_up_run(Path("run"), {"a": []}, SMALL)
    Path("table.bib").write_text("mine")
    status, said, _ = cli("report", "run", "--latex", "table.tex")
    assert (status, "table.bib is left as it is" in said, Path("table.bib").read_text()) == (0, True, "mine")


def test_synthetic_results_are_called_so_wherever_they_are_shown(cli):
    store = made_up_run(Path("run"), {"a": [], "b": ["labels"]}, SMALL)
    real = {"source": "parts", "credit": "", "used": 30, "available": 30, "official": None, "hash": ""}
    store.write_record(plain_record(store) | {"data": {"good": real, "bad": real | {"synthetic": True}}})
    terminal = cli("report", "run", "--site", "site", "--latex", "table.tex")[1]
    assert terminal.count("(synthetic defects)") == 2
    verdict = re.search('class="verdict">(.*?)</p>', Path("run/report.html").read_text("utf-8"))[1]
    assert verdict.startswith("On synthetic defects <strong>b</strong> is best")
    assert Path("site/index.html").read_text("utf-8").count("<td>synthetic</td>") == 2
    assert "made\\_up (synthetic defects)" in Path("table.tex").read_text()
    assert "on synthetic defects" in cli("compare", "run", "a", "b")[1]
    assert json.loads(cli("compare", "run", "a", "b", "--json")[1])[0]["synthetic"]
