"""What plugins' starters say to `init`."""

from pathlib import Path

import pytest

from oodbench.registry import Registry
from tests.draft.support import drafted, folders, photographs


@pytest.fixture
def propose(monkeypatch):
    """Replaces the installed plugins' starters with these."""
    return lambda *proposals: monkeypatch.setattr(Registry, "starters", lambda self, facts: proposals)


def test_sides_are_multiples_of_what_every_running_entry_needs(cli, propose):
    photographs(700, 1000)
    backbones = {"net": {"use": "small_cnn", "size_multiple": 10}}
    detectors = [{"use": "knn", "size_multiple": 8}, {"use": "padim", "size_multiple": 7, "off": True}]
    propose({"backbones": backbones}, {"detectors": detectors})
    protocol, _ = drafted(cli, "parts")
    assert protocol.input.size == (360, 480)
    assert "size_multiple" not in Path("sub/p.yaml").read_text()


def test_a_detector_is_left_out_if_no_plugin_proposes_its_backbone(cli, propose):
    folders(good=8, bad=4)
    detectors = [{"use": "knn", "backbone": "net"}, {"use": "padim", "backbone": "r18"}]
    propose({"detectors": detectors}, {"backbones": {"net": {"use": "small_cnn"}}})
    protocol, printed = drafted(cli, "parts")
    assert [entry.use for entry in protocol.detectors] == ["knn"]
    assert "padim is left out, since no plugin proposes its backbone r18" in printed
