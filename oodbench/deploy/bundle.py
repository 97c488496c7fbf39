"""`oodbench.load`: a bundle that gives verdicts."""

import dataclasses
import functools
import itertools
import math
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self
from warnings import warn

import numpy as np
import pandas as pd
from safetensors.numpy import load_file
from scipy import stats

from oodbench import progress
from oodbench.data import boxes, preprocess
from oodbench.data.locating import best_box
from oodbench.data.samples import Details
from oodbench.data.tables import fold
from oodbench.deploy import archive, model
from oodbench.deploy.inputs import Part, gather
from oodbench.engine.scorer import Scorer
from oodbench.errors import InputError, describe, suggest
from oodbench.protocol.schema import Input
from oodbench.registry import Registry
from oodbench.stats.thresholds import p_values

COLUMNS = ["file", "score", "p_value", "verdict", "error"]


@dataclass
class Verdict:
    file: str
    score: float = math.nan
    p_value: float = math.nan
    verdict: str = "error"  # until it has a score, so that nothing passes by default
    error: str = ""
    feature: str = ""
    pixels: np.ndarray | None = field(default=None, repr=False)  # C×H×W, as the detector saw them
    heat: np.ndarray | None = field(default=None, repr=False)  # H×W


@dataclass
class _Row:
    verdict: Verdict
    feature: int = 0
    template: int = 0
    box: Sequence[float] = boxes.WHOLE
    scene: np.ndarray | None = None


