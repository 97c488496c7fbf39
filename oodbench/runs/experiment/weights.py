"""Finds, downloads and verifies the files that a backbone's `weights` name."""

import dataclasses
import glob
from pathlib import Path

from oodbench import progress
from oodbench.cache.digests import digest, file_digest
from oodbench.contract.backbone import SEED, Backbone
from oodbench.data.sources.downloading import address, download
from oodbench.errors import InputError, describe
from oodbench.files.atomic import cache_dir


def has_a_file_per_seed(backbone: Backbone) -> bool:
    """Returns whether `weights` is a pattern into which each seed is put."""
    return backbone.weights is not None and SEED in str(backbone.weights) and not backbone.weights.exists()


def for_seed(backbone: Backbone, seed: int) -> Backbone:
    """Returns the backbone with this seed's weights, if it has a file per seed."""
    if not has_a_file_per_seed(backbone):
        return backbone
    weights = Path(str(backbone.weights).replace(SEED, str(seed)))
    if not weights.is_file():
        raise InputError(f"there is no weights file {weights} for seed {seed}.")
    return dataclasses.replace(backbone, weights=weights)


def for_every_seed(backbone: Backbone) -> list[Backbone]:
    """Returns a backbone for each file on disk that the pattern in `weights` matches."""
    weights = Path(str(backbone.weights)).absolute()
    pattern = glob.escape(str(weights.relative_to(weights.anchor))).replace(SEED, "[0-9]*")
    files = sorted(Path(weights.anchor).glob(pattern))
    return [dataclasses.replace(backbone, weights=file) for file in files]


def url_to_download(backbone: Backbone) -> str | None:
    """Returns the URL of the weights, if they are neither at their path nor in the cache."""
    if backbone.weights is None or not backbone.url:
        return None
    return None if _file_of(backbone).exists() else backbone.url


def with_weights_on_disk(backbone: Backbone, offline: bool) -> Backbone:
    """Returns the backbone with the path of a file that is there and has the protocol's checksum."""
    if backbone.weights is None or has_a_file_per_seed(backbone):
        return backbone
    url = url_to_download(backbone)
    if url:
        _download(backbone, url, offline)
    file = _file_of(backbone)
    if not file.is_file():
        raise InputError(f"there is no weights file {file}.")
    if backbone.sha256 and not file_digest(file).startswith(backbone.sha256.lower()):
        raise InputError(f"{file} does not have the protocol's sha256. To use it anyway, set sha256 and url to null.")
    return dataclasses.replace(backbone, weights=file, url=None, sha256=None)


def _file_of(backbone: Backbone) -> Path:
    """Returns the protocol's path, or the place of the download if nothing is at that path."""
    assert backbone.weights is not None
    if backbone.weights.exists() or not backbone.url:
        return backbone.weights
    return cache_dir() / "downloads" / "weights" / f"{digest(backbone.sha256)}{backbone.weights.suffix}"


def _download(backbone: Backbone, url: str, offline: bool) -> None:
    by_hand = f"Save {address(url)} as {backbone.weights}."
    if offline:
        raise InputError(f"the weights are missing and downloads are off (--offline). {by_hand}")
    progress.say(f"Downloading {address(url)}")
    try:
        download(url, _file_of(backbone), sha256=backbone.sha256)
    except (OSError, InputError) as error:
        raise InputError(f"the download of the weights failed ({describe(error)}). {by_hand}") from error
