"""Finds the marks in file names that tell the views or copies of one part apart, such as `_cam2` or `_flipped`.

A mark is a regular expression. A file's path without its suffix and its marks is the name of its part.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import PurePath

from oodbench.data.labels.words import BAD, GOOD
from oodbench.data.parts.spelling import one_spelling

MOST_VIEWS = 12  # of a part, where only the shape of the names suggests that there are views
LEAST_PARTS = 5  # that must show a doubtful sign of views before it is believed

# Marks that say what they are. Each is a regular expression for a path without its suffix.
_WORD = r"[ ._-]?(?<![a-z])(?:{})(?![a-z\d])"
_ENDING = r"(?:[ ._-]+(?:{}))+$"
_ROBOFLOW = r"(?:_(?:jpe?g|png|bmp|tiff?|webp))?\.rf\.[a-z\d]+$"
_SURE_MARKS = (
    _ROBOFLOW,
    _WORD.format(r"(?:aug|augmented|rot|rotated?|angle)[ _-]?\d{1,3}|aug|augmented|[hv]?flip(?:ped)?"),
    _ENDING.format(r"(?:orig|original|mirror|mirrored|rotated|blur|noise|noisy|bright|dark|copy|h|v|lr|ud)\d*"),
    _ENDING.format(r"regular|overexposed|underexposed|shift_\d"),
    _WORD.format(r"(?:view|cam|camera|side|pose|light|exposure|exp)[ _-]?(?:\d{1,2}|[a-h])"),
    _WORD.format(r"(?<!\d)\d{1,5}[ _-]?(?:deg|ms|us)"),
    _WORD.format(r"(?:top|bottom|side|front|back|rear|left|right)(?:[ _-]?view)?"),
)
# Marks that may as well be running numbers or batches: a short number, a word, and a file's name in a part's folder.
_NUMBER_MARK = r"[ ._-]\(?\d{1,2}\)?$"
_FILE_MARKS = (r"(?<=\d)/[^/]+$", r"/[^/]+$")
_DOUBTFUL_MARKS = (_NUMBER_MARK, r"[ ._-][a-z]+[ _-]?\d{0,2}$", r"(?<=\d)[a-h]$", *_FILE_MARKS)
# What cameras add to every file's name: the time, and a running number. They hide which files belong together.
_TIME_STAMP = r"[ ._-]?(?<!\d)20\d\d[._-]?[01]\d[._-]?[0-3]\d(?:[ t_-]?\d\d(?:[._-]?\d\d){1,2}(?:[._-]?\d{3})?)?(?!\d)"
_RUNNING_NUMBER = r"[ ._-](?:(?:img|image|dsc|frame)[ _-]?\d+|\d{3,})$"
_FOLDERS = "^.*/"
_SPLIT_FOLDERS = r"(?<![^/])(?:train|val|valid|validation|test)/"

_NAMES_A_PART = re.compile(r"(?<![a-z])(?:part|piece|unit|serial|sn)[ _-]?\d+$")
_NAMES_A_BATCH = re.compile(
    r"(?:(?<![a-z])(?:batch|lot|day|week|shift|tray|line|run|session|set|class|type)[ _-]?\d+"
    r"|(?<!\d)20\d\d[._-]?[01]\d[._-]?[0-3]\d(?:[ t_-]\d\d(?:[._-]?\d\d)?)?)$"
)


def without_marks(files: Sequence[str | PurePath], marks: Sequence[str]) -> list[str]:
    """Returns each path without its suffix and without the marks, in that order. With no marks, each file is a part."""
    if not marks:
        return [PurePath(file).as_posix() for file in files]
    names = _stems(files)
    for mark in marks:
        names = _without(names, mark)
    return one_spelling(names)


def find_view_marks(files: Sequence[str | PurePath], folders_may_be_parts: bool = True) -> list[str]:
    """Returns the marks that these files have; none unless they make some files views of one part."""
    stems = _stems(list(dict.fromkeys(files)))
    marks, names = _sure_marks(stems)
    if marks in ([], [_ROBOFLOW]):  # Roboflow marks its copies, and the originals may still be views
        doubtful = _doubtful_mark(names, folders_may_be_parts)
        if doubtful:
            marks.append(doubtful)
            names = _without(names, doubtful)
    if not marks:
        return []
    if _ROBOFLOW in marks:
        marks.append(_SPLIT_FOLDERS)
    elif _numbered_across_folders(stems, names):
        marks.append(_FOLDERS)
    joins_some = len(set(without_marks(files, marks))) < len(set(stems))
    return marks if joins_some else []


def _sure_marks(names: list[str]) -> tuple[list[str], list[str]]:
    """Returns the sure marks and the cameras' stamps that these names have, and the names without them."""
    marks = []
    for mark in _SURE_MARKS:
        shorter = _without(names, mark)
        if shorter != names and _still_name_parts(shorter):
            marks.append(mark)
            names = shorter
    for stamp in (_TIME_STAMP, _RUNNING_NUMBER):
        shorter = _without(names, stamp)
        if shorter != names and _reveals_parts(shorter, has_views=bool(marks) and stamp == _TIME_STAMP):
            marks.append(stamp)
            names = shorter
    return marks, names


