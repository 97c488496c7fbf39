"""Turns a file or a shipped name into a checked protocol."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from oodbench.errors import InputError, suggest
from oodbench.protocol import layers, yamlfile
from oodbench.protocol.schema import VERSION, Protocol
from oodbench.protocol.validation import Location, problems

DEFAULT_PROFILE = "quick"
MAX_ANCESTORS = 16

Layer = tuple[str, dict[str, Any]]  # the file, profile or option that it came from, and its keys


@dataclass(frozen=True)
class Loaded:
    """A checked protocol, and where it came from."""

    protocol: Protocol
    profile: str | None
    origin: str  # names the protocol in messages


def load(
    source: str | Path | Mapping[str, Any],
    shipped: Mapping[str, Path],
    profile: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    detectors: Sequence[Mapping[str, Any]] = (),
) -> Loaded:
    """Merges each file from the oldest ancestor on, each followed by its profile; then overrides and detectors."""
    files = _lineage(source, shipped)
    origin, _ = files[-1]
    profiles = {name for file, content in files for name in _profiles(file, content)}
    if profile not in (None, DEFAULT_PROFILE, *profiles):
        raise InputError(f"{origin}: there is no profile '{profile}'. {suggest(profile, profiles)}")
    chosen = profile or DEFAULT_PROFILE
    stack: list[Layer] = []
    for file, content in files:
        body = {key: value for key, value in content.items() if key not in ("extends", "profiles")}
        stack.append((file, {"name": Path(file).stem, **body}))
        stack.append((f"{file}, profile {chosen}", _profiles(file, content).get(chosen) or {}))
    for key, value in (overrides or {}).items():
        stack.append(("--set", layers.nest(key, yamlfile.plain(value, f"--set {key}", Path()))))
    protocol = _combine(stack, origin, yamlfile.plain(detectors, "detectors", Path()))
    return Loaded(protocol, chosen if chosen in profiles else None, origin)


def parse_override(text: str) -> tuple[str, Any]:
    """Returns the dotted key and the value of one `--set KEY=VALUE`."""
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise InputError(f"--set {text}: expected dotted.key=VALUE.")
    return key.strip(), yamlfile.parse(value, f"--set {key}", Path())


def _lineage(source: str | Path | Mapping[str, Any], shipped: Mapping[str, Path]) -> list[Layer]:
    """Returns the protocol's own layer, after those of the files that it extends."""
    if isinstance(source, Mapping):
        file = "protocol"
        content = yamlfile.plain(dict(source), file, Path())
        return [*_ancestors(file, content, Path(), shipped, []), (file, content)]
    return _file_lineage(_find(str(source), Path(), shipped, ""), shipped, [])


def _file_lineage(path: Path, shipped: Mapping[str, Path], descendants: list[Path]) -> list[Layer]:
    if path.resolve() in descendants:
        raise InputError(f"`extends` goes in a circle: {' -> '.join(one.name for one in [*descendants, path])}.")
    if len(descendants) > MAX_ANCESTORS:
        raise InputError(f"{descendants[0].name}: `extends` may go at most {MAX_ANCESTORS} files deep.")
    content = yamlfile.read(path)
    return [*_ancestors(str(path), content, path.parent, shipped, [*descendants, path.resolve()]), (str(path), content)]


def _ancestors(
    file: str, content: Mapping[str, Any], folder: Path, shipped: Mapping[str, Path], descendants: list[Path]
) -> list[Layer]:
    """Returns the layers of the files that this one extends, the oldest first."""
    version = content.get("version")
    if isinstance(version, int) and version > VERSION:
        raise InputError(f"{file}: it has version {version}, and this oodbench reads {VERSION}. Upgrade oodbench.")
    if content.get("extends") is None:
        return []
    parent = _find(str(content["extends"]), folder, shipped, f"{file}: extends: ")
    return _file_lineage(parent, shipped, descendants)


def _find(name: str, folder: Path, shipped: Mapping[str, Path], prefix: str) -> Path:
    path = folder / Path(name.replace("\\", "/")).expanduser()
    if path.is_file():
        return path
    # A shipped protocol also answers to its path in the repository, so that a printed command works anywhere.
    bare = name.removeprefix("protocols/").removesuffix(".yaml")
    if bare in shipped:
        return shipped[bare]
    raise InputError(f"{prefix}'{name}' is neither a file nor a shipped protocol. {suggest(path.stem, shipped)}")


def _profiles(file: str, content: Mapping[str, Any]) -> dict[str, Any]:
    profiles = content.get("profiles") or {}
    if not isinstance(profiles, dict) or not all(isinstance(keys, dict | None) for keys in profiles.values()):
        raise InputError(f"{file}: profiles: expected names, each with the keys that it changes.")
    return profiles


def _combine(stack: list[Layer], origin: str, detectors: list[Any]) -> Protocol:
    merged: dict[str, Any] = {}
    for file, layer in stack:
        try:
            merged = layers.apply(merged, layer)
        except InputError as error:
            raise InputError(f"{file}: {error}") from error
    if detectors:
        merged["detectors"] = [*(merged.get("detectors") or []), *detectors]
    try:
        return Protocol.model_validate(merged)
    except ValidationError as error:
        lines = []
        for where, problem in problems(error, Protocol):
            culprit = next((file for file, layer in reversed(stack) if _has(layer, where)), origin)
            key = ".".join(map(str, where))
            lines.append(f"{culprit}: {key}: {problem}" if where else f"{culprit}: {problem}")
        raise InputError("\n".join(lines)) from error


def _has(value: Any, where: Location) -> bool:
    """Returns whether a layer sets the key at this place."""
    for part in where:
        try:
            value = value[part]
        except (KeyError, IndexError, TypeError):
            return False
    return True
