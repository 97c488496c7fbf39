"""Says whether two runs have the same data, and so can be merged, and why not."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from oodbench.protocol.schema import Protocol
from oodbench.run_directory.records import RunRecord

_NOT_IN_THE_FINGERPRINT = ("credit", "by_hand", "reserve")


def have_same_data(one: RunRecord, other: RunRecord) -> bool:
    """Returns whether the fingerprints are equal, or differ only because one run had no row that read some set."""
    if one.fingerprint == other.fingerprint:
        return True
    loaded_by_one = {f"data.{role}" for role in one.data.keys() ^ other.data.keys()}
    if not loaded_by_one or not loaded_by_one <= _sets_to_learn_from(one) & _sets_to_learn_from(other):
        return False
    settings = [key for key, _ in _different_settings(one, other) if not key.endswith((".path", ".root"))]
    return not settings and {key for key, _ in _different_sources(one, other, same_input=True)} == loaded_by_one


def _sets_to_learn_from(record: RunRecord) -> set[str]:
    data = record.protocol.to_dict()["data"]
    return {f"data.{role}" for role in ("train", "outliers", "tuning") if data.get(role)}


def describe_differences(one: RunRecord, other: RunRecord) -> list[str]:
    """Returns a line for each setting and each source that differs."""
    settings = list(_different_settings(one, other))
    same_input = not any(key.startswith("input.") for key, _ in settings)
    found = [*settings, *_different_sources(one, other, same_input)]
    return [f"{key}: {how}" for key, how in found] or ["the same images and labels are in other groups, boxes or folds"]


def _different_settings(one: RunRecord, other: RunRecord) -> Iterator[tuple[str, str]]:
    others = _settings(other)
    for key, value in _settings(one).items():
        if key in others and others[key] != value and not key.endswith(_NOT_IN_THE_FINGERPRINT):
            yield key, f"{json.dumps(value)} against {json.dumps(others[key])}"


def _different_sources(one: RunRecord, other: RunRecord, same_input: bool) -> Iterator[tuple[str, str]]:
    """With another input all pixels differ, so the hashes are then not compared."""
    for role in dict.fromkeys([*one.data, *other.data]):
        first = one.data.get(role)
        second = other.data.get(role)
        if first is None:
            yield f"data.{role}", "only the second has it"
        elif second is None:
            yield f"data.{role}", "only the first has it"
        elif first.used != second.used:
            yield f"data.{role}", f"{first.used:,} against {second.used:,} samples"
        elif first.hash != second.hash and same_input:
            yield f"data.{role}", "as many samples, but other pixels, labels or order"


def _settings(record: RunRecord) -> dict[str, Any]:
    """Returns `input` and `data` by dotted keys, with the defaults of those that the run does not have."""
    protocol = Protocol.model_validate(record.protocol.to_dict())
    return dict(_flattened(protocol.model_dump(include={"input", "data"})))


def _flattened(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
