"""Takes every route to a threshold on generated parts, and counts the false alarms on fresh ones.

    python benchmarks/false_alarms.py [--trials 200]

Each trial draws new data, and goes through `run`, `export` and `update` as a user would. It fails if a route's mean
rate is more than a point above the rate that was asked for.
"""

import argparse
import base64
import contextlib
import dataclasses
import json
import os
import re
import sys
import tempfile
import warnings
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
import torch
from PIL import Image

import oodbench
from threshold_plugin import Perceptron

PLUGINS = [Path(__file__).with_name("threshold_plugin.py")]
FRESH = 400  # good parts that each bundle judges
ALLOWANCE = 0.01
CLASSES = 4


@dataclass(frozen=True)
class Outcome:
    route: str
    promised: float
    measured: float
    calibration_parts: int


@dataclass
class Factory:
    """Makes 8×8 images. Each part has its own pattern and roughness, which all its views share."""

    random: np.random.Generator

    def views(self, count: int, is_bad: bool = False) -> np.ndarray:
        pattern = self.random.normal(0, self.random.lognormal(2, 0.4), (8, 8))
        pattern[2:5, 2:5] += 60 * is_bad
        return _as_pixels(120 + pattern + self.random.normal(0, 2, (count, 8, 8)))

    def parts(self, count: int, is_bad: bool = False) -> np.ndarray:
        return np.concatenate([self.views(1, is_bad) for _ in range(count)])

    def classes(self, count: int) -> dict[str, np.ndarray]:
        """Classes that overlap, so that a network is surer of the samples that it was trained on."""
        labels = np.arange(count) % CLASSES
        patterns = np.random.default_rng(0).normal(120, 12, (CLASSES, 8, 8))
        return {"images": _as_pixels(patterns[labels] + self.random.normal(0, 40, (count, 8, 8))), "labels": labels}

    def table(self, good: int, views: int = 1) -> dict[str, Any]:
        """Writes a folder of good parts and six bad ones, and returns the protocol's `data`."""
        rows: list[dict[str, Any]] = []
        for part in range(good + 6):
            for pixels in self.views(views, is_bad=part >= good):
                rows.append({"file": f"{len(rows)}.png", "label": "bad" if part >= good else "good", "part": part})
                Image.fromarray(pixels).save(rows[-1]["file"])
        pd.DataFrame(rows).to_csv("parts.csv", index=False)
        # At 8×8 pixels, two smooth parts cannot be told from copies of one picture.
        return {"table": {"path": "parts.csv", "good": "good", "group": "part", "join_similar": False}, "folds": 2}


def _as_pixels(values: np.ndarray) -> np.ndarray:
    return values.clip(0, 255).astype(np.uint8)


def run(data: dict[str, Any], detectors: list[str], **keys: Any) -> oodbench.Result:
    protocol = {"version": 1, "input": {"size": 8, "channels": 1}, "data": data, "detectors": detectors, **keys}
    result = oodbench.run(protocol, plugins=PLUGINS, out="run", quiet=True, device="cpu")
    assert not result.failed, result.failed
    return result


def export(detector: str, **options: Any) -> str:
    oodbench.export("run", detector, "a.ood", plugins=PLUGINS, quiet=True, device="cpu", frame_check=False, **options)
    return "a.ood"


def is_flagged(bundle: str, images: np.ndarray) -> np.ndarray:
    with oodbench.load(bundle, plugins=PLUGINS, device="cpu") as loaded:
        loaded.warns_of_drift = False
        return (loaded.score(list(images))["verdict"] != "good").to_numpy()


def judged(route: str, bundle: str, fresh: np.ndarray) -> Outcome:
    with oodbench.load(bundle, plugins=PLUGINS, device="cpu") as loaded:
        threshold = loaded.manifest["threshold"]
    return Outcome(route, threshold["target"], is_flagged(bundle, fresh).mean(), threshold["false_alarm"]["parts"])


def on_the_leaderboard(route: str, result: oodbench.Result, detector: str) -> Outcome:
    """The test set's good samples are fresh ones for the run's own threshold."""
    calibration = pd.read_parquet(result.out / "calibration.parquet")
    parts = calibration.loc[calibration["detector"] == detector, "group"].nunique()
    return Outcome(route, 0.05, result.table("false_alarm_rate").loc[detector].iloc[0], parts)


def fixed_roles(train: dict[str, np.ndarray], test: dict[str, np.ndarray], factory: Factory) -> dict[str, Any]:
    for name, arrays in {"train": train, "test": test, "ood": {"images": factory.parts(10, is_bad=True)}}.items():
        np.savez(name, **arrays)  # type: ignore[arg-type]
    return {"train": {"path": "train.npz"}, "test": {"path": "test.npz"}, "ood": {"bad": {"path": "ood.npz"}}}


def holdout(factory: Factory) -> Iterator[Outcome]:
    data = fixed_roles({"images": factory.parts(160)}, {"images": factory.parts(FRESH)}, factory)
    result = run(data | {"holdout": 0.3}, ["nearest", "greedy"])
    fresh = factory.parts(FRESH)
    yield on_the_leaderboard("Holdout, on the leaderboard", result, "nearest")
    yield judged("Holdout", export("nearest"), fresh)
    yield on_the_leaderboard("Holdout that the fit reads, on the leaderboard", result, "greedy")
    yield judged("Holdout that the fit reads", export("greedy"), fresh)


