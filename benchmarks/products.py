"""The default for inspection on a folder of products, each in MVTec AD's layout.

    python benchmarks/products.py PRODUCTS OUT [--trials defaults wrong_labels ...] [--products screw ...]

| Trial | Runs |
|---|---|
| `defaults` | `init`, and its rows `patch_ensemble` and `patch_neighbours`, beside PatchCore on Wide ResNet-50 |
| `fast` | `patch_fast` on the same protocol. It needs no other trial |
| `choice` | Chooses members on all products but one, and tests them on that one |
| `wrong_labels` | The default, with up to half of the bad images moved among the good ones to make a tenth |
| `bad_parts` | The default with ten bad parts to learn from |
| `other_kinds` | Likewise, from half of the kinds of defect. It is tested on the other kinds |
| `untouched` | `init` and `run` with all the drafted rows and an empty cache, for their time and memory |

`defaults` comes first. It keeps the feature maps in OUT, about 6 MB an image, so that the others pass nothing through
a backbone. A product whose images show some parts several times needs a `NAME-parts.csv` beside its folder, with the
columns `file` and `part`, so that no trial tests a defect that it has trained on.
"""

import argparse
import itertools
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml
from sklearn.metrics import roc_auc_score

import oodbench

DEFAULT = "patch_ensemble"
FAST = "patch_fast"
BASELINES = ["patch_neighbours", "patchcore_wrn50"]
BAD_PARTS = 10
FALSE_ALARM = 0.05
PATCHCORE_SIDE = 224
PATCHCORE_LEAST_BANK = 4000  # patches. The paper's coreset of 1% would leave few images next to none

# The members of the default, and then two rivals on the same feature maps.
MEMBERS = ["relative block9", "relative block3", "layout layer3", "layout layer2", "layout block9", "layout block3"]
RIVALS = {
    "use": DEFAULT,
    "name": "rivals",
    "backbone": "dino",
    "params": {"members": [{"use": "patch_layout", "params": {"layers": [layer]}} for layer in ("block9", "block3")]},
}

Lines = list[dict[str, Any]]


@dataclass(frozen=True)
class Product:
    """A product's images, and the folder for its protocols and runs."""

    folder: Path
    out: Path

    def drafted(self) -> dict[str, Any]:
        """Returns the protocol that `init` writes, with an absolute path."""
        file = self.out / "drafted.yaml"
        if not file.exists():
            command("init", self.folder, "--out", file)
        protocol = yaml.safe_load(file.read_text("utf-8"))
        protocol["data"]["table"]["path"] = str(self.folder)
        return protocol

    def images(self) -> pd.DataFrame:
        """Returns a table of its images, with the bad ones in a fixed random order, part by part."""
        rows = []
        for file in sorted(self.folder.glob("t*/*/*")):
            name = file.relative_to(self.folder)
            split, kind, _ = name.parts
            masks = sorted(self.folder.glob(f"ground_truth/{kind}/{file.stem}_mask.*"))
            mask = masks[0].relative_to(self.folder).as_posix() if masks else ""
            label = "good" if kind == "good" else "bad"
            rows.append({"file": name.as_posix(), "split": split, "label": label, "defect": kind, "mask": mask})
        table = pd.DataFrame(rows)
        table["part"] = table["file"]
        parts_file = self.folder.with_name(f"{self.folder.name}-parts.csv")
        if parts_file.exists():
            table["part"] = table["file"].map(pd.read_csv(parts_file, index_col="file")["part"])
        parts = np.random.default_rng(0).permutation(table["part"].unique())
        return table.set_index("part").loc[parts].reset_index()

    def run(self, name: str, protocol: dict[str, Any]) -> oodbench.Result:
        """Runs a protocol, or resumes it."""
        file = self.out / f"{name}.yaml"
        file.write_text(yaml.safe_dump(protocol), "utf-8")
        result = oodbench.run(file, out=self.out / name, quiet=True, executor="inline")
        if result.failed:
            raise RuntimeError(f"{self.folder.name}: {result.failed}")
        return result

    def run_on(self, name: str, table: pd.DataFrame, *detectors: Any) -> oodbench.Result:
        """Runs detectors on another division of the images. No threshold is needed, so no part is left out."""
        table.drop(columns="part").to_csv(self.out / f"{name}.csv", index=False)
        protocol = self.drafted()
        columns = {"split": "split", "defect": "defect"} | ({"mask": "mask"} if table["mask"].any() else {})
        files = {"path": f"{name}.csv", "root": str(self.folder), "good": "good"}
        protocol["data"]["table"] |= files | columns | {"bad": "bad", "separate_split": True}
        protocol["data"]["leave_one_out"] = False
        protocol["detectors"] = list(detectors)
        return self.run(name, protocol)

    def gain_from_bad_parts(self, name: str, table: pd.DataFrame) -> dict[str, float]:
        """Returns the default's AUROC without and with the table's bad training parts, fitted on the same good ones."""
        without = {"use": DEFAULT, "name": "without"}
        aurocs = 100 * self.run_on(name, table, {"use": DEFAULT, "params": {"outliers": True}}, without).table()["test"]
        return {"AUROC before": aurocs["without"], "AUROC after": aurocs[DEFAULT]}

    def before_and_after(self, trial: oodbench.Result) -> dict[str, float]:
        """Returns the default's AUROC in `defaults` and in a trial, on the images that the trial tests."""
        before = oodbench.load_run(self.out / "defaults").scores.query("detector == @DEFAULT")
        both = trial.scores.merge(before[["sample", "score"]], on="sample", suffixes=("", "_before"))
        return {
            "AUROC before": 100 * roc_auc_score(both["is_ood"], both["score_before"]),
            "AUROC after": 100 * roc_auc_score(both["is_ood"], both["score"]),
        }


