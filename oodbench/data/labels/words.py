"""The words that say whether a folder or label is good, bad or neither, in the form that `normalise` gives."""

import difflib
import re
from collections.abc import Iterable

LOOSE = "."  # the label of images that lie in the folder itself
GOOD = {"good", "ok", "okay", "pass", "passed", "normal", "defect_free", "non_defective", "no_defect"}
_NEGATED = {"nok", "ng", "ko", "not_ok", "not_good", "no_good"}
BAD = {"bad", "fail", "failed", "defect", "defective", "abnormal", "anomaly", "reject", *_NEGATED}
UNLABELLED = {"unsorted", "unlabelled", "unlabeled", "unknown", "new", LOOSE}
# Each of these matches one word within a name.
_DEFECTS = re.compile(
    r"(anomal|blemish|blowhole|break|broke|bubble|chipp|contamina|corro|crack|crazing|crease|damage|defect|deform"
    r"|discolo|fault|flaw|fracture|inclusion|leak|misalign|misplace|misprint|missing|pinhole|poros|reject|scrap|scratch"
    r"|scuff|smear|smudge|stain|uneven|warp|wrinkle|wrong).*"
    r"|(bent|burn|burnt|burr|chip|cut|dent|dirt|dirty|fail|fray|hole|pit|pitted|rust|rusty|spot|tear|torn|void)(s|ed)?"
    r"|bad|abnormal|failure|ng|nok|nio"
)
_UNDECIDED = re.compile(
    r"(borderline|calib|check|doubt|golden|inbox|incoming|later|master|maybe|misc|pending|recheck|reference|review"
    r"|spare|suspect|tbd|temp|tmp|todo|uncertain|unchecked|unclear|undecided|unknown|unlabel|unsorted|unsure)"
    r"(s|ed|led|ful|ration)?"
)
_DENIALS = {"no", "non", "not", "without", "free", "false"}


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", name)  # digits and punctuation divide words too


def means_bad(name: str) -> bool:
    """Returns whether a label can only mean bad, such as nok or deep_scratch, and unlike no_scratch or to_check."""
    if name in BAD:
        return True
    words = _words(name)
    is_in_doubt = is_undecided(name) or not (_DENIALS | GOOD).isdisjoint(words)
    return any(map(_DEFECTS.fullmatch, words)) and not is_in_doubt


def contradicts(subfolder: str, label: str) -> bool:
    """Returns whether a subfolder's name gives the opposite verdict to its folder's, as in good/rejected."""
    if label in GOOD:
        return subfolder in BAD or subfolder in ("rejected", "rejects", "nio", "scrap")
    return means_bad(label) and (subfolder in GOOD or _words(subfolder)[:1] == ["false"])


def is_undecided(name: str) -> bool:
    """Returns whether a label says that its images are not sorted yet, or are kept for another purpose."""
    return any(map(_UNDECIDED.fullmatch, _words(name)))


def may_mean_good(name: str, good: Iterable[str]) -> bool:
    """Returns whether a label that is not among `good` could be a misspelling or a variety of one."""
    if name in BAD:
        return False
    printable = "".join(filter(str.isprintable, name))
    if printable != name and any(word in printable for word in GOOD):  # such as a terminal's colour codes around it
        return True
    misspelt = len(name) < 6 and difflib.get_close_matches(name, list(good))
    words = "_".join(_words(name))
    return bool(misspelt) or any(f"_{word}_" in f"_{words}_" for word in GOOD)
