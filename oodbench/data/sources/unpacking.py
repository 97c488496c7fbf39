"""Unpacks tar and zip files without letting them write outside their folder."""

import shutil
import tarfile
import zipfile
import zlib
from pathlib import Path

from oodbench import progress
from oodbench.errors import InputError, describe


def unpack(file: str | Path, folder: str | Path) -> None:
    """Extracts an archive. Nothing is written outside the folder.

    Args:
        file: A `.zip` file, or a tar file, which may be compressed.
        folder: Where to put its content. Missing folders are made.

    Raises:
        InputError: The archive is damaged, or is a tar file with a member that leads outside the folder.

    Example:
        >>> import os, zipfile
        >>> with zipfile.ZipFile("parts.zip", "w") as archive:
        ...     archive.writestr("labels.csv", "file,label")
        >>> oodbench.unpack("parts.zip", "parts")
        >>> os.listdir("parts")
        ['labels.csv']
    """
    file = Path(file)
    progress.say(f"Unpacking {file.name}")
    try:
        if file.suffix == ".zip":
            shutil.unpack_archive(file, folder)
        else:
            with tarfile.open(file) as archive:
                archive.extractall(folder, filter="data")
    except (tarfile.TarError, zipfile.BadZipFile, shutil.ReadError, zlib.error, EOFError) as error:
        raise InputError(f"{file} cannot be unpacked ({describe(error)}).") from error