def command(*arguments: object, environment: dict[str, str] | None = None) -> dict[str, float]:
    """Runs a command of oodbench, and returns its time and the most memory that any of its processes took."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "oodbench", *map(str, arguments)], env=environment, stdout=2)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"oodbench {arguments[0]} failed")
    return {"minutes": (time.perf_counter() - start) / 60, "GB": usage.ru_maxrss * 1024 / 1e9}


def with_baselines(product: Product) -> dict[str, Any]:
    """Returns the drafted protocol with the rows of the trial `defaults`."""
    protocol = product.drafted()
    height, width = np.broadcast_to(protocol["input"]["size"], 2).tolist()
    scale = PATCHCORE_SIDE / math.sqrt(height * width)
    size = [16 * round(scale * side / 16) for side in (height, width)]
    patches = len(list(product.folder.glob("train/*/*"))) * (PATCHCORE_SIDE // 8) ** 2
    coreset = round(max(0.01, min(1, PATCHCORE_LEAST_BANK / patches)), 3)
    protocol["backbones"]["wrn50"] = {"use": "timm", "model": "wide_resnet50_2.tv_in1k", "size": size}
    patchcore = {"use": "patchcore", "name": BASELINES[1], "backbone": "wrn50", "params": {"coreset": coreset}}
    protocol["detectors"] = [DEFAULT, {"use": BASELINES[0], "backbone": "dino"}, patchcore]
    return protocol


def defaults(product: Product) -> Lines:
    return measured_rows(product.run("defaults", with_baselines(product)))


def fast(product: Product) -> Lines:
    return measured_rows(product.run("fast", product.drafted() | {"backbones": {}, "detectors": [FAST]}))


def measured_rows(result: oodbench.Result) -> Lines:
    lines = []
    for name, scores in result.scores.groupby("detector", sort=False):
        metrics = result.results.query("detector == @name and set == 'test'").set_index("metric")["value"]
        cell = result.cells.query("detector == @name").iloc[0]
        good = scores["score"][~scores["is_ood"]]
        bad = scores["score"][scores["is_ood"]]
        line = {"detector": name, "AUROC": 100 * metrics["auroc"]}
        line["misses at 5%"] = 100 * (bad <= good.quantile(1 - FALSE_ALARM, interpolation="higher")).mean()
        for metric in ("miss_rate", "false_alarm_rate", "pixel_auroc", "aupro"):
            line[metric] = 100 * metrics.get(metric, math.nan)
        lines.append(
            line | {"fit, s": cell["fit_seconds"], "ms an image": 1000 * cell["score_seconds"] / cell["scored"]}
        )
    return lines


def member_scores(product: Product) -> Lines:
    """Returns the AUROC of the mean of every selection of `MEMBERS`."""
    from common import experiment_of, fitter_of

    protocol = product.drafted() | {"detectors": [DEFAULT, RIVALS]}
    file = product.out / "choice.yaml"
    file.write_text(yaml.safe_dump(protocol), "utf-8")
    fitter = fitter_of(experiment_of(str(file), None, {}))
    standard = []
    for cell in fitter.plan.cells:
        fitted = fitter.ready(cell)
        test = fitter.plan.fold_of(cell).tests["test"]
        scales = zip(vars(fitted.detector)["score_mean"], vars(fitted.detector)["score_deviation"], strict=True)
        for member, (mean, deviation) in zip(fitted.members, scales, strict=True):
            standard.append((member.score(test.samples).scores - float(mean)) / float(deviation))
    lines = []
    for count in range(1, len(MEMBERS) + 1):
        for chosen in itertools.combinations(range(len(MEMBERS)), count):
            auroc = 100 * roc_auc_score(test.is_ood, sum(standard[index] for index in chosen))
            lines.append({"members": ", ".join(MEMBERS[index] for index in chosen), "AUROC": auroc})
    return lines


def moved_to_training(table: pd.DataFrame, moved: pd.Index) -> pd.DataFrame:
    """Returns the table with these rows on the training side, and without the other tested images of their parts."""
    table = table.copy()
    table.loc[moved, "split"] = "train"
    return table[(table["split"] == "train") | ~table["part"].isin(table["part"][moved])]


def wrong_labels(product: Product) -> Lines:
    table = product.images()
    bad = table.query("label == 'bad'")
    planted = bad.index[: min(round((table["split"] == "train").sum() / 9), len(bad) // 2)]
    table.loc[planted, ["label", "defect", "mask"]] = ["good", "good", ""]
    result = product.run_on("wrong_labels", moved_to_training(table, planted), DEFAULT)
    listed = result.suspects["sample"][: 2 * len(planted)]
    found = int(listed.isin(table["file"][planted]).sum())
    return [product.before_and_after(result) | {"planted": len(planted), "listed": found}]


def bad_parts(product: Product) -> Lines:
    table = product.images()
    known = table.query("label == 'bad'").drop_duplicates("part").index[:BAD_PARTS]
    return [product.gain_from_bad_parts("bad_parts", moved_to_training(table, known))]


def other_kinds(product: Product) -> Lines:
    table = product.images()
    kinds = sorted(set(table["defect"]) - {"good"})
    if len(kinds) < 2:
        return []
    is_known_kind = table["defect"].isin(kinds[::2])
    known = table[is_known_kind].drop_duplicates("part").index[:BAD_PARTS]
    table = moved_to_training(table[~is_known_kind | table.index.isin(known)], known)
    return [product.gain_from_bad_parts("other_kinds", table)]


def untouched(product: Product) -> Lines:
    with tempfile.TemporaryDirectory() as scratch:
        environment = os.environ | {"OODBENCH_CACHE": scratch, "OODBENCH_KEEP_MAPS": "0"}
        file = Path(scratch, "parts.yaml")
        init = command("init", product.folder, "--out", file, environment=environment)
        run = command("run", file, "--out", Path(scratch, "run"), environment=environment)
        result = oodbench.load_run(Path(scratch, "run"))
    line = {"rows": len(result.table()), "AUROC": 100 * result.table().loc[DEFAULT, "test"]}
    return [line | {"minutes": init["minutes"] + run["minutes"], "GB": max(init["GB"], run["GB"])}]


TRIALS: dict[str, Callable[[Product], Lines]] = {
    "defaults": defaults,
    "fast": fast,
    "choice": member_scores,
    "wrong_labels": wrong_labels,
    "bad_parts": bad_parts,
    "other_kinds": other_kinds,
    "untouched": untouched,
}


def left_out_of_the_choosing(aurocs: pd.DataFrame) -> pd.DataFrame:
    """Returns each product's AUROC with the members that have the highest mean on the other products."""
    lines = []
    for product in aurocs:
        chosen = aurocs.drop(columns=product).mean(axis=1).idxmax()
        lines.append({"product": product, "members": chosen, "AUROC": aurocs.loc[chosen, product]})
    return pd.DataFrame(lines)