class Bundle:
    """Made by `oodbench.load`. `card` is its Markdown card, and `manifest` all that it records."""

    def __init__(self, path: Path, registry: Registry, device: str | None, batch_size: int | None) -> None:
        self._folder, self._resources = Path(tempfile.mkdtemp(prefix="oodbench-")), ExitStack()
        self._resources.callback(shutil.rmtree, self._folder, ignore_errors=True)
        self.close = weakref.finalize(self, self._resources.close)
        self.manifest = manifest = archive.unpack(path, self._folder)
        self.card = (self._folder / archive.CARD).read_text("utf-8")
        try:
            self.threshold: float = manifest["threshold"]["value"]
            self._good = load_file(self._folder / "calibration.safetensors")["good"]
            self._input, self._scorer = Input(**manifest["input"]), Scorer(device, manifest["precision"], batch_size)
            self._locator = manifest["locator"] and model.build_component(
                "locators", manifest["locator"], registry, self._folder
            )
            self._model = model.rebuild(manifest, registry, self._folder, self._scorer)
        except (InputError, KeyError, TypeError, ValueError, RuntimeError) as error:
            raise InputError(f"{path} cannot be loaded: {describe(error)}") from error
        self._problem = self._model.problem
        if (then := manifest["probe"]) is not None:
            now = self._model.probe()
            if now is None or abs(now - then) > 0.02 * (abs(then) + self._good.std()):
                _warn(
                    f"{path} scores its test pattern {now}, and scored it {then} at export. The detector's "
                    "code or the precision has changed, so the threshold may not hold."
                )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def columns(self) -> list[str]:
        return [*COLUMNS, *["feature"] * bool(self._problem.features)]

    def score(self, items: Any) -> pd.DataFrame:
        """A table of verdicts for one or more files, folders, tables, PIL images, arrays or `oodbench.Part`s."""
        rows = [[getattr(verdict, name) for name in self.columns] for verdict in self.stream(items)]
        return pd.DataFrame(rows, columns=self.columns)

    def stream(self, items: Any) -> Iterator[Verdict]:
        """As `score`, with one batch in memory at a time, and with heat maps where the detector has them."""
        rows = itertools.chain.from_iterable(map(self._rows, self.parts(items)))
        scored = flagged = 0
        while batch := list(itertools.islice(rows, self._model.supply.batch_size)):
            with progress.hidden():
                self._judge([row for row in batch if not row.verdict.error])
            for row in batch:
                scored, flagged = scored + (not row.verdict.error), flagged + (row.verdict.verdict == "bad")
                yield row.verdict
        self._check_drift(flagged, scored)

    def parts(self, items: Any) -> Iterable[Part]:
        """The images that `items` stand for, not yet opened."""
        return gather(items, self.manifest["table"], self._needed, self._input.kind == "sequence")

    @functools.cached_property
    def _needed(self) -> list[str]:
        """What the caller must say about each row, since the bundle cannot find it out."""
        problem, reads = self._problem, "meta" in self._model.detector.needs
        needed = {"feature": reads and problem.features, "template": reads and problem.templates, "box": problem.boxed}
        return [] if self._locator else [key for key, is_needed in needed.items() if is_needed]

    @functools.cached_property
    def _locate(self) -> Callable[[Any], np.ndarray]:
        return self._resources.enter_context(self._locator.open(self._folder / "locator", str(self._scorer.device)))

    def _rows(self, part: Part) -> list[_Row]:
        if missing := [key for key in self._needed if getattr(part, key) is None]:
            raise InputError(
                f"This bundle must be told the {' and '.join(missing)} of each row. Give it a table with the same "
                "columns as the one it was fitted on, or oodbench.Part objects."
            )
        locate = self._locate if self._locator and part.box is None else None
        try:
            item = part.image if self._input.kind == "sequence" else preprocess.open_image(part.image)
            return [self._decoded(item, one) for one in (self._located(part, locate(item)) if locate else [part])]
        except Exception as error:
            return [_Row(Verdict(str(part.name), error=describe(error), feature=part.feature or ""))]

    def _located(self, part: Part, detections: np.ndarray) -> list[Part]:
        """A row for the given feature; or else for each feature of the template that best fits what was found."""
        names, templates = self._problem.features or ("",), self._problem.templates
        found = [best_box(detections, index, self._locator.confidence) for index in range(len(names))]
        seen, holds = {i for i, box in enumerate(found) if box is not None}, self.manifest["table"]["template_features"]
        wanted, template = sorted(seen), part.template
        if templates:
            misfits = [len(seen ^ set(features)) for features in holds]
            if not template and misfits.count(min(misfits)) > 1 and "meta" in self._model.detector.needs:
                raise InputError("the features that were found fit several templates; say which it is in a table")
            template = template or templates[misfits.index(min(misfits))]
            wanted = holds[_index("template", template, templates)]
        if part.feature:
            wanted = [_index("feature", part.feature, self._problem.features)]
        elif not seen:
            raise InputError("the locator found nothing")
        cut = [None if box is None else box.tolist() for box in found]
        return [dataclasses.replace(part, feature=names[index], template=template, box=cut[index]) for index in wanted]

    def _decoded(self, item: Any, part: Part) -> _Row:
        problem, verdict = self._problem, Verdict(str(part.name), feature=part.feature or "")
        row = _Row(verdict, _index("feature", part.feature, problem.features))
        row.template = _index("template", part.template, problem.templates)
        if self._locator and problem.features and not part.feature:
            raise InputError("a box needs its feature")
        if not problem.boxed:
            verdict.pixels = preprocess.prepare(item, self._input)
        elif part.box is None:
            verdict.error = f"the locator did not find {part.feature or 'the part'}"
        elif len(part.box) != 4 or not boxes.is_valid(np.array([part.box], float))[0]:
            verdict.error = f"the box {list(part.box)} is not left, top, right and bottom within 0 and 1"
        else:
            row.box, row.scene = part.box, preprocess.prepare(item, self._input.scene)
            region = preprocess.Region(item, part.box, self.manifest["table"]["pad"])
            verdict.pixels = preprocess.prepare(region, self._input)
        return row

    def _judge(self, rows: list[_Row]) -> None:
        if not rows:
            return
        problem, names = self._problem, [row.verdict.file for row in rows]
        column = {key: np.array([getattr(row, key) for row in rows]) for key in ("feature", "template", "box", "scene")}
        scenes = model.in_memory(column["scene"], names) if problem.boxed else None
        details = Details(
            problem.features, problem.templates, column["feature"], column["template"], column["box"], scenes
        )
        scored = self._model.score(np.array([row.verdict.pixels for row in rows]), names, details)
        if scored.error and len(rows) > 1:  # one at a time, so that only the culprit gets an error
            for row in rows:
                self._judge([row])
        elif scored.error:
            rows[0].verdict.error = describe(scored.error)
        else:
            heat = np.concatenate(scored.maps) if scored.maps else [None] * len(rows)
            for row, score, p, maps in zip(rows, scored.scores, p_values(self._good, scored.scores), heat, strict=True):
                row.verdict.score, row.verdict.p_value, row.verdict.heat = float(score), float(p), maps
                row.verdict.verdict = "bad" if score > self.threshold else "good"

    def _check_drift(self, flagged: int, scored: int) -> None:
        rate = self.manifest["threshold"]["false_alarm"]
        share, weight = (rate["events"] + 1) / (rate["samples"] + 2), rate["parts"] + 1
        if (
            flagged > 2 * share * scored
            and stats.betabinom.sf(flagged - 1, scored, share * weight, (1 - share) * weight) < 1e-3
        ):
            _warn(
                f"{flagged:,} of {scored:,} are flagged, where calibration predicts {rate['value']:.1%} of good parts. "
                "Unless that many are bad, the light, camera or product has changed: look at some, and fit again."
            )


def _index(kind: str, name: str | None, known: Sequence[str]) -> int:
    if name and known and fold(name) not in known:
        raise InputError(f"the bundle knows no {kind} '{name}'. {suggest(name, known)}")
    return known.index(fold(name)) if name and known else 0


def _warn(message: str) -> None:
    if progress.is_shown():
        progress.say(f"Warning: {message}")
    else:
        warn(message, stacklevel=4)


def load(
    path: str | Path, *, plugins: Sequence[str | Path] = (), device: str | None = None, batch_size: int | None = None
) -> Bundle:
    """Open a bundle. It is checked against its checksums, and nothing in it is run as code."""
    return Bundle(Path(path).expanduser(), Registry(plugins), device, batch_size)
