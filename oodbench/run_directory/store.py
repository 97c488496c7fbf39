"""The files of a run directory."""

import json
import re
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import ValidationError

from oodbench.errors import InputError, describe
from oodbench.files.atomic import atomic, read_arrays, write_arrays, write_text
from oodbench.run_directory.commit import finish_commit
from oodbench.run_directory.records import FORMAT_VERSION, RowRecord, RunRecord

TABLES = ("scores", "calibration", "final_fit", "diagrams", "gallery", "pictures", "heat_maps")
PAGE = "report.html"
PAGE_START = "<!doctype html>\n<!-- Written by oodbench, which replaces this file. -->\n"
_FILES = ("run.json", "results.csv", "leaderboard.md", *(f"{name}.parquet" for name in TABLES))
_FIGURE = re.compile(r"(access|confusion|gallery|histograms|roc|shots|(diagram|sweep)-\d+)\.(png|pdf)")
_LOGS = ("logs/*-seed*.csv", "logs/*-seed*.error.txt")
_TEXT_COLUMNS = ("detector", "set", "metric")
_ESCAPED = ("=", "+", "-", "@", "\t", "\r", "'")  # a spreadsheet would run or drop these at the start of a cell


def as_text(cell: str) -> str:
    """Returns a CSV cell that no spreadsheet takes as a formula."""
    return f"'{cell}" if cell.startswith(_ESCAPED) else cell


def _is_our_page(file: Path) -> bool:
    if not file.is_file():
        return False
    with file.open(encoding="utf-8", errors="replace") as text:
        return text.read(len(PAGE_START)) == PAGE_START


def refuse_foreign_page(file: Path) -> None:
    """Raises an error if writing a page there would replace something of the user's."""
    if file.exists() and not _is_our_page(file):
        raise InputError(f"{file} was not written by oodbench, and would be replaced. Move it, and repeat.")


def _damaged(path: Path, cause: str) -> InputError:
    return InputError(f"{path} is damaged ({cause}). Run the protocol again to rewrite it.")


@dataclass(frozen=True)
class RunStore:
    folder: Path

    def claim(self, name: str) -> None:
        """Makes the directory. Refuses one in which files that are not this protocol's would be overwritten."""
        finish_commit(self.folder)
        refuse_foreign_page(self.folder / PAGE)
        taken = [*self._written_like_ours(), *(file for pattern in _LOGS for file in self.folder.glob(pattern))]
        if taken and not self._belongs_to(name):
            raise InputError(
                f"{self.folder} holds results that are not from the protocol {name}, such as {taken[0].name}. "
                "Choose another --out."
            )
        try:
            (self.folder / "cells").mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot write to {self.folder} ({describe(error)}). Choose another --out.") from error

    def _belongs_to(self, name: str) -> bool:
        try:
            found = json.loads((self.folder / "run.json").read_bytes())
        except (OSError, ValueError):  # a run that was cut short is known by its cells
            return (self.folder / "cells" / "origin.json").is_file() or any(self.folder.glob("cells/*.safetensors"))
        return isinstance(found, dict) and found.get("name") == name and found.get("format_version") == FORMAT_VERSION

    def _written_like_ours(self) -> list[Path]:
        figures = [file for file in sorted(self.folder.glob("figures/*")) if _FIGURE.fullmatch(file.name)]
        return [*(self.folder / name for name in _FILES if (self.folder / name).exists()), *figures]

    def own_files(self) -> list[str]:
        """Returns the files that make up the run in this directory, run.json first. Cells and logs outlast them."""
        files = [file.relative_to(self.folder).as_posix() for file in self._written_like_ours()]
        try:
            listed = self.read_run().figures
        except InputError:
            listed = None
        own = [name for name in files if name in _FILES or listed is None or name in listed]
        return [*own, PAGE] if _is_our_page(self.folder / PAGE) else own

    def read_figures(self, paths: Iterable[str]) -> dict[str, bytes]:
        """Reads those that are here. A run.json may come from someone else, so it cannot name any other file."""
        named = [path for path in paths if path.startswith("figures/") and _FIGURE.fullmatch(path[len("figures/") :])]
        return {path: (self.folder / path).read_bytes() for path in named if (self.folder / path).is_file()}

    def read_cell(self, key: str) -> tuple[dict[str, Any], dict[str, Any]] | None:
        return read_arrays(self.folder / "cells" / f"{key}.safetensors")

    def write_cell(self, key: str, arrays: Mapping[str, Any], info: Mapping[str, Any]) -> None:
        write_arrays(self.folder / "cells" / f"{key}.safetensors", arrays, {"format_version": FORMAT_VERSION, **info})
        shutil.rmtree(self.chunks(key), ignore_errors=True)

    def delete_cell(self, key: str) -> None:
        (self.folder / "cells" / f"{key}.safetensors").unlink(missing_ok=True)
        shutil.rmtree(self.chunks(key), ignore_errors=True)

    def chunks(self, key: str) -> Path:
        """Returns the folder for the scores that an unfinished cell has so far."""
        return self.folder / "cells" / f"{key}.chunks"

    def read_run(self) -> RunRecord:
        try:
            return RunRecord.model_validate(self.read_record())
        except ValidationError as error:
            first = error.errors()[0]
            raise _damaged(self.folder / "run.json", f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from error

    def read_record(self) -> dict[str, Any]:
        """Returns run.json as plain values, with only its version checked. `read_run` checks and types the rest."""
        finish_commit(self.folder)
        path = self.folder / "run.json"
        if not path.is_file():
            raise InputError(f"{self.folder} is not a run directory: it has no run.json.")
        try:
            record = json.loads(path.read_bytes())
            newer = record["format_version"] > FORMAT_VERSION
        except (ValueError, KeyError, TypeError) as error:
            raise _damaged(path, describe(error)) from error
        if newer:
            raise InputError(
                f"{path} has format version {record['format_version']}, and this oodbench reads up to "
                f"{FORMAT_VERSION}. Upgrade oodbench."
            )
        return record

    def finished_rows(self) -> set[str]:
        return {row.name for row in self.earlier_rows()}

    def earlier_rows(self) -> list[RowRecord]:
        """Returns the finished rows of the run that the directory holds, if any."""
        try:
            return self.read_run().finished
        except InputError:
            return []

    def write_record(self, record: Mapping[str, Any]) -> None:
        text = json.dumps({"format_version": FORMAT_VERSION, **record}, indent=1, ensure_ascii=False)
        write_text(self.folder / "run.json", text + "\n")

    def read_table(self, name: str) -> pd.DataFrame | None:
        path = self.folder / f"{name}.parquet"
        try:
            return pd.read_parquet(path) if path.is_file() else None
        except (ValueError, OSError) as error:
            raise _damaged(path, describe(error)) from error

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