def show(trial: str, lines: pd.DataFrame) -> None:
    if trial == "choice" and lines["product"].nunique() > 1:
        lines = left_out_of_the_choosing(lines.pivot(index="members", columns="product", values="AUROC"))
    means = lines.groupby("detector" if "detector" in lines else lambda _: "mean", sort=False).mean(numeric_only=True)
    print(f"\n{trial}\n{lines.round(2).to_string(index=False)}\n{means.round(2).to_string()}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="holds a folder for each product")
    parser.add_argument("out", type=Path, help="for the runs and the cache")
    parser.add_argument("--trials", nargs="+", choices=TRIALS, default=["defaults"])
    parser.add_argument("--products", nargs="+", help="by default all")
    parser.add_argument("--show", action="store_true", help="only print what has been measured")
    options = parser.parse_args()
    out = options.out.resolve()
    os.environ |= {"OODBENCH_CACHE": str(out / "cache"), "OODBENCH_KEEP_MAPS": "1"}
    names = options.products or sorted(path.parent.name for path in options.folder.glob("*/train"))
    for trial in options.trials:
        lines = []
        for name in names:
            product = Product(options.folder.resolve() / name, out / name)
            measured = product.out / f"{trial}.json"
            if not options.show:
                product.out.mkdir(parents=True, exist_ok=True)
                measured.write_text(json.dumps(TRIALS[trial](product)), "utf-8")
            if measured.exists():
                lines += [{"product": name, **line} for line in json.loads(measured.read_text("utf-8"))]
        if lines:
            show(trial, pd.DataFrame(lines))


if __name__ == "__main__":
    main()
