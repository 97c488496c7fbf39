"""Picks the stored pictures that fit into report.html."""

import io
from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from oodbench.report.page import thumbnails
from oodbench.report.page.explorer import Explorer
from oodbench.report.writers.html import data_url
from oodbench.run_directory.store import RunStore
from oodbench.set_names import ID_SET
from oodbench.stats.score_matrix import SAMPLE_KEY

GALLERY_SIDE = 256
_JSON_BYTES = 30  # around each picture


def page_pictures(store: RunStore, explorer: Explorer, room: int) -> dict[int, dict[str, Any]]:
    """Returns the image, mask and heat maps of each sample by its position, the worst first, within `room` bytes."""
    pictures, heat_maps = store.read_table("pictures"), store.read_table("heat_maps")
    if pictures is None:
        pictures, heat_maps = _from_gallery(store.read_table("gallery"), explorer.samples)
    if pictures is None:
        return {}
    positions = explorer.samples[SAMPLE_KEY].reset_index(names="position")
    heat: dict[int, dict[int, bytes]] = defaultdict(dict)
    if heat_maps is not None:
        for one in heat_maps[heat_maps["detector"].isin(explorer.detectors)].merge(positions).itertuples():
            heat[one.position][explorer.detectors.index(one.detector)] = one.heat
    chosen = {}
    for one in pictures.drop_duplicates(SAMPLE_KEY).merge(positions).itertuples():
        image, mask = data_url(one.image, "webp"), data_url(one.mask, "png") if one.mask else ""
        maps = {detector: data_url(content, "webp") for detector, content in heat[one.position].items()}
        room -= sum(len(url) + _JSON_BYTES for url in [image, mask, *maps.values()])
        if room < 0:
            break
        chosen[one.position] = {"image": image, "mask": mask, "heat": maps}
    return chosen


def _from_gallery(cases: pd.DataFrame | None, samples: pd.DataFrame) -> tuple[pd.DataFrame | None, pd.DataFrame | None]:
    """A run without pictures.parquet may still have each detector's few worst cases, known by their names alone."""
    if cases is None or cases.empty:
        return None, None
    tested = samples.loc[samples["set"] == ID_SET, SAMPLE_KEY].drop_duplicates("sample", keep=False)
    cases = cases.merge(tested)
    distinct, with_heat = cases.drop_duplicates("sample"), cases[cases["heat"] != b""]
    images = [thumbnails.image(_pixels(png), GALLERY_SIDE) for png in distinct["image"]]
    masks = [thumbnails.outline(_pixels(png) > 127, GALLERY_SIDE) if png else b"" for png in distinct["mask"]]
    heat = [thumbnails.heat(_pixels(png)) for png in with_heat["heat"]]
    heat_maps = with_heat[["detector", *SAMPLE_KEY]].assign(heat=heat)
    return distinct[SAMPLE_KEY].assign(image=images, mask=masks), heat_maps


def _pixels(png: bytes) -> np.ndarray:
    return np.asarray(Image.open(io.BytesIO(png)))
