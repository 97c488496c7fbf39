"""Puts a run's report.html together: the leaderboard's document, its figures, its scores and its pictures."""

import base64
import json
import zlib
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from oodbench.errors import InputError
from oodbench.files.local_paths import LocalPaths
from oodbench.registry import Registry
from oodbench.report.content.leaderboard import leaderboard
from oodbench.report.content.run_results import RunResults
from oodbench.report.page.explorer import Measured, explore
from oodbench.report.page.page_pictures import page_pictures
from oodbench.report.writers import html
from oodbench.run_directory.store import RunStore

MAX_BYTES = 9_500_000  # pictures fill the page up to this size


def page(store: RunStore, registry: Registry, measured: Measured | None, pictures: bool = True) -> str:
    """Without `measured` the page has tables and figures alone. Without `pictures` it shows no sample's pixels."""
    board = RunResults(store.read_run(), store.read_results())
    _complete_citations(board, registry)
    if not pictures and board.record.figures:
        board.record.figures.pop(html.FIGURE_OF_SAMPLES, None)
    document, files = leaderboard(board), store.read_figures(board.record.figures or ())
    if measured is None or not board.ranked:
        return html.write(document, files)
    explorer = explore(board, measured)
    facts = _without_local_folders(explorer.facts, board.local_paths)
    data = {"facts": _packed(_json(facts).encode()), "levels": _packed(explorer.levels.tobytes())}
    text = html.write(document, files, data)
    if pictures and (chosen := page_pictures(store, explorer, room=MAX_BYTES - len(text))):
        return html.write(document, files, data | {"pictures": _json(chosen)})
    return text


def _without_local_folders(facts: Mapping[str, Any], local_paths: LocalPaths) -> dict[str, Any]:
    short = local_paths.sample_names(facts["names"])
    names = [short.get(name, name) for name in facts["names"]]
    return local_paths.hide({**facts, "names": []}) | {"names": names}


def _complete_citations(board: RunResults, registry: Registry) -> None:
    """Older runs did not record citations. Theirs come from the plugins, where those can be imported."""
    for row in board.record.finished:
        if row.citation is None:
            with suppress(InputError):
                row.citation = registry.load("detectors", row.use).citation


def _json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), allow_nan=False)


def _packed(content: bytes) -> str:
    return _json(base64.b64encode(zlib.compress(content)).decode())
