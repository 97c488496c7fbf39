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
from oodbench.files.record import Record
from oodbench.protocol.paths import RelativePath
from oodbench.protocol.schema import Protocol

_FILE = Path("cells", "origin.json")


class _OriginFile(Record):
    """An `Origin` as it is stored, with a list of places to try for each folder."""

    folders: dict[str, list[str]]
    data: list[str]
    typed: dict[str, str] = {}


@dataclass(frozen=True)
class Origin:
    """What it takes to find a run's files again from the paths in its run.json."""

    folders: Mapping[str, Path] = field(default_factory=dict)  # what each text of the protocol is relative to
    data: Path | None = None  # what $DATA stood for
    typed: Mapping[str, str] = field(default_factory=dict)  # each local path of the protocol, by its name in run.json

    @classmethod
    def read(cls, run: Path) -> Self:
        """Returns the origin of a run directory, or an empty one if the run was sent without its cells."""
        if not (run / _FILE).is_file():
            return cls()
        stored = _OriginFile.model_validate(json.loads((run / _FILE).read_bytes()))
        folders = {text: _first_found(run, places) for text, places in stored.folders.items()}
        return cls(folders, _first_found(run, stored.data), stored.typed)

    def protocol(self, dumped: Mapping[str, Any], folder: Path | None) -> Protocol:
        """Returns run.json's protocol with its whole paths, relative to `folder` or else to where they were."""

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
    """Stores the origin of a protocol in its run directory. `data` is the folder that $DATA stands for."""
    dumped = protocol.model_dump(mode="json")
    local_paths = LocalPaths(dumped)
    stored = _OriginFile(
        folders={str(text): _places(run, text.folder) for text in _relative_paths(protocol)},
        data=_places(run, data),
        typed={local_paths.hide(text): text for text in strings_in(dumped) if local_paths.hide(text) != text},
    )
    write_text(run / _FILE, json.dumps(stored.to_dict()))


def _places(run: Path, folder: Path) -> list[str]:
    """Returns the folder's absolute path and its path from the run, since the run may move alone or with it."""
    folder = folder.resolve()
    run = run.resolve()
    if folder.drive != run.drive:
        return [str(folder)]
    return [str(folder), os.path.relpath(folder, run)]


def _first_found(run: Path, places: Sequence[str]) -> Path:
    return next((run / place for place in places if (run / place).is_dir()), Path(places[0]))


def _relative_paths(value: Any) -> Iterator[RelativePath]:
    if isinstance(value, RelativePath):
        yield value
    elif isinstance(value, BaseModel | Mapping):
        yield from _relative_paths(list(dict(value).values()))
    elif isinstance(value, list):
        for item in value:
            yield from _relative_paths(item)
