"""The protocol that downloads the author's table and locator, on generated files in his layout."""

import shutil
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import oodbench
from oodbench_yolo.locator import Yolo, _ultralytics
from tests.conftest import prepared, scores_of

pytest_plugins = ["tests.support.loopback"]

REPOSITORY = "/ahmed-3m/InkjetOOD/resolve/main"
CLASSES = ["angle", "dist1", "dist6", "dots", "edge1", "edge2", "edge3", "edge4"]
CORNERS = ["x1", "y1", "x2", "y2"]
PLUGIN = """
import oodbench

@oodbench.hookimpl
def oodbench_locators():
    return {"look_up": "tests.plugins.datasets.test_inkjet_thesis:LookUp"}

@oodbench.hookimpl
def oodbench_detectors():
    return {"brightness": "tests.plugins.datasets.test_inkjet_thesis:Brightness"}
"""


def renamed(features):
    return features.str.replace("e.rought", "edge").str.replace(".", "")


@dataclass
class LookUp(Yolo):
    """Is downloaded as YOLO's weights are, but takes its boxes from the generator's table."""

    def fit(self, data, folder):
        assert list(data.features) == CLASSES
        shutil.copyfile(self.weights, folder / "boxes.csv")

    @contextmanager
    def open(self, folder, device):
        table, known = pd.read_csv(folder / "boxes.csv").assign(confidence=0.9), {}
        table["index"] = renamed(table["feature"]).map(CLASSES.index)
        for file, rows in table.groupby("file_name"):
            found = rows[["index", *CORNERS, "confidence"]].to_numpy() / [1, 384, 216, 384, 216, 1]
            known[np.asarray(Image.open(f"prints/{file}")).tobytes()] = found
        yield lambda image: known[np.asarray(image).tobytes()]


class Brightness(oodbench.Detector):
    """The crop's mean, plus ten times the number of its template."""

    needs = {"images", "meta"}

    def score(self, batch):
        return batch.images.mean((1, 2, 3)) + 10 * batch.meta.template


@pytest.fixture
def author(host, prints):
    table = prints.assign(file_name=prints["file_name"].str.removeprefix("images/"))[["file_name", "label", "feature"]]
    host.files[f"{REPOSITORY}/data/metadata/feature_cls.csv"] = table.to_csv(index=False).encode()
    host.files[f"{REPOSITORY}/models/yolo_best.pt"] = Path("prints/metadata.csv").read_bytes()
    Path("plugin.py").write_text(PLUGIN)
    return table


@pytest.mark.parametrize("images", ["data/inkjet", "data/inkjet/images"])
def test_what_it_asks_for_and_downloads(cli, host, author, images):
    assert "zenodo.org/records/11444566" in cli("run", "inkjet_thesis")[2]
    shutil.copytree("prints/images", images)
    only = ["--set", "detectors=[feature_type]", "--profile", "smoke"]
    assert "yolo_best.pt\n" in cli("run", "inkjet_thesis", "--dry-run", *only)[1]
    assert f"Save {host.url}{REPOSITORY}/data" in cli("run", "inkjet_thesis", "--offline", *only)[2]
    assert not host.requests
    assert cli("data", "inkjet_thesis", *only)[0] == 0
    assert [request.path for request in host.requests] == list(host.files)
    assert cli("data", "inkjet_thesis", "--offline", *only)[0] == 0


def test_crops_and_templates_in_a_run_and_in_its_bundle(author, prints):
    shutil.copytree("prints/images", "data/inkjet")
    options = {"plugins": ["plugin.py"], "quiet": True}
    overrides = {"locator.use": "look_up", "detectors": ["brightness"]}
    result = oodbench.run(
        "inkjet_thesis", profile="smoke", overrides=overrides, out="out", executor="inline", **options
    )
    scores = dict(zip(result.scores["sample"], scores_of(result, "brightness"), strict=True))
    templates = {"edge1": 0, "dist1": 0, "edge2": 0, "edge3": 1}
    for row in prints.assign(name=renamed(prints["feature"])).itertuples():
        pad = 0.15 if row.name in ("edge2", "edge3") else 0.1
        across, down = pad * (row.x2 - row.x1), pad * (row.y2 - row.y1)
        box = np.clip([row.x1 - across, row.y1 - down, row.x2 + across, row.y2 + down], 0, [384, 216] * 2)
        crop = Image.open(f"prints/{row.file_name}").resize((32, 32), Image.Resampling.BILINEAR, tuple(box))
        expected = np.mean(crop) / 255 + 10 * templates.get(row.name, 2)
        assert scores[f"{Path(row.file_name).name}#{row.name}"] == pytest.approx(expected, abs=1e-4)
    shutil.rmtree("cache/downloads")
    oodbench.export("out", "brightness", "bundle", false_alarm=0.2, **options)
    bundle = oodbench.load("bundle", plugins=["plugin.py"])
    author.to_csv("data/inkjet/rows.csv", index=False)
    for items in ("prints/images", "data/inkjet/rows.csv"):
        scored = {f"{Path(row.file).name}#{row.feature}": row.score for row in bundle.score(items).itertuples()}
        assert scored == pytest.approx(scores, abs=1e-5)


def test_a_real_checkpoint_with_the_authors_classes(host, author):
    def eager(target, names):
        """An untrained model that sees edge2 everywhere, and nothing else."""
        import torch
        from ultralytics.nn.tasks import DetectionModel

        model = DetectionModel("yolov8n.yaml", nc=8, verbose=False)
        model.names = dict(enumerate(names))
        for branch in model.model[-1].cv3:
            branch[-1].bias.data = torch.tensor([5.0 if name == "edge2" else -20.0 for name in names])
        torch.save({"model": model, "train_args": {}}, target)

    with _ultralytics() as (process, _):
        process.submit(eager, Path("best.pt").resolve(), CLASSES).result()
    host.files[f"{REPOSITORY}/models/yolo_best.pt"] = Path("best.pt").read_bytes()
    shutil.copytree("prints/images", "data/inkjet")
    overrides = {"locator.size": 64, "detectors": ["feature_type"]}
    result = oodbench.run("inkjet_thesis", profile="smoke", overrides=overrides, quiet=True, executor="inline")
    found = result.scores[~result.scores["missed"]]
    assert set(found["feature"]) == {"edge2"}
    assert (len(found), len(result.scores)) == ((author["feature"] == "e.rought2").sum(), len(author))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"feature_pad": {"dot": 0.3}}, "'dot', which no row has. Did you mean 'dots'"),
        ({"template": None, "templates": {"A": ["dots"]}}, "row 2: none of `templates` holds"),
        ({"templates": {"A": ["dots"]}}, "not both"),
        ({"url": "hf://a/b/c"}, "`url` needs `root`"),
    ],
)
def test_mistakes_are_named(toy, prints, keys, message):
    toy["data"]["table"] |= keys
    with pytest.raises(oodbench.InputError, match=message):
        prepared(toy)
