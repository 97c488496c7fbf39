"""Archives that are damaged, or that try to leave their folder."""

import io
import tarfile
from pathlib import Path

import pytest

import oodbench


def tar(*members):
    with tarfile.open("a.tar.gz", "w:gz") as archive:
        for name, kind in members:
            member = tarfile.TarInfo(name)
            member.type, member.mode, member.linkname = kind, 0o4755, "../.."
            member.size = 2 if kind == tarfile.REGTYPE else 0
            archive.addfile(member, io.BytesIO(b"ok"))
    return Path("a.tar.gz")


def test_an_archive_stays_in_its_folder():
    oodbench.unpack(tar(("a", tarfile.DIRTYPE), ("a/b", tarfile.REGTYPE)), Path("out"))
    assert Path("out/a/b").read_bytes() == b"ok"
    assert not Path("out/a/b").stat().st_mode & 0o4000
    for member in (("../escaped", tarfile.REGTYPE), ("link", tarfile.SYMTYPE), ("pipe", tarfile.FIFOTYPE)):
        with pytest.raises(oodbench.InputError, match="a.tar.gz cannot be unpacked"):
            oodbench.unpack(tar(member), Path("out"))
    assert not Path("escaped").exists()
    assert [file.name for file in Path("out").iterdir()] == ["a"]


@pytest.mark.parametrize("name", ["a.zip", "a.tar.gz"])
def test_a_damaged_archive_is_named(name):
    Path(name).write_bytes(b"no archive")
    with pytest.raises(oodbench.InputError, match=f"{name} cannot be unpacked"):
        oodbench.unpack(name, "out")
