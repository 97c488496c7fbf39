"""Files that appear whole or not at all."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import platformdirs


def cache_dir() -> Path:
    return Path(os.environ.get("OODBENCH_CACHE") or platformdirs.user_cache_dir("oodbench")).expanduser()


@contextmanager
def atomic(target: Path) -> Iterator[Path]:
    """Yields a path at which to write a file or folder, and moves it to `target` if all went well."""
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".partial-{uuid.uuid4().hex}{target.suffix}")
    try:
        yield partial
        if not (partial.is_dir() and target.exists()):  # otherwise another run has just made the same folder
            partial.replace(target)
    finally:
        if partial.is_dir():
            shutil.rmtree(partial)
        partial.unlink(missing_ok=True)


def write_text(target: Path, text: str) -> None:
    with atomic(target) as partial:
        partial.write_text(text, encoding="utf-8", newline="\n")


def write_arrays(target: Path, arrays: Mapping[str, Any], info: Mapping[str, Any]) -> None:
    """NumPy arrays with a JSON header, as safetensors."""
    from safetensors.numpy import save_file

    with atomic(target) as partial:
        save_file({name: array.copy(order="C") for name, array in arrays.items()}, partial, {"info": json.dumps(info)})


def read_arrays(source: Path, framework: str = "numpy") -> tuple[dict[str, Any], dict[str, Any]] | None:
    """What `write_arrays` wrote. None if the file is missing or unreadable, so that the caller rebuilds it."""
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(source, framework) as file:
            names = file.keys()
            return {name: file.get_tensor(name) for name in names}, json.loads(file.metadata()["info"])
    except (FileNotFoundError, SafetensorError, ValueError):
        return None
