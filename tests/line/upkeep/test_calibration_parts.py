"""All the images of a part count once in `update --calibrate-on`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import oodbench
from false_alarms import PLUGINS, Factory, export, run


@pytest.fixture
def factory():
    return Factory(np.random.default_rng(0))


def calibrate_on(*paths):
    return oodbench.update("a.ood", "b.ood", calibrate_on=paths, plugins=PLUGINS, quiet=True)["threshold"]


def photograph(factory, count, views):
    """Writes new parts into the folder `new`. `views` are patterns for each part's file names."""
    Path("new").mkdir(exist_ok=True)
    rows = []
    for part in range(count):
        for view, pixels in zip(views, factory.views(len(views)), strict=True):
            rows.append({"file": f"new/{view.format(part)}.png", "part": part})
            Image.fromarray(pixels).save(rows[-1]["file"])
    return pd.DataFrame(rows)


FOUR_VIEWS = [f"part{{}}_view{view}" for view in range(4)]


def test_parts_with_several_images_need_a_table(factory):
    run(factory.table(good=40, views=2), ["nearest"])
    export("nearest")
    table = photograph(factory, 5, FOUR_VIEWS)
    table.to_csv("new.csv", index=False)
    with pytest.raises(oodbench.InputError, match="Give a table with the columns 'file' and 'part'"):
        calibrate_on("new")
    with pytest.raises(oodbench.InputError, match="5 held-out good parts, whose 20 images count once"):
        calibrate_on("new.csv")

    table[::2].assign(part=lambda rows: rows["part"].map("G-00{}".format)).to_csv("day.csv", index=False)
    table[1::2].assign(part=lambda rows: rows["part"].map("G00{}".format)).to_csv("night.csv", index=False)
    with pytest.raises(oodbench.InputError, match="5 held-out good parts, whose 20 images count once"):
        calibrate_on("day.csv", "night.csv")


def test_views_are_otherwise_known_by_their_names(factory):
    run(factory.table(good=40), ["nearest"])
    export("nearest")
    photograph(factory, 20, FOUR_VIEWS)
    assert calibrate_on("new")["false_alarm"]["parts"] == 20


def test_no_other_view_of_a_learnt_part_sets_the_threshold(factory):
    def learn(*good):
        return oodbench.update("a.ood", "b.ood", good=good, calibrate_on=["new"], plugins=PLUGINS, confirm=True)

    run(factory.table(good=40), ["nearest"])
    export("nearest")
    photograph(factory, 21, FOUR_VIEWS)
    Path("picked").mkdir()
    Path("new/part3_view1.png").rename("picked/part3_view1.png")
    with pytest.raises(oodbench.InputError, match=r"new/part3_view0\.png shows the same part as picked/part3_view1"):
        learn("picked")

    for file in Path("new").glob("part3_*"):
        file.unlink()
    assert learn("picked", *factory.parts(2))["threshold"]["false_alarm"]["parts"] == 20


def test_a_pattern_finds_one_part_in_two_spellings(factory):
    data = factory.table(good=40)
    data["table"] |= {"group": None, "group_pattern": r"^[G-]*\d+"}
    run(data, ["nearest"])
    export("nearest")
    photograph(factory, 20, ["G-{:03}_a", "G{:03}_b"])
    assert calibrate_on("new")["false_alarm"]["parts"] == 20

    Path("new/G000_b.png").rename("new/unnamed.png")
    with pytest.raises(oodbench.InputError, match=r"unnamed\.png does not match"):
        calibrate_on("new")
