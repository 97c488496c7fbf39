"""Finds the annotation files of some images, and the image that each annotation belongs to."""

import filecmp
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath

from oodbench.data.images.formats import IMAGE_SUFFIXES
from oodbench.data.labels.annotations.formats import FORMATS, Format, format_of
from oodbench.data.labels.annotations.shapes import Annotation
from oodbench.data.sources.listing import find_images, is_litter, refuse_dangling_links
from oodbench.errors import InputError

_ANNOTATION_FOLDER = re.compile(r"(labels?|annotations?|annots?|anns?|jsons?|xmls?|txts?|labelme)", re.IGNORECASE)
_IMAGE_FOLDER = re.compile(r"(images?|imgs?|jpegimages|data|photos|pictures)", re.IGNORECASE)
_SPLIT_FOLDER = re.compile(r"(train|val|valid|validation|test)\d*", re.IGNORECASE)
_COCO_FILE = re.compile(r".*(annotation|coco|instances|labels|result|train|val|test).*\.json", re.IGNORECASE)
_LEVELS = 2  # of folders above an image, beside which annotations are looked for: images/train/ has labels/train/


@dataclass(frozen=True)
class Found:
    """The annotations in one format."""

    format: Format
    of_image: dict[Path, list[Annotation]] = field(default_factory=dict)  # only images that have one
    without_image: list[Annotation] = field(default_factory=list)  # within the folder that was searched

    def classes(self, image: Path) -> list[str]:
        """Returns the classes that are marked in an image, sorted."""
        labels: set[str] = set()
        for annotation in self.of_image.get(image, ()):
            labels.update(shape.label for shape in annotation.shapes)
        return sorted(labels)

    def files(self) -> list[Path]:
        """Returns the files that annotate some image, each once."""
        files: set[Path] = set()
        for annotations in self.of_image.values():
            files.update(annotation.file for annotation in annotations)
        return sorted(files)


def find_annotations(
    images: Sequence[Path], folder: Path | None = None, encoding: str | None = None, only: str | None = None
) -> dict[str, Found]:
    """Returns the annotations by the key of their format, for each format that has any.

    Args:
        images: Annotations are looked for beside them, and in folders such as `labels` beside theirs.
        folder: A folder that holds the images, all of which is searched too.
        encoding: That of the files, if it is not UTF-8.
        only: The one format to read.
    """
    files_of_format = defaultdict(list)
    for file in _candidates(images, folder):
        files_of_format[format_of(file)].append(file)
    index = _ImageIndex(images, folder)
    found = {}
    for name, known in FORMATS.items():
        files = files_of_format[name]
        if only == name or (files and not only):
            files = files + _unrecognised(files_of_format[None], files, known, index)
            annotations = _read(known, files, index, encoding)
            if annotations.of_image or annotations.without_image:
                found[name] = annotations
    return found


def _candidates(images: Sequence[Path], folder: Path | None) -> list[Path]:
    """Returns the files that might annotate these images."""
    places = {_absolute(image.parent) for image in images}
    files = _files_in(_absolute(folder)) if folder else set()
    for place in places:
        files |= _files_in(place, deep=False)
    sets = _sets_above(places)
    for place in sets:
        files |= {file for file in _files_in(place, deep=False) if _COCO_FILE.fullmatch(file.name)}
    for place in places | sets:
        for subfolder in place.glob("*/"):
            if _ANNOTATION_FOLDER.fullmatch(subfolder.name):
                files |= _files_in(subfolder)
    refuse_dangling_links(files)
    return sorted(files)


def _sets_above(places: Iterable[Path]) -> set[Path]:
    """Returns the folders that hold these under a name such as `images` or `train`, and so may hold annotations."""
    sets = set()
    for place in places:
        for folder in [place, *place.parents][:_LEVELS]:
            if _IMAGE_FOLDER.fullmatch(folder.name) or _SPLIT_FOLDER.fullmatch(folder.name):
                sets.add(folder.parent)
    return sets


def _files_in(folder: Path, deep: bool = True) -> set[Path]:
    suffixes = {known.suffix for known in FORMATS.values()}
    _, others = find_images(folder, deep)
    return {file for file in others if file.suffix.lower() in suffixes and not is_litter(file.relative_to(folder))}


