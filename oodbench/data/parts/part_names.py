"""Which part an image shows, from a typed name or from its file's name. All the images of a part stay in one fold."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from oodbench.data.labels.words import BAD, GOOD

PART_COLUMNS = ["group", "part", "part_id", "part_no", "part_number", "serial", "serial_number"]
MOST_VIEWS = 12  # of a part, where only the shape of the names suggests that there are views
LEAST_PARTS = 5  # likewise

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
_STAMPS = (
    r"[ ._-]?(?<!\d)20\d\d[._-]?[01]\d[._-]?[0-3]\d(?:[ t_-]?\d\d(?:[._-]?\d\d){1,2}(?:[._-]?\d{3})?)?(?!\d)",
    r"[ ._-](?:(?:img|image|dsc|frame)[ _-]?\d+|\d{3,})$",
)
_FOLDERS = "^.*/"
_SPLIT_FOLDERS = r"(?<![^/])(?:train|val|valid|validation|test)/"

_NAMES_A_PART = re.compile(r"(?<![a-z])(?:part|piece|unit|serial|sn)[ _-]?\d+$")
_NAMES_A_BATCH = re.compile(
    r"(?:(?<![a-z])(?:batch|lot|day|week|shift|tray|line|run|session|set|class|type)[ _-]?\d+"
    r"|(?<!\d)20\d\d[._-]?[01]\d[._-]?[0-3]\d(?:[ t_-]\d\d(?:[._-]?\d\d)?)?)$"
)
_PLACEHOLDERS = {"", "?", "none", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "nil", "unknown"}
_DASHES = r"[\s_\-\u2010-\u2015\u2212]+"


def parts_of_files(files: Sequence[str | PurePath]) -> list[str]:
    """Returns the name of the part that each file shows, as far as the files' paths tell.

    >>> parts_of_files(["p1_view1.png", "p1_view2.png", "p2_view1.png"])
    ['p1', 'p1', 'p2']
    """
    return without_marks(files, find_view_marks(files))


def by_pattern(file: str | PurePath, pattern: str) -> str | None:
    """Returns the last group of the regular expression in the file's name, or else the match; None without one."""
    found = re.search(pattern, PurePath(file).stem)
    return found[found.lastindex or 0] if found else None


def without_marks(files: Sequence[str | PurePath], marks: Sequence[str]) -> list[str]:
    """Returns each path without its suffix and without whatever the regular expressions match, in that order."""
    if not marks:
        return [PurePath(file).as_posix() for file in files]
    names = _stems(files)
    for mark in marks:
        names = _without(names, mark)
    return one_spelling(names)


def find_view_marks(files: Sequence[str | PurePath], folders_may_be_parts: bool = True) -> list[str]:
    """Returns the regular expressions for what tells views or copies of one part apart; none if there are no views."""
    stems = _stems(list(dict.fromkeys(files)))
    names = stems
    marks = []
    for mark in _SURE_MARKS:
        shorter = _without(names, mark)
        if shorter != names and _still_name_parts(shorter):
            marks.append(mark)
            names = shorter
    for stamp in _STAMPS:
        shorter = _without(names, stamp)
        if shorter != names and _reveals_parts(shorter, has_views=bool(marks) and stamp == _STAMPS[0]):
            marks.append(stamp)
            names = shorter
    if marks in ([], [_ROBOFLOW]):
        distinct = list(dict.fromkeys(names))
        candidates = [mark for mark in _DOUBTFUL_MARKS if folders_may_be_parts or mark not in _FILE_MARKS]
        if doubtful := next((mark for mark in candidates if _marks_views(distinct, mark)), None):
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


def _stems(files: Sequence[str | PurePath]) -> list[str]:
    return [PurePath(file).with_suffix("").as_posix().casefold() for file in files]


def _without(names: Sequence[str], mark: str) -> list[str]:
    pattern = re.compile(mark, re.IGNORECASE)
    return [pattern.sub("", name) for name in names]


def _last_word(name: str) -> str:
    """Returns a file's name without its folders, or the innermost folder's if nothing is left of the file's."""
    return name.rstrip("/").rpartition("/")[2]