def cross_validation(factory: Factory) -> Iterator[Outcome]:
    run(factory.table(good=70), ["nearest", "greedy", "centre"])
    fresh = factory.parts(FRESH)
    yield judged("Cross-validation", export("nearest"), fresh)
    yield judged("Cross-validation whose fit reads the holdout", export("greedy"), fresh)
    yield judged("The page's command for 10%", export("nearest", false_alarm=_offered_rate("nearest", 0.1)), fresh)
    yield judged("Update that keeps the threshold", _updated(export("nearest"), factory), fresh)
    yield judged("Update on kept images", _updated(export("centre", images=True), factory), fresh)
    ordinary = list(factory.parts(40))
    yield judged("Update with --calibrate-on", _updated(export("centre"), factory, calibrate_on=ordinary), fresh)


def _offered_rate(detector: str, wanted: float) -> float:
    """Returns the rate nearest to `wanted` among the commands that report.html offers."""
    packed = re.findall(r'id="data-facts"[^>]*>"([^"]+)"', Path("run/report.html").read_text("utf-8"))[0]
    facts = json.loads(zlib.decompress(base64.b64decode(packed)))
    offers = next(row for row in facts["detectors"] if row["name"] == detector)["scales"][0]["offers"]
    rates = [offer["target"] for offer in offers if offer["rule"] == "false_alarm"]
    return min(rates, key=lambda rate: abs(rate - wanted))


def _updated(bundle: str, factory: Factory, **options: Any) -> str:
    """Teaches the bundle its false alarms among a week's good parts, or the last of them if it has none."""
    week = factory.parts(FRESH)
    is_taught = is_flagged(bundle, week).copy()
    is_taught[-1] = True
    taught = list(week[is_taught])
    oodbench.update(bundle, "b.ood", good=taught, confirm=True, plugins=PLUGINS, quiet=True, device="cpu", **options)
    return "b.ood"


def leave_one_out(factory: Factory) -> Iterator[Outcome]:
    run(factory.table(good=24), ["nearest"])
    yield judged("Leave-one-out", export("nearest"), factory.parts(FRESH))


def several_views(factory: Factory) -> Iterator[Outcome]:
    run(factory.table(good=44, views=5), ["nearest"])
    yield judged("Five views of each part", export("nearest"), factory.parts(FRESH))
    fresh = np.concatenate([factory.views(5) for _ in range(FRESH // 2)])
    bundle = export("nearest", per="part")
    is_rejected = is_flagged(bundle, fresh).reshape(-1, 5).any(1)
    yield dataclasses.replace(judged("Five views, --per part", bundle, fresh[:1]), measured=is_rejected.mean())


def few_parts_with_many_views(factory: Factory) -> Iterator[Outcome]:
    run(factory.table(good=12, views=10), ["nearest"])
    yield judged("Ten views of twelve parts", export("nearest"), factory.parts(FRESH))


def loaded_backbone(factory: Factory) -> Iterator[Outcome]:
    train = factory.classes(200)
    network = Perceptron().build((1, 8, 8), CLASSES)
    inputs = (torch.tensor(train["images"]) / 255 - 0.5) / 0.15
    optimiser = torch.optim.Adam(network.parameters(), 0.01)
    for _ in range(80):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(network(inputs), torch.tensor(train["labels"])).backward()
        optimiser.step()
    torch.save(network.state_dict(), "mine.pth")
    data = fixed_roles(train, factory.classes(FRESH), factory)
    data["validation"] = data["test"] | {"slice": [0, 0.2]}
    data["test"] = data["test"] | {"slice": [0.2, 1]}
    backbone = {"use": "perceptron", "weights": "mine.pth", "mean": [0.5], "std": [0.15]}
    result = run(data, ["msp"], backbones={"net": backbone})
    yield on_the_leaderboard("Loaded classifier, on the leaderboard", result, "msp")
    yield judged("Loaded classifier", export("msp"), factory.classes(FRESH)["images"])


def trained_backbone(factory: Factory) -> Iterator[Outcome]:
    training = {"steps": 60, "lr": 0.01, "validations": 3}
    backbone = {"use": "perceptron", "mean": [0.5], "std": [0.15], "training": training}
    data = fixed_roles(factory.classes(100), factory.classes(FRESH), factory)
    fresh = factory.classes(FRESH)["images"]
    result = run(data | {"holdout": 0.4}, ["msp"], backbones={"net": backbone})
    yield on_the_leaderboard("Trained backbone, on the leaderboard", result, "msp")
    yield judged("Trained backbone", export("msp"), fresh)
    run(data, ["msp"], backbones={"net": backbone})
    yield judged("Trained backbone with too small a holdout", export("msp"), fresh)


Scenario = Callable[[Factory], Iterator[Outcome]]
SCENARIOS: list[Scenario] = [
    holdout,
    cross_validation,
    leave_one_out,
    several_views,
    few_parts_with_many_views,
    loaded_backbone,
    trained_backbone,
]


def simulate(scenario: Scenario, trials: int) -> pd.DataFrame:
    """Returns for each route of a scenario the mean of its `Outcome`s, and the standard error of the measured rate."""
    outcomes: list[Outcome] = []
    for trial in range(trials):
        torch.manual_seed(trial)
        with (
            tempfile.TemporaryDirectory() as folder,
            contextlib.chdir(folder),
            mock.patch.dict(os.environ, OODBENCH_CACHE=f"{folder}/cache"),
            mock.patch("oodbench.report.figures.charts.draw", return_value={}),
            warnings.catch_warnings(action="ignore"),
        ):
            outcomes += scenario(Factory(np.random.default_rng([trial, SCENARIOS.index(scenario)])))
    by_route = pd.DataFrame(outcomes).groupby("route", sort=False)
    return by_route.mean().assign(standard_error=by_route["measured"].sem())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=200)
    trials = parser.parse_args().trials
    table = pd.concat(simulate(scenario, trials) for scenario in SCENARIOS)
    print(table.to_markdown(floatfmt=".4f"))
    sys.exit(int((table["measured"] > table["promised"] + ALLOWANCE).any()))


if __name__ == "__main__":
    main()
