"""The bundle file: an uncompressed zip of JSON, Markdown and safetensors, with a list of checksums."""

import json
import zipfile
import zlib
from pathlib import Path
from typing import Any

from oodbench.cache.digests import file_digest
from oodbench.errors import InputError, describe, is_full_disk
from oodbench.files.atomic import atomic

FORMAT_VERSION = 1
MANIFEST, CARD, CHECKSUMS = "bundle.json", "README.md", "SHA256SUMS"


def check_target(target: Path) -> None:
    """An earlier bundle may be replaced, and nothing else."""
    if target.is_file() and zipfile.is_zipfile(target):
        with zipfile.ZipFile(target) as archive:
            if MANIFEST in archive.namelist():
                return
    if target.exists():
        raise InputError(f"{target} exists and is not a bundle. Choose another --out; a bundle is a single file.")


def pack(folder: Path, manifest: dict[str, Any], card: str, target: Path) -> None:
    text = json.dumps({"format_version": FORMAT_VERSION, **manifest}, indent=1, ensure_ascii=False)
    (folder / MANIFEST).write_bytes(text.encode())
    (folder / CARD).write_bytes(card.encode())
    (folder / CHECKSUMS).write_bytes("".join(f"{sha}  {name}\n" for name, sha in _digests(folder).items()).encode())
    with atomic(target) as partial, zipfile.ZipFile(partial, "w", strict_timestamps=False) as archive:
        for name in (*_digests(folder), CHECKSUMS):
            archive.write(folder / name, name)


def unpack(source: Path, folder: Path) -> dict[str, Any]:
    """Unpacks into an empty folder. Returns the manifest, once every file has been checked."""
    if not source.is_file():
        raise InputError(
            f"{source} is {'a folder' if source.exists() else 'missing'}; a bundle is the file that `oodbench "
            "export` writes."
        )
    if source.suffix.lower() == ".onnx" and not zipfile.is_zipfile(source):
        raise InputError(
            f"{source} is for ONNX Runtime. This takes a bundle: export again, to a name such as parts.ood."
        )
    try:
        with zipfile.ZipFile(source) as archive:
            if sum(member.file_size for member in archive.infolist()) > 20 * source.stat().st_size:
                raise ValueError("it would unpack to far more than its size")
            archive.extractall(folder)
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{source} has format version {manifest['format_version']}, and this oodbench reads up to "
                f"{FORMAT_VERSION}. Upgrade oodbench."
            )
        listed = {line[66:]: line[:64] for line in (folder / CHECKSUMS).read_text("utf-8").splitlines()}
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, KeyError, TypeError, RuntimeError) as error:
        if is_full_disk(error):
            raise
        cause = f"it has no {Path(error.filename).name}" if isinstance(error, FileNotFoundError) else describe(error)
        raise InputError(
            f"{source} is truncated, damaged or not a bundle ({cause}). Copy or export it again."
        ) from error
    if changed := sorted(set(listed.items()) ^ set(_digests(folder).items())):
        raise InputError(f"{source} was altered after export: {changed[0][0]} does not match its checksum.")
    return manifest


def _digests(folder: Path) -> dict[str, str]:
    files = sorted(file for file in folder.rglob("*") if file.is_file() and file != folder / CHECKSUMS)
    return {file.relative_to(folder).as_posix(): file_digest(file) for file in files}
