"""Joins runs on the same data, and outside tools' scores, into one run directory."""

import copy
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from oodbench.errors import InputError
from oodbench.protocol.schema import Protocol
from oodbench.report.outside import outside_row
from oodbench.store.run import RunStore

TABLES = ("scores", "calibration", "diagrams", "gallery")
Record = dict[str, Any]


def merge(folders: Sequence[Path], out: Path, added: Mapping[str, Path], access: Sequence[str]) -> None:
    """The first run supplies the name and the settings of the report. The runs themselves are left as they are."""
    stores = [RunStore(folder) for folder in folders]
    records = [store.read_record() for store in stores]
    for store, record in zip(stores, records, strict=True):
        if record["fingerprint"] != records[0]["fingerprint"]:
            found = "".join(f"\n  {line}" for line in differences(records[0], record))
            raise InputError(f"{folders[0]} and {store.folder} cannot be merged, because their data differs:{found}")
        if not (store.folder / "scores.parquet").is_file():
            raise InputError(f"{store.folder} has no scores.parquet, which merging needs.")
    if (
        out.exists()
        and any(out.iterdir())
        and ((out / "cells").exists() or "merged" not in RunStore(out).read_record())
    ):
        raise InputError(f"{out} holds a run of its own. Choose another --out.")
    merged: Record = copy.deepcopy(records[0]) | {"rows": [], "backbones": [], "command": "", "merged": []}
    merged.pop("figures", None)
    tables: dict[str, list[pd.DataFrame]] = {name: [] for name in TABLES}
    for store, record in zip(stores, records, strict=True):
        _take(merged, tables, store, record)
    for name, file in added.items():
        if any(row["name"] == name for row in merged["rows"]):
            raise InputError(f"--add {name}: the run has a row of that name.")
        row, scores = outside_row(name, file, access, pd.concat(tables["scores"]))
        merged["rows"].append(row)
        tables["scores"].append(scores)
    for name, parts in tables.items():
        if parts:
            RunStore(out).write_table(name, pd.concat(parts, ignore_index=True))
        else:
            (out / f"{name}.parquet").unlink(missing_ok=True)
    RunStore(out).write_record(merged)


def _take(merged: Record, tables: dict[str, list[pd.DataFrame]], store: RunStore, record: Record) -> None:
    """A row that is already here adds its new seeds. Another detector of the same name is renamed after its run."""
    label, own = store.folder.resolve().name, {name: store.read_table(name) for name in TABLES}
    merged["merged"] += record.get("merged") or [{"command": record["command"], "versions": record["versions"]}]
    merged["notes"] = list(dict.fromkeys([*merged["notes"], *record["notes"]]))
    backbones = {}
    for name, entry in record["protocol"]["backbones"].items():
        backbones[name] = name if merged["protocol"]["backbones"].get(name, entry) == entry else f"{name}@{label}"
        merged["protocol"]["backbones"][backbones[name]] = entry
    known = {facts["key"] for facts in merged["backbones"]}
    merged["backbones"] += [
        f | {"name": backbones.get(f["name"], f["name"])} for f in record["backbones"] if f["key"] not in known
    ]
    for row in copy.deepcopy(record["rows"]):
        name, row["backbones"] = row["name"], [backbones.get(name, name) for name in row["backbones"]]
        twin = next((other for other in merged["rows"] if other["name"] == name), None)
        if twin and row["status"] != "ok":
            continue
        if twin and twin["status"] != "ok":
            merged["rows"].remove(twin)
            twin = None
        seeds = {cell["seed"] for cell in row["cells"]}
        if twin and _same(twin, row):
            seeds -= {cell["seed"] for cell in twin["cells"]}
            twin["cells"] += [cell for cell in row["cells"] if cell["seed"] in seeds]
        else:
            while any(other["name"] == row["name"] for other in merged["rows"]):
                row |= {"name": f"{row['name']}@{label}", "entry": f"{row['entry']}@{label}"}
            if any(
                o["entry"] == row["entry"] and not (row["swept"] and list(o["swept"]) == list(row["swept"]))
                for o in merged["rows"]
            ):
                row["entry"] += f"@{label}"
            merged["rows"].append(row)
        for kind, table in own.items():
            if table is not None and ("seed" in table or not (twin and _same(twin, row))):
                chosen = (table["detector"] == name) & (table["seed"].isin(seeds) if "seed" in table else True)
                tables[kind].append(table[chosen].assign(detector=row["name"]))


def _same(one: Record, other: Record) -> bool:
    """Older runs did not record what code a row had; for them only equal cell keys show it."""
    if one.get("identity") and other.get("identity"):
        return bool(one["identity"] == other["identity"])
    return bool({cell["key"] for cell in one["cells"]} & {cell["key"] for cell in other["cells"]} - {""})


def differences(one: Record, other: Record) -> list[str]:
    settings = [dict(_flat(Protocol(**r["protocol"]).model_dump(include={"input", "data"}))) for r in (one, other)]
    found = [
        f"{key}: {json.dumps(settings[0][key])} against {json.dumps(settings[1][key])}"
        for key in settings[0]
        if settings[1].get(key, settings[0][key]) != settings[0][key] and not key.endswith(("credit", "by_hand"))
    ]
    for role in dict.fromkeys([*one["data"], *other["data"]]):
        first, second = one["data"].get(role), other["data"].get(role)
        if not (first and second):
            found.append(f"data.{role}: only the {'first' if first else 'second'} has it")
        elif first["used"] != second["used"]:
            found.append(f"data.{role}: {first['used']:,} against {second['used']:,} samples")
        elif first["hash"] != second["hash"] and not any(line.startswith("input.") for line in found):
            found.append(f"data.{role}: as many samples, but other pixels, labels or order")
    return found or ["the same images and labels are in other groups, boxes or folds"]


def _flat(value: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _flat(item, f"{prefix}{key}.")
    else:
        yield prefix[:-1], value