def _doubtful_mark(names: Sequence[str], folders_may_be_parts: bool) -> str | None:
    """Returns the first doubtful mark that tells views apart in these names."""
    distinct = list(dict.fromkeys(names))
    for mark in _DOUBTFUL_MARKS:
        if (folders_may_be_parts or mark not in _FILE_MARKS) and _marks_views(distinct, mark):
            return mark
    return None


def _stems(files: Sequence[str | PurePath]) -> list[str]:
    return [PurePath(file).with_suffix("").as_posix().casefold() for file in files]


def _without(names: Sequence[str], mark: str) -> list[str]:
    pattern = re.compile(mark, re.IGNORECASE)
    return [pattern.sub("", name) for name in names]


def _last_word(name: str) -> str:
    """Returns a file's name without its folders, or the innermost folder's if nothing is left of the file's."""
    return name.rstrip("/").rpartition("/")[2]


def _is_numbered(name: str) -> bool:
    return bool(re.search(r"\d", _last_word(name)))


def _still_name_parts(names: Sequence[str]) -> bool:
    """Whether these can be the names of parts. What is left of cam_01 to cam_60, which are running numbers, cannot."""
    parts = {_last_word(name) for name in names} - GOOD - BAD
    numbered = [part for part in parts if _is_numbered(part)]
    return len(parts) > 2 or len(numbered) > 1


def _reveals_parts(names: Sequence[str], has_views: bool) -> bool:
    """Whether these names, from which a stamp has been taken, are those of many parts with a few images each.

    They must say so, as SN0007 does. Any numbered name will do if the files also name their views.
    """
    counts = Counter(names)
    if not LEAST_PARTS <= len(counts) < len(names) or max(counts.values()) > MOST_VIEWS:
        return False
    if has_views:
        return all(map(_is_numbered, counts))
    return all(_NAMES_A_PART.search(name) for name in counts)


def _marks_views(names: Sequence[str], mark: str) -> bool:
    """Whether taking out a doubtful mark leaves many numbered parts, most of which have the same few views."""
    views = _several_views(names, mark)
    all_views = set().union(*views.values())
    if not views or all_views & (GOOD | BAD):
        return False
    if all(_NAMES_A_PART.search(part) for part in views):
        return True
    numbered = [part for part in views if _is_numbered(part) and not _NAMES_A_BATCH.search(part)]
    files_of_numbered = sum(len(views[part]) for part in numbered)
    if len(numbered) < LEAST_PARTS or files_of_numbered < len(names) / 2:
        return False
    return _view_count(views, mark) <= MOST_VIEWS


def _view_count(views: dict[str, set[str]], mark: str) -> int:
    """Returns how many views a part would have, if this mark did tell views apart."""
    if mark in _FILE_MARKS:  # each part's folder may name its files in its own way
        return max(map(len, views.values()))
    all_views = set().union(*views.values())
    return max(map(int, all_views)) if mark == _NUMBER_MARK else len(all_views)


def _several_views(names: Sequence[str], mark: str) -> dict[str, set[str]]:
    """Returns the texts that the mark matches after each part's name, for the parts that have more than one."""
    views: dict[str, set[str]] = defaultdict(set)
    for name in names:
        found = re.search(mark, name)
        if found:
            views[name[: found.start()]].add(found[0].strip(" ._-()/"))
    return {part: own for part, own in views.items() if len(own) > 1}


def _numbered_across_folders(stems: Sequence[str], names: Sequence[str]) -> bool:
    """Whether a part's name means one part in every folder. Where files' names repeat, each folder counts anew."""
    file_names = _without(list(set(stems)), _FOLDERS)
    names_in_files = all(_without(names, _FOLDERS))
    return any("/" in name for name in names) and names_in_files and len(set(file_names)) == len(file_names)
