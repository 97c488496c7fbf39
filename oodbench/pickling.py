"""Sends live objects to the workers of the same run. Nothing packed here is ever stored."""

import pickle
import sys
import types
from typing import Any

_PREFIX = "oodbench_plugin_"
_sources: dict[str, tuple[str, bytes]] = {}  # the path and the text of each plugin file that has run, by its stem


def run_plugin_file(stem: str, file: str, source: bytes) -> types.ModuleType:
    """Imports a plugin file from this text. Cached bytecode could be older than the text that goes into cache keys."""
    module = types.ModuleType(_PREFIX + stem)
    module.__file__ = file
    sys.modules[module.__name__] = module
    exec(compile(source, file, "exec"), module.__dict__)
    _sources[stem] = file, source
    return module


def pack(value: object) -> bytes:
    """Pickles the value, together with the text of the plugin files that it refers to."""
    import cloudpickle

    content = cloudpickle.dumps(value)
    needed = {stem: source for stem, source in _sources.items() if (_PREFIX + stem).encode() in content}
    return pickle.dumps((needed, content))


def unpack(packed: bytes) -> Any:
    """Imports the plugin files that `pack` added, and returns the value."""
    sources, content = pickle.loads(packed)
    for stem, (file, source) in sources.items():
        run_plugin_file(stem, file, source)
    return pickle.loads(content)
