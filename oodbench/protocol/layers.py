"""How a parent, a profile and `--set` combine into one protocol."""

from collections.abc import Mapping
from typing import Any

from oodbench.errors import InputError, suggest


def nest(key: str, value: Any) -> Any:
    """Turns a dotted key into nested mappings: "a.b" and 1 become {a: {b: 1}}."""
    for part in reversed(key.split(".")):
        value = {part: value}
    return value


def merge(base: Any, patch: Any) -> Any:
    """Mappings merge key by key, and `members` may be addressed by position. Anything else replaces what was there."""
    if not (isinstance(base, Mapping) and isinstance(patch, Mapping)):
        return patch
    merged = dict(base)
    for key, value in patch.items():
        if key == "members" and isinstance(base.get(key), list) and isinstance(value, Mapping):
            merged[key] = _patch_members(base[key], value)
        else:
            merged[key] = merge(base.get(key), value)
    return merged


def _patch_members(members: list[Any], patches: Mapping[str, Any]) -> list[Any]:
    entries = [{"use": member} if isinstance(member, str) else member for member in members]
    for position, patch in patches.items():
        if not (position.isdecimal() and int(position) < len(entries)):
            raise InputError(f"members.{position}: expected a member's position, from 0 to {len(entries) - 1}.")
        entries[int(position)] = merge(entries[int(position)], patch)
    return entries


def apply(base: Mapping[str, Any], layer: Mapping[str, Any]) -> dict[str, Any]:
    """Merges a layer, which may address detectors by name. Null removes a set, backbone, detector or grid axis."""
    merged = merge(base, layer)
    if isinstance(layer.get("detectors"), Mapping):
        merged["detectors"] = _patch_detectors(base.get("detectors") or [], layer["detectors"])
    if isinstance(merged.get("detectors"), list):
        entries = [{"use": entry} if isinstance(entry, str) else entry for entry in merged["detectors"]]
        merged["detectors"] = [_drop_nulls(_drop_nulls(entry, "sweep"), "tune") for entry in entries]
    if "data" in merged:
        merged["data"] = _drop_nulls(merged["data"], "ood")
    return _drop_nulls(merged, "backbones")


def _drop_nulls(parent: Any, key: str) -> Any:
    if not (isinstance(parent, Mapping) and key in parent and isinstance(parent[key], Mapping | None)):
        return parent
    return {**parent, key: {name: value for name, value in (parent[key] or {}).items() if value is not None}}


def _patch_detectors(entries: list[Any], patches: Mapping[str, Any]) -> list[Any]:
    names = [str(entry.get("name") or entry.get("use")) if isinstance(entry, Mapping) else "" for entry in entries]
    entries = list(entries)
    for name, patch in patches.items():
        if name in names or (name.isdecimal() and int(name) < len(names)):
            index = names.index(name) if name in names else int(name)
            entries[index] = merge(entries[index], patch)
        elif isinstance(patch, Mapping) and "use" in patch:
            entries.append({"name": name, **patch})
        else:
            raise InputError(
                f"detectors.{name}: there is no such entry, and a new one needs `use`. {suggest(name, names)}"
            )
    return [entry for entry in entries if entry is not None]
