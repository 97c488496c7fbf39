"""Digests of values, files and code: the material of cache keys."""

import ast
import functools
import hashlib
import json
import sys
from collections.abc import Iterable, Mapping
from importlib import metadata
from pathlib import Path


def digest(*parts: object) -> str:
    """Returns 32 hex digits that stand for these JSON values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def file_digest(path: Path) -> str:
    """Returns the SHA-256 of a file; for a folder, a digest of the files in it."""
    if path.is_dir():
        files = sorted(file for file in path.rglob("*") if file.is_file())
        return digest([(file.relative_to(path).as_posix(), file_digest(file)) for file in files])
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def code_digest(cls: type) -> str:
    """Returns a digest of the source files of a plugin's class. Comments, docstrings and layout do not count."""
    return digest(cls.__qualname__, _digests_of_source(_source_files(cls)))


@functools.cache
def folder_code_digest(folder: Path) -> str:
    """Returns a digest of all the Python source in a folder. Comments, docstrings and layout do not count."""
    return digest(_digests_of_source(folder.rglob("*.py")))


def _digests_of_source(files: Iterable[Path]) -> list[str]:
    return sorted(_parsed(file.read_bytes())[0] for file in files)


def library_versions(cls: type) -> dict[str, str]:
    """Returns the version of each installed library that the class's files import, and of torch and NumPy."""
    names = {"numpy", "torch"}
    for file in _source_files(cls):
        names |= {name.partition(".")[0] for level, name in _parsed(file.read_bytes())[1] if level == 0}
    versions = {}
    for name in sorted(names - {"oodbench", cls.__module__.partition(".")[0]} - sys.stdlib_module_names):
        for distribution in _distributions(name, tuple(sys.path)):
            versions[distribution] = metadata.version(distribution)
    return versions


@functools.cache
def _distributions(module: str, _search_path: tuple[str, ...]) -> list[str]:
    """Most libraries are installed under the name of their module, and finding the others is slow."""
    if any(metadata.distributions(name=module)):
        return [module]
    return _all_distributions(_search_path).get(module, [])


@functools.cache
def _all_distributions(_search_path: tuple[str, ...]) -> Mapping[str, list[str]]:
    return metadata.packages_distributions()


def _source_files(cls: type) -> set[Path]:
    """Returns the files of the class and its bases, and all that those import from their own package."""
    files: set[Path] = set()
    for base in cls.__mro__:
        if base.__module__.partition(".")[0] in ("oodbench", "torch", "builtins"):
            continue
        file = getattr(sys.modules.get(base.__module__), "__file__", None)
        if file and file.endswith(".py") and Path(file).is_file():
            _follow(Path(file), files)
    return files


def _follow(file: Path, seen: set[Path]) -> None:
    """Adds the file to `seen`, and all that it imports from its own package."""
    seen.add(file)
    top = file
    while (top.parent / "__init__.py").is_file():
        top = top.parent
    for level, name in _parsed(file.read_bytes())[1]:
        if not level and top != file and name.partition(".")[0] != top.name:
            continue
        path = (file.parents[level - 1] if level else top.parent).joinpath(*name.split("."))
        candidates = [path.with_suffix(".py")]
        if top != file:
            candidates.append(path / "__init__.py")
        for candidate in candidates:
            if candidate not in seen and candidate.is_file():
                _follow(candidate, seen)


@functools.cache
def _parsed(source: bytes) -> tuple[str, list[tuple[int, str]]]:
    """Returns a digest of the source without its docstrings, and each import with its relative level."""
    tree = ast.parse(source)
    imports: list[tuple[int, str]] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node):
            node.body = node.body[1:] or [ast.Pass()]
        elif isinstance(node, ast.Import):
            imports += [(0, alias.name) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = node.module or ""
            imports += [(node.level, module)] + [(node.level, f"{module}.{alias.name}") for alias in node.names]
    return digest(ast.unparse(tree)), imports