def _still_name_parts(names: Sequence[str]) -> bool:
    """Whether these can be the names of parts. What is left of cam_01 to cam_60, which are running numbers, cannot."""
    parts = {_last_word(name) for name in names} - GOOD - BAD
    numbered = [part for part in parts if re.search(r"\d", part)]
    return len(parts) > 2 or len(numbered) > 1


def _reveals_parts(names: Sequence[str], has_views: bool) -> bool:
    """Whether these names, from which a stamp has been taken, are those of many parts with a few images each.

    They must say so, as SN0007 does. Any numbered name will do if the files also name their views.
    """
    counts = Counter(names)
    if not LEAST_PARTS <= len(counts) < len(names) or max(counts.values()) > MOST_VIEWS:
        return False
    if has_views:
        return all(re.search(r"\d", _last_word(name)) for name in counts)
    return all(_NAMES_A_PART.search(name) for name in counts)


def _marks_views(names: Sequence[str], mark: str) -> bool:
    """Whether taking out a doubtful mark leaves many numbered parts, most of which have the same few views."""
    views: dict[str, set[str]] = defaultdict(set)
    for name in names:
        if found := re.search(mark, name):
            views[name[: found.start()]].add(found[0].strip(" ._-()/"))
    several = {part: own for part, own in views.items() if len(own) > 1}
    kinds = set().union(*several.values())
    if not several or kinds & (GOOD | BAD):
        return False
    if all(_NAMES_A_PART.search(part) for part in several):
        return True
    numbered = [part for part in several if re.search(r"\d", _last_word(part)) and not _NAMES_A_BATCH.search(part)]
    if len(numbered) < LEAST_PARTS or 2 * sum(len(several[part]) for part in numbered) < len(names):
        return False
    if mark in _FILE_MARKS:
        return max(map(len, several.values())) <= MOST_VIEWS
    if mark == _NUMBER_MARK:
        return max(map(int, kinds)) <= MOST_VIEWS
    return len(kinds) <= MOST_VIEWS


def _numbered_across_folders(stems: Sequence[str], names: Sequence[str]) -> bool:
    """Whether a part's name means one part in every folder. Where files' names repeat, each folder counts anew."""
    file_names = _without(list(set(stems)), _FOLDERS)
    names_in_files = all(_without(names, _FOLDERS))
    return any("/" in name for name in names) and names_in_files and len(set(file_names)) == len(file_names)


def one_spelling(names: Sequence[str]) -> list[str]:
    """Gives one spelling to names that differ only in case, spaces, dashes or leading zeros, such as G-001 and g1.

    Numbers that are divided in different places, such as 1-23 and 12-3, stay apart.
    """
    plain = {name: unicodedata.normalize("NFKC", name).casefold() for name in names}
    bare = {name: re.sub(r"(?<!\d)0+(?=\d)", "", re.sub(_DASHES, "", text)) for name, text in plain.items()}
    numbers = {name: tuple(digits.lstrip("0") for digits in re.findall(r"\d+", text)) for name, text in plain.items()}
    most_numbers: dict[str, int] = defaultdict(int)
    for name in plain:
        most_numbers[bare[name]] = max(most_numbers[bare[name]], len(numbers[name]))
    divisions = Counter(text for text, own in {(bare[n], numbers[n]) for n in plain} if len(own) == most_numbers[text])
    spellings: dict[tuple[str, tuple[str, ...]], str] = {}
    chosen = {}
    for name in sorted(plain):
        key = (bare[name], numbers[name] if divisions[bare[name]] > 1 else ())
        chosen[name] = spellings.setdefault(key, name.casefold())
    return [chosen[name] for name in names]


def placeholder_notes(names: Sequence[str]) -> Iterator[str]:
    """Yields a note for each name that stands for no part at all."""
    for name, count in Counter(names).items():
        if re.sub(_DASHES, "", name.casefold()) in _PLACEHOLDERS:
            yield f"'{name}' looks like a missing part name. Its {count:,} rows stay together, like one part."
