"""Writes the package that `oodbench new-plugin` starts a plugin from."""

import re
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from string import Template

from oodbench.errors import InputError
from oodbench.files.atomic import atomic
from oodbench.registry import Registry

_FILES = {
    "pyproject.toml": "pyproject.toml",
    "README.md": "README.md",
    "hooks.py": "src/$module/__init__.py",
    "detector.py": "src/$module/detector.py",
    "protocol.yaml": "src/$module/$name.yaml",
    "test.py": "tests/test_$name.py",
}


def new_plugin(given: str, folder: Path) -> str:
    """Writes the package, and returns its detector's name."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*([-_][A-Za-z0-9]+)*", given):
        raise InputError(
            f"'{given}' cannot name a package: use ASCII letters, digits and single - or _, starting with a letter."
        )
    name = given.lower().replace("-", "_").removeprefix("oodbench_")
    registry = Registry()
    owner = registry.offers["detectors"].get(name) or registry.offers["protocols"].get(name)
    if owner:
        raise InputError(f"The name '{name}' is taken by {owner.provider}. Choose another.")
    if folder.exists():
        raise InputError(f"{folder} exists. Choose another name or --out.")
    module = f"oodbench_{name}_plugin" if find_spec(f"oodbench_{name}") else f"oodbench_{name}"
    title = name.title().replace("_", "") + "Detector"
    words = {"name": name, "module": module, "distribution": module.replace("_", "-"), "title": title}
    with atomic(folder) as partial:
        for source, target in _FILES.items():
            text = (files("oodbench.scaffold") / "template" / f"{source}.txt").read_text("utf-8")
            file = partial / Template(target).substitute(words)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(Template(text).substitute(words), "utf-8")
    return name
