"""No command takes an outlined defect for a good part."""

import json
from pathlib import Path

import pytest

import oodbench
from tests.conftest import prepared
from tests.line.upkeep.support import on_the_backbone, update
from tests.support.line import PLUGINS, SPOT, export, run_plates, save_plates


@pytest.fixture
def week():
    save_plates("week", range(500, 506))
    save_plates("week", [600, 601], SPOT)
    outline = {"label": "spot", "shape_type": "rectangle", "points": [SPOT[:2], SPOT[2:]]}
    for seed in (600, 601):
        Path(f"week/{seed}.json").write_text(json.dumps({"shapes": [outline]}))


def test_evaluate_reads_annotations_and_update_obeys_them(week):
    run_plates(on_the_backbone("knn"))
    export("knn", "b.ood", images=True)
    result = oodbench.evaluate("b.ood", "week", plugins=PLUGINS, quiet=True)
    assert result.verdicts["label"].value_counts().to_dict() == {"good": 6, "bad": 2}
    assert result.notes[0] == "6 images have no annotation, and are taken for good."
    for options in ({"good": ["week"]}, {"good": ["week/600.png"]}, {"calibrate_on": ["week"]}):
        with pytest.raises(oodbench.InputError, match="600.json marks 'spot'"):
            update(**options)
    assert update(good=["week/500.png"])["updates"][0]["good"] == 1


def test_a_folder_of_outlined_defects_is_no_training_set(toy, week):
    toy["data"]["train"] = {"path": "week"}
    with pytest.raises(oodbench.InputError, match="data.train: .*600.json marks 'spot'"):
        prepared(toy)
