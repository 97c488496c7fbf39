"""One file from a server that misbehaves, and archives that try to leave their folder."""

import hashlib
import io
import tarfile
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import constants, file_download

import oodbench
from oodbench import progress
from oodbench.cache import entries

pytest_plugins = ["tests.support.loopback"]

CONTENT = np.random.default_rng(0).bytes(200_000)
SHA256 = hashlib.sha256(CONTENT).hexdigest()


def get(host, *faults, **options):
    host.files.setdefault("/file", CONTENT)
    host.faults = list(faults)
    return oodbench.download(f"{host.url}/file", Path("file"), **options).read_bytes()


@pytest.mark.parametrize(
    ("faults", "starts", "pauses"),
    [
        (["break", "break"], [0, 100_000, 150_000], [1, 1]),
        ([503, 429], [0, 0, 0], [1, 7]),
        (["break", 503], [0, 100_000, 100_000], [1, 3]),
        (["break", "no ranges"], [0, 100_000], [1]),
        (["break", 416], [0, 100_000, 0], [1, 3]),
        (["break"] * 5, [0, 100_000, 150_000, 175_000, 187_500, 193_750], [1] * 5),
    ],
)
def test_it_goes_on_from_where_it_broke_off(host, faults, starts, pauses):
    assert get(host, *faults) == CONTENT
    assert [request.start for request in host.requests] == starts
    assert host.pauses == pauses
    assert not entries.entries()


def test_a_stalled_server_is_asked_again(host, monkeypatch):
    monkeypatch.setenv("OODBENCH_TIMEOUT", "0.5")
    assert get(host, "silent", "stall") == CONTENT
    assert host.requests[-1].start == 100_000


@pytest.mark.parametrize(
    ("faults", "options", "message"),
    [
        (["silent"] * 4, {}, "nothing came for 0.1 s, after 4 tries"),
        ([503] * 4, {}, "503 Service Unavailable, after 4 tries"),
        ([429] * 4, {}, "429 Too Many Requests"),
        ([403], {}, "403 Forbidden"),
        (["page"], {}, "a web page"),
        (["no length"], {}, "no length"),
        (["no length"], {"sha256": SHA256}, f"not {SHA256}"),
        (["garble"], {"md5": hashlib.md5(CONTENT).hexdigest()}, "its md5 is"),
    ],
)
def test_a_failure_names_the_address_and_leaves_no_file(host, monkeypatch, faults, options, message):
    if "silent" in faults:
        monkeypatch.setenv("OODBENCH_TIMEOUT", "0.1")
    with pytest.raises(oodbench.InputError, match=f"{host.url}/file: .*{message}"):
        get(host, *faults, **options)
    assert not Path("file").exists()
    assert get(host, **options) == CONTENT


@pytest.mark.parametrize("later", [CONTENT, CONTENT[::-1]], ids=["same", "changed"])
def test_a_later_call_resumes_only_the_same_file(host, later):
    with pytest.raises(oodbench.InputError):
        get(host, "break", "page")
    assert not Path("file").exists()
    host.files["/file"] = later
    assert get(host) == later
    assert [request.start for request in host.requests[2:]] == ([100_000] if later == CONTENT else [100_000, 0])


def test_parts_that_do_not_fit_are_fetched_anew(host):
    assert get(host, "break", "garble", sha256=SHA256.upper()) == CONTENT


def test_mirrors_and_other_kinds_of_address(host, monkeypatch):
    host.files["/datasets/a/b/resolve/main/c/d"] = CONTENT
    assert oodbench.download([f"{host.url}/gone", "hf://datasets/a/b/c/d"], Path("one")).read_bytes() == CONTENT
    assert oodbench.download(Path("one").resolve().as_uri(), Path("two")).read_bytes() == CONTENT
    with pytest.raises(oodbench.InputError, match="nonsense: unknown url type"):
        oodbench.download("nonsense", Path("three"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with pytest.raises(oodbench.InputError, match="HF_HUB_OFFLINE is set"):
        oodbench.download("hf://datasets/a/b/c/d", Path("three"))
    monkeypatch.setenv("OODBENCH_TIMEOUT", "soon")
    with pytest.raises(oodbench.InputError, match="OODBENCH_TIMEOUT should be a number"):
        get(host)


def test_progress_reaches_a_log(host, monkeypatch, capsys):
    monkeypatch.setattr(progress, "LOG_EVERY_SECONDS", -1)
    with progress.shown():
        get(host, "break")
    log = capsys.readouterr().err
    assert "downloading file, kB: 100 of 200" in log
    assert "broke off at 100,000 of 200,000 bytes" in log


def test_pretrained_hub_files(host, monkeypatch, tmp_path):
    monkeypatch.setattr(constants, "ENDPOINT", host.url)
    template = host.url + "/{repo_id}/resolve/{revision}/{filename}"
    for module in (constants, file_download):  # which of them is read depends on the hub's version
        monkeypatch.setattr(module, "HUGGINGFACE_CO_URL_TEMPLATE", template, raising=False)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DOWNLOAD_TIMEOUT", 0.5)
    file = oodbench.HubFile("a/b", "weights")
    with pytest.raises(oodbench.InputError, match=f"{host.url}/a/b/resolve/main/weights"):
        file.fetch()
    host.files["/a/b/resolve/main/weights"], host.faults = CONTENT, ["stall"]
    assert file.fetch().read_bytes() == CONTENT


def tar(*members):
    with tarfile.open("a.tar.gz", "w:gz") as archive:
        for name, kind in members:
            member = tarfile.TarInfo(name)
            member.type, member.mode, member.linkname = kind, 0o4755, "../.."
            member.size = 2 if kind == tarfile.REGTYPE else 0
            archive.addfile(member, io.BytesIO(b"ok"))
    return Path("a.tar.gz")


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("has_filter", [True, False])
def test_an_archive_stays_in_its_folder(monkeypatch, has_filter):
    if not has_filter:
        monkeypatch.delattr(tarfile, "data_filter", raising=False)
        monkeypatch.setattr(tarfile.TarFile, "extraction_filter", staticmethod(lambda member, _: member), raising=False)
    oodbench.unpack(tar(("a", tarfile.DIRTYPE), ("a/b", tarfile.REGTYPE)), Path("out"))
    assert Path("out/a/b").read_bytes() == b"ok"
    assert not Path("out/a/b").stat().st_mode & 0o4000
    for member in (("../escaped", tarfile.REGTYPE), ("link", tarfile.SYMTYPE), ("pipe", tarfile.FIFOTYPE)):
        with pytest.raises(oodbench.InputError, match="a.tar.gz cannot be unpacked"):
            oodbench.unpack(tar(member), Path("out"))
    assert not Path("escaped").exists()
    assert [file.name for file in Path("out").iterdir()] == ["a"]
