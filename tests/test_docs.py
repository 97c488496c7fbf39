"""The examples in the docs run, and the docs name everything that is built in."""

import re
import shlex
from pathlib import Path

from oodbench_protocols import oodbench_protocols

import oodbench
from oodbench.protocol.loading import load
from oodbench.registry import Registry

DOCS = Path(__file__).parents[1] / "docs"


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)


def test_the_plugin_tutorial(cli):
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


def test_every_built_in_is_documented():
    text = "".join(page.read_text("utf-8") for page in DOCS.glob("*.md"))
    offers = [(name, offer) for kind in Registry().offers.values() for name, offer in kind.items()]
    assert not [name for name, offer in offers if offer.provider == "oodbench" and f"`{name}`" not in text]
