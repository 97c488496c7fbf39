"""The manifest of an earlier release is brought to today's form, and gains no figure that was never measured."""

import json
import zipfile
from pathlib import Path

import pytest

from oodbench.line.bundle import card
from oodbench.line.bundle.record import BundleRecord
from oodbench.line.bundle.upgrade import upgrade_manifest
from tests.line.export.support import export_spot, run_spot


@pytest.fixture
def stored():
    with zipfile.ZipFile(Path(__file__).parents[2] / "stored" / "bundle-v1.ood") as archive:
        return json.loads(archive.read("bundle.json"))


def upgraded(manifest):
    return BundleRecord.model_validate(upgrade_manifest(manifest, "checksums"))


def test_the_probe_becomes_the_only_test_pattern(stored):
    patterns = upgraded(stored).patterns
    assert (patterns.scores, patterns.device) == ([stored["probe"]], None)


def test_the_model_is_named_after_the_checksums(stored):
    one, again, other = (upgrade_manifest(stored, checksums)["model"] for checksums in ("a", "a", "b"))
    assert (len(one), one == again, one == other) == (16, True, False)


def test_a_backbone_is_named_after_its_plugin(stored):
    stored["backbones"] = [{"use": "small_cnn", "provider": "oodbench", "params": {}, "state": None}]
    assert upgraded(stored).backbones[0].name == "small_cnn"


def test_grey_is_known_only_for_one_channel(stored):
    assert upgraded(stored).grey is True
    stored["input"]["channels"] = 3
    assert upgraded(stored).grey is None


def test_the_card_claims_no_rate_of_parts(stored):
    stored["threshold"]["false_alarm"]["parts"] = 10
    text = card.render(upgraded(stored))
    assert "from 29 held-out good samples of 10 parts" in text
    assert "per part" not in text


def test_todays_manifest_stays_as_it_is(run, rows):
    run_spot(run)
    manifest = export_spot()
    assert upgrade_manifest(manifest, "checksums") == manifest
