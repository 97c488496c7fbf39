"""Puts a run's report.html together: the leaderboard's document, its figures, its scores and its pictures."""

import base64
import dataclasses
import json
import zlib
from collections import defaultdict
from typing import Any

import pandas as pd

from oodbench.registry import Registry
from oodbench.report.content.index import IndexEntry
from oodbench.report.content.leaderboard import leaderboard
from oodbench.report.content.run_results import RunResults
from oodbench.report.page.explorer import Explorer
from oodbench.report.page.measured import Measured
from oodbench.report.page.picture_choice import shows_pictures
from oodbench.report.page.review import Review
from oodbench.report.writers import html
from oodbench.run_directory.store import RunStore
from oodbench.run_directory.upgrade import add_citations

MAX_BYTES = 9_500_000  # pictures fill the page up to this size, which still passes as an attachment of 10 MB
_JSON_BYTES = 30  # around each picture


def render_page(run: RunResults, store: RunStore, registry: Registry, measured: Measured | None) -> str:
    """Returns the text of report.html. `store` has the figures and the pictures.

    Without `measured` the page has tables and figures alone. It shows no sample's pixels if the run is set not to.
    """
    add_citations(run.record, registry)
    figures = store.read_figures(run.record.figures or ())
    data = {"index": _json(dataclasses.asdict(IndexEntry.of(run)))}
    if measured is None or not run.ranked:
        text = html.write(leaderboard(run), figures, data)
    else:
        explorer = Explorer(run, measured)
        document = leaderboard(run.with_exported(explorer.exported_rates()))
        review = Review(run, store, explorer.samples)
        facts = explorer.facts() | {"review": review.facts()}
        data |= {"facts": _packed(_json(facts).encode()), "levels": _packed(explorer.levels.tobytes())}
        text = html.write(document, figures, data)
        pictures = _pictures_that_fit(store, explorer.detectors, review.positions, room=MAX_BYTES - len(text))
        if pictures:
            text = html.write(document, figures, data | {"pictures": _json(pictures)})
    return text if shows_pictures(store.folder) else html.without_pictures(text)


def _pictures_that_fit(
    store: RunStore, detectors: list[str], positions: pd.DataFrame, room: int
) -> dict[int, dict[str, Any]]:
    """Returns what shows each sample by its position, the worst first, within `room` bytes.

    That is its image, mask and heat maps, or else its text.
    """
    pictures = store.read_table("pictures")
    if pictures is None:
        return {}
    heat: dict[int, dict[int, bytes]] = defaultdict(dict)  # by the sample's position, and by the detector's
    heat_maps = store.read_table("heat_maps")
    if heat_maps is not None:
        for one in heat_maps[heat_maps["detector"].isin(detectors)].merge(positions).itertuples():
            heat[one.position][detectors.index(one.detector)] = one.heat
    chosen = {}
    for one in pictures.merge(positions).itertuples():
        shown = {"text": one.text} if "text" in pictures else _layers(one.image, one.mask, heat[one.position])
        room -= len(html.script_text(_json(shown))) + _JSON_BYTES
        if room < 0:
            break
        chosen[one.position] = shown
    return chosen


def _layers(image: bytes, mask: bytes, heat_maps: dict[int, bytes]) -> dict[str, Any]:
    return {
        "image": html.data_url(image, "webp"),
        "mask": html.data_url(mask, "png") if mask else "",
        "heat": {detector: html.data_url(content, "webp") for detector, content in heat_maps.items()},
    }


def _json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), allow_nan=False)


def _packed(content: bytes) -> str:
    return _json(base64.b64encode(zlib.compress(content)).decode())
