"""The one place that knows what the words in labels, folders' names and headers mean.

Every word, given or listed here, is in the form that `tables.normalise` returns.
"""

import difflib
import re
from collections.abc import Collection
from typing import Literal

UNNAMED_DEFECT = "unnamed"  # the kind of a defect that was given none
LOOSE = "."  # the label of images that lie in the folder itself
GOOD = {"good", "ok", "okay", "pass", "passed", "normal", "defect_free", "non_defective", "no_defect"}
_NOT_GOOD = {"nok", "ng", "ko", "not_ok", "not_good", "no_good"}
BAD = {"bad", "fail", "failed", "defect", "defective", "abnormal", "anomaly", "reject", *_NOT_GOOD}
UNLABELLED = {"unsorted", "unlabelled", "unlabeled", "unknown", "new", LOOSE}

# The usual names of a table's column of labels, and of the table itself within a folder.
LABEL_COLUMNS = ["label", "quality", "status", "result", "verdict", "class"]
LABEL_TABLES = ("labels", "metadata")

# The side of a split that each word stands for, where there is a test set.
SPLITS = {"train": "train", "val": "train", "valid": "train", "validation": "train", "test": "test"}

_MASK_FOLDERS = {"mask", "masks", "ground_truth"}
_REJECTS = {"rejected", "rejects", "nio", "scrap"}
_DENIALS = {"no", "non", "not", "without", "free", "false"}
_OOD = {"1", "1.0", "1,0", "true", "yes", "ood", "out", "bad"}
_IN_DISTRIBUTION = {"0", "0.0", "0,0", "false", "no", "id", "in", "good"}
_LONGEST_MISSPELLING = 5  # letters. A longer name that resembles "good" is another word

# Each of these matches one word within a name.
_DEFECTS = re.compile(
    r"(anomal|blemish|blowhole|break|broke|bubble|chipp|contamina|corro|crack|crazing|crease|damage|defect|deform"
    r"|discolo|fault|flaw|fracture|inclusion|leak|misalign|misplace|misprint|missing|pinhole|pitting|poros|reject|scrap|scratch"
    r"|scuff|smear|smudge|stain|uneven|warp|wrinkle|wrong).*"
    r"|(bent|burn|burnt|burr|chip|cut|dent|dirt|dirty|fail|fray|hole|pit|pitted|rust|rusty|spot|tear|torn|void)(s|ed)?"
    r"|bad|abnormal|failure|ng|nok|nio"
)
_UNDECIDED = re.compile(
    r"(borderline|calib|check|doubt|golden|inbox|incoming|later|master|maybe|misc|pending|recheck|reference|review"
    r"|spare|suspect|tbd|temp|tmp|todo|uncertain|unchecked|unclear|undecided|unknown|unlabel|unsorted|unsure)"
    r"(s|ed|led|ful|ration)?"
)


def meaning(name: str, good: Collection[str] = (), bad: Collection[str] = ()) -> Literal["good", "bad"] | None:
    """Returns what a whole name says, as ok and nok do, or None. A user's own `good` and `bad` words come first."""
    for good_words, bad_words in ((good, bad), (GOOD, BAD)):
        if name in good_words:
            return "good"
        if name in bad_words:
            return "bad"
    return None


def is_ood(label: str) -> bool | None:
    """Reads a label in a file of scores, where 1 always means OOD. Returns None for a word that says neither."""
    if label in _OOD:
        return True
    if label in _IN_DISTRIBUTION:
        return False
    return None


def means_bad(name: str) -> bool:
    """Returns whether a label can only mean bad, such as nok or deep_scratch, and unlike no_scratch or to_check."""
    if name in BAD:
        return True
    words = _words_in(name)
    if is_undecided(name) or any(word in _DENIALS or word in GOOD for word in words):
        return False
    return any(_DEFECTS.fullmatch(word) for word in words)


def is_undecided(name: str) -> bool:
    """Returns whether a label says that its images are not sorted yet, or are kept for another purpose."""
    return any(_UNDECIDED.fullmatch(word) for word in _words_in(name))


def is_no_verdict(name: str) -> bool:
    """Returns whether a name is known to mean neither good nor bad, such as train, masks or to_check."""
    return name in SPLITS or name in _MASK_FOLDERS or name in UNLABELLED or is_undecided(name)


def judges(name: str) -> bool:
    """Returns whether a folder's name says something of its images' quality, as ok does and images does not."""
    return means_bad(name) or may_mean_good(name) or is_undecided(name) or name in UNLABELLED | _REJECTS


def may_mean_good(name: str) -> bool:
    """Returns whether a label could be a misspelling or a variety of good, such as godd or good_old."""
    if name in BAD:
        return False
    printable = "".join(filter(str.isprintable, name))
    if printable != name and any(word in printable for word in GOOD):  # such as a terminal's colour codes around it
        return True
    if len(name) <= _LONGEST_MISSPELLING and difflib.get_close_matches(name, ["good"]):
        return True
    joined = "_".join(_words_in(name))
    return any(f"_{word}_" in f"_{joined}_" for word in GOOD)


def contradicts(subfolder: str, folder: str) -> bool:
    """Returns whether a subfolder's name says the opposite of its folder's, as in good/rejected or bad/false_alarm."""
    if folder in GOOD:
        return subfolder in BAD or subfolder in _REJECTS
    says_good = subfolder in GOOD or _words_in(subfolder)[:1] == ["false"]
    return says_good and means_bad(folder)


def _words_in(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", name)  # digits and punctuation divide words too
