"""The files of a run directory."""

import json
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from oodbench.errors import InputError, describe
from oodbench.store.files import atomic, read_arrays, write_arrays, write_text

FORMAT_VERSION = 1
_TEXT_COLUMNS = ("detector", "set", "metric")
_ESCAPED = ("=", "+", "-", "@", "\t", "\r", "'")  # a spreadsheet would run or drop these at the start of a cell


def as_text(cell: str) -> str:
    """For CSV: an apostrophe keeps a spreadsheet from taking it as a formula."""
    return "'" * cell.startswith(_ESCAPED) + cell


@dataclass(frozen=True)
class RunStore:
    folder: Path

    def claim(self, name: str) -> None:
        """Makes the directory. Refuses one whose results are not this protocol's, since they would be overwritten."""
        ours = (self.folder / "cells").is_dir()
        if (self.folder / "run.json").is_file():
            try:
                other = json.loads((self.folder / "run.json").read_bytes())
            except ValueError:
                other = {"name": name, "format_version": FORMAT_VERSION} if ours else {}
            ours = (
                isinstance(other, dict) and other.get("name") == name and other.get("format_version") == FORMAT_VERSION
            )
        if not ours and any((self.folder / file).exists() for file in ("run.json", "results.csv", "leaderboard.md")):
            raise InputError(
                f"{self.folder} holds results that are not from the protocol {name}. Choose another --out."
            )
        try:
            (self.folder / "cells").mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot write to {self.folder} ({describe(error)}). Choose another --out.") from error

    def read_cell(self, key: str) -> tuple[dict[str, Any], dict[str, Any]] | None:
        return read_arrays(self.folder / "cells" / f"{key}.safetensors")

    def write_cell(self, key: str, arrays: Mapping[str, Any], info: Mapping[str, Any]) -> None:
        write_arrays(self.folder / "cells" / f"{key}.safetensors", arrays, {"format_version": FORMAT_VERSION, **info})
        shutil.rmtree(self.chunks(key), ignore_errors=True)

    def chunks(self, key: str) -> Path:
        """The scores that an unfinished cell has so far."""
        return self.folder / "cells" / f"{key}.chunks"

    def read_record(self) -> dict[str, Any]:
        path = self.folder / "run.json"
        if not path.is_file():
            raise InputError(f"{self.folder} is not a run directory: it has no run.json.")
        try:
            record = json.loads(path.read_bytes())
            newer = record["format_version"] > FORMAT_VERSION
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path} is damaged ({describe(error)}). Run the protocol again to rewrite it.") from error
        if newer:
            raise InputError(
                f"{path} has format version {record['format_version']}, and this oodbench reads up to "
                f"{FORMAT_VERSION}. Upgrade oodbench."
            )
        return record

    def finished_rows(self) -> set[str]:
        try:
            return {row["name"] for row in self.read_record()["rows"] if row["status"] == "ok"}
        except InputError:
            return set()

    def write_record(self, record: Mapping[str, Any]) -> None:
        text = json.dumps({"format_version": FORMAT_VERSION, **record}, indent=1, ensure_ascii=False)
        write_text(self.folder / "run.json", text + "\n")

    def replace_record(self, record: Mapping[str, Any]) -> None:
        """If nothing has changed, the figures stay and are listed again. Otherwise they are removed."""
        try:
            old = self.read_record()
        except InputError:
            old = {}
        figures = [self.folder / "figures" / Path(name).name for name in old.get("figures", ())]
        same = (
            json.loads(json.dumps({**old, **record, "seconds": old.get("seconds"), "cells_run": old.get("cells_run")}))
            == old
        )
        if same and not record["cells_run"] and all(file.is_file() for file in [*figures, self.folder / "results.csv"]):
            self.write_record({**old, **record})
            return
        self.write_record(record)
        for file in figures:
            file.unlink(missing_ok=True)

    def read_table(self, name: str) -> pd.DataFrame | None:
        path = self.folder / f"{name}.parquet"
        try:
            return pd.read_parquet(path) if path.is_file() else None
        except (ValueError, OSError) as error:
            raise InputError(f"{path} is damaged ({describe(error)}). Run the protocol again to rewrite it.") from error

    def write_table(self, name: str, table: pd.DataFrame) -> None:
        with atomic(self.folder / f"{name}.parquet") as partial:
            table.to_parquet(partial, index=False)

    def read_results(self) -> pd.DataFrame:
        path = self.folder / "results.csv"
        if not path.is_file():
            raise InputError(f"{self.folder} has no results.csv.")
        unescape = dict.fromkeys(_TEXT_COLUMNS, lambda text: text.removeprefix("'"))
        return pd.read_csv(path, converters=unescape)

    def write_results(self, results: pd.DataFrame) -> None:
        escaped = {name: results[name].map(as_text) for name in _TEXT_COLUMNS}
        text = results.assign(**escaped).to_csv(index=False, lineterminator="\n", float_format="%.10g")
        write_text(self.folder / "results.csv", text)
