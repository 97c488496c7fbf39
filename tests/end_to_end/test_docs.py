"""The examples in the docs run, and the docs name everything that is built in."""

import re
import shlex
from pathlib import Path

from oodbench_protocols import oodbench_protocols

import oodbench
from oodbench.engine.accelerator import Accelerator
from oodbench.protocol.loading import load
from oodbench.registry import Registry
from oodbench.runs.experiment.loading import Experiment, sources_of

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)


def short(name):
    return name.removeprefix("pytorch_ood_")


def test_links_lead_somewhere():
    for page in [*DOCS.glob("*.md"), *DOCS.parent.glob("*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            assert (target := page.parent / path if path else page).exists(), (page.name, path)
            if anchor:
                titles = re.findall("^#+ (.+)", target.read_text("utf-8"), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles], anchor


def test_a_detector_in_one_file(cli):
    Path("centroid.py").write_text(blocks("plugins.md", "python")[0])
    assert cli(*shlex.split(blocks("plugins.md", "sh")[0])[1:], "--profile", "smoke", "--out", "out")[0] == 0
    assert list(oodbench.load_run("out").table().index) == ["knn", "centroid"]


def test_the_python_example():
    exec(blocks("running.md", "python")[0], scope := {})
    assert list(scope["result"].table().index) == ["msp", "knn"]


def test_the_protocol_examples():
    for text in [*blocks("protocols.md", "yaml"), *blocks("parts.md", "yaml")]:
        Path("p.yaml").write_text(text)
        assert "knn" in [entry.use for entry in load("p.yaml", oodbench_protocols()).protocol.detectors]


def test_the_experiments_example():
    Path("p.yaml").write_text(blocks("classifiers.md", "yaml")[0])
    protocol = load("p.yaml", oodbench_protocols()).protocol
    experiment = Experiment(protocol, Registry(), sources_of(Registry(), Path(), True), Accelerator("cpu"))
    assert [row.backbones for row in experiment.rows] == [["ours"], ["logitnorm"], ["exposed"]] * 2


def test_the_inspection_example():
    Path("p.yaml").write_text(blocks("inspection.md", "yaml")[0])
    assert load("p.yaml", {}).protocol.input.sides == (336, 504)


def test_every_built_in_is_documented():
    text = "".join(page.read_text("utf-8") for page in DOCS.glob("*.md"))
    offers = [(name, offer) for kind in Registry().offers.values() for name, offer in kind.items()]
    assert not [name for name, offer in offers if offer.provider == "oodbench" and f"`{short(name)}`" not in text]
