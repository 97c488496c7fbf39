"""Unpacks tar and zip files without letting them write outside their folder."""

import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from oodbench import progress
from oodbench.errors import InputError, describe


def unpack(file: Path, folder: Path) -> None:
    """Extract the archive `file` into `folder`."""
    progress.say(f"Unpacking {file.name}")
    try:
        if file.suffix == ".zip":
            shutil.unpack_archive(file, folder)
            return
        with tarfile.open(file) as archive:
            if hasattr(tarfile, "data_filter"):
                archive.extractall(folder, filter="data")
            else:
                archive.extractall(folder, _plain_members(archive, folder))
    except (tarfile.TarError, zipfile.BadZipFile, shutil.ReadError, zlib.error, EOFError) as error:
        raise InputError(f"{file} cannot be unpacked ({describe(error)}).") from error


def _plain_members(archive: tarfile.TarFile, folder: Path) -> Iterator[tarfile.TarInfo]:
    """Stands in for tarfile's filter before Python 3.11.4. It also refuses the links that the filter would allow."""
    for member in archive:
        if not (member.isfile() or member.isdir()):
            raise tarfile.TarError(f"'{member.name}' is a link or a device")
        if not (folder / member.name).resolve().is_relative_to(folder.resolve()):
            raise tarfile.TarError(f"'{member.name}' lies outside the destination")
        member.mode = 0o755 if member.isdir() else 0o644
        member.uid, member.gid, member.uname, member.gname = -1, -1, "", ""  # the owner stays the user
        yield member