def _unrecognised(files: Sequence[Path], recognised: Sequence[Path], known: Format, index: "_ImageIndex") -> list[Path]:
    """Returns the empty or damaged files of a format: those among its others that are named after an image."""
    folders = {file.parent for file in recognised}
    found = []
    for file in files:
        is_among_them = file.parent in folders or any(map(_ANNOTATION_FOLDER.fullmatch, file.parent.parts[-_LEVELS:]))
        if known.file_for_each and file.suffix.lower() == known.suffix and is_among_them and index.named(file.stem):
            found.append(file)
    return found


def _read(known: Format, files: Sequence[Path], index: "_ImageIndex", encoding: str | None) -> Found:
    by_folder = defaultdict(list)
    for file in files:
        by_folder[file.parent].append(file)
    found = Found(known)
    for together in by_folder.values():
        for annotation in known.read(together, encoding):
            images = index.images_of(annotation, known)
            for image in images:
                found.of_image.setdefault(image, []).append(annotation)
            if not images and annotation.shapes and index.is_inside(annotation.file):
                found.without_image.append(annotation)
    return found


class _ImageIndex:
    """Images by their names. A path in an annotation is seldom more than a hint: it is from another machine."""

    def __init__(self, images: Sequence[Path], folder: Path | None) -> None:
        self._folder = _absolute(folder) if folder else None
        self._paths = {image: _absolute(image) for image in images}
        self._places = {image: _telling_names(path.parent) for image, path in self._paths.items()}
        self._folder_names = set().union(*self._places.values())
        self._by_stem = defaultdict(list)
        for image in self._paths:
            self._by_stem[_comparable(image.stem)].append(image)

    def is_inside(self, file: Path) -> bool:
        """Returns whether a file lies in the folder that was searched."""
        return self._folder is not None and file.is_relative_to(self._folder)

    def named(self, name: str) -> list[Path]:
        """Returns the images of a name, whatever their suffix and its own."""
        if name.lower().endswith(IMAGE_SUFFIXES):
            name = name.rpartition(".")[0]
        return self._by_stem.get(_comparable(name), [])

    def images_of(self, annotation: Annotation, known: Format) -> list[Path]:
        """Returns an annotation's image, and any copies of it that have its name."""
        place = _telling_names(annotation.file.parent)
        if self.is_inside(annotation.file):
            place &= self._folder_names  # the other names are those of the annotations' own folders
        stated = PureWindowsPath(annotation.image)
        names = [annotation.file.stem, stated.name] if known.file_for_each else [stated.name]
        for name in names:
            namesakes = [image for image in self.named(name) if place <= self._places[image]]
            if namesakes:
                return self._likeliest(namesakes, annotation, place)
        stated_path = _absolute(annotation.file.parent / stated.as_posix())
        return [image for image in self.named(stated.name) if self._paths[image] == stated_path]

    def _likeliest(self, namesakes: list[Path], annotation: Annotation, place: set[str]) -> list[Path]:
        if len(namesakes) == 1:
            return namesakes
        stated = PureWindowsPath(annotation.image)
        hints = {_comparable(name) for name in [*stated.parent.parts, *re.split(r"[\W_]+", annotation.file.stem)]}

        def likelihood(image: Path) -> tuple[int, ...]:
            path = self._paths[image]
            return (
                path == _absolute(annotation.file.parent / stated.as_posix()),
                path.parent == annotation.file.parent,
                len(hints & self._places[image]),
                self._places[image] == place,
                image.name == stated.name,
            )

        best = max(namesakes, key=likelihood)
        copies = [image for image in namesakes if image == best or _are_identical(image, best)]
        for image in namesakes:
            if image not in copies and likelihood(image) == likelihood(best):
                raise InputError(f"{annotation.file} may be about {best} or {image}. Give them different names.")
        return copies


def _are_identical(one: Path, other: Path) -> bool:
    return one.is_file() and other.is_file() and filecmp.cmp(one, other, shallow=False)


def _telling_names(folder: Path) -> set[str]:
    """Returns the names in a path, but for those such as `images` and `labels`, which say nothing of whose they are."""
    names = [name for name in folder.parts if not (_IMAGE_FOLDER.fullmatch(name) or _ANNOTATION_FOLDER.fullmatch(name))]
    return {_comparable(name) for name in names}


def _comparable(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _absolute(path: Path) -> Path:
    """Does not follow links, since annotations lie beside a link to an image, and not beside its target."""
    return Path(os.path.normpath(path.absolute()))
