"""Where a run's files lay, for `export`. It is kept beside the cells, since run.json is meant to be published."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

from oodbench.files.atomic import write_text
from oodbench.files.local_paths import CUT, LocalPaths, strings_in
from oodbench.protocol.paths import RelativePath
from oodbench.protocol.schema import Protocol
from oodbench.run_directory.store import TABLES, RunStore

_FILE = Path("cells", "origin.json")


@dataclass(frozen=True)
class Origin:
    folders: Mapping[str, Path] = field(default_factory=dict)  # what each text of the protocol is relative to
    data: Path | None = None
    typed: Mapping[str, str] = field(default_factory=dict)  # each local path of the protocol, by its name in run.json

    @classmethod
    def read(cls, run: Path) -> Self:
        if not (run / _FILE).is_file():
            return cls()
        stored = json.loads((run / _FILE).read_bytes())
        folders = {text: _found(run, places) for text, places in stored["folders"].items()}
        return cls(folders, _found(run, stored["data"]), stored.get("typed", {}))

    def protocol(self, dumped: Mapping[str, Any], folder: Path | None) -> Protocol:
        """run.json's protocol with its paths anchored again: at `folder` if that is given."""

        def anchored(value: Any) -> Any:
            if isinstance(value, Mapping):
                return {key: anchored(item) for key, item in value.items()}
            if isinstance(value, list):
                return [anchored(item) for item in value]
            if not isinstance(value, str):
                return value
            text = self.typed.get(value, value.removeprefix(CUT))
            return RelativePath.at(text, folder or self.folders.get(text, Path()))

        return Protocol.model_validate(anchored(dumped))


def write_origin(run: Path, protocol: Protocol, data: Path) -> None:
    folders = {str(text): _places(run, text.folder) for text in _texts(protocol)}
    dumped = protocol.model_dump(mode="json")
    local_paths = LocalPaths(dumped)
    typed = {local_paths.hide(text): text for text in strings_in(dumped) if local_paths.hide(text) != text}
    write_text(run / _FILE, json.dumps({"folders": folders, "data": _places(run, data), "typed": typed}))


def hide_local_folders(store: RunStore) -> None:
    """Shortens the local paths in run.json and in the tables' sample names. `write_origin` keeps what export needs."""
    record = store.read_record()
    local_paths = LocalPaths(record["protocol"])
    store.write_record(local_paths.hide_in_record(record))
    tables = {name: table for name in TABLES if (table := store.read_table(name)) is not None}
    for name, hidden in local_paths.hide_in_tables(tables).items():
        if hidden is not tables[name]:
            store.write_table(name, hidden)


def _places(run: Path, folder: Path) -> list[str]:
    """Absolute, in case the run is moved alone; and relative to the run, in case they are moved together."""
    folder, run = folder.resolve(), run.resolve()
    return [str(folder), *([os.path.relpath(folder, run)] if folder.drive == run.drive else [])]


def _found(run: Path, places: Sequence[str]) -> Path:
    return next((run / place for place in places if (run / place).is_dir()), Path(places[0]))


def _texts(value: Any) -> Iterator[RelativePath]:
    if isinstance(value, RelativePath):
        yield value
    elif isinstance(value, BaseModel | Mapping | list):
        for item in value if isinstance(value, list) else dict(value).values():
            yield from _texts(item)
