"""Reads YAML as plain data, within limits on its size."""

import datetime
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from oodbench.errors import InputError
from oodbench.protocol import archives_and_videos
from oodbench.protocol.paths import RelativePath

MAX_BYTES = 100_000
MAX_VALUES = 20_000  # with aliases expanded


def read(path: Path) -> dict[str, Any]:
    """Returns the keys of a protocol file."""
    archives_and_videos.refuse(path)
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: a protocol may have at most {MAX_BYTES:,} bytes.")
    content = parse(path.read_bytes(), str(path), path.parent)
    if not isinstance(content, dict):
        raise InputError(f"{path}: a protocol is a mapping with keys such as `version`, `data` and `detectors`.")
    return content


def parse(text: bytes | str, origin: str, folder: Path) -> Any:
    """Returns the value of some YAML. `origin` names it in messages, and its paths are relative to `folder`."""
    try:
        return plain(YAML(typ="safe", pure=True).load(text), origin, folder)
    except (YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or str(error).splitlines()[0]
        if "'\\t'" in problem:
            problem = "YAML is indented with spaces, and this line has a tab"
        elif "unacceptable character" in problem:
            problem += "; save the file as UTF-8"
        place = f"{origin}, line {mark.line + 1}" if mark else origin
        raise InputError(f"{place}: {problem}") from error
    except RecursionError as error:
        raise InputError(f"{origin}: it is nested too deeply, or an alias contains itself.") from error


def plain(content: Any, origin: str, folder: Path) -> Any:
    """Returns a copy without aliases, in which keys are text and text knows its folder."""
    budget = MAX_VALUES

    def copy(value: Any) -> Any:
        nonlocal budget
        budget -= 1
        if budget < 0:
            raise InputError(f"{origin}: it has more than {MAX_VALUES:,} values once its aliases are expanded.")
        value = value.tolist() if hasattr(value, "tolist") else value  # NumPy's, from Python callers
        if isinstance(value, dict):
            return {str(key): copy(item) for key, item in value.items()}
        if isinstance(value, list | tuple | range):
            return [copy(item) for item in value]
        if isinstance(value, str | Path | datetime.date):
            return RelativePath.at(str(value), folder)
        if value is None or isinstance(value, int | float):
            return value
        raise InputError(f"{origin}: a {type(value).__name__} is not a value that a protocol can hold.")

    return copy(content)
