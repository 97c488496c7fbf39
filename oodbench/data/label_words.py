"""The words that say whether a folder or label is good, bad or neither, in the form that `normalise` gives."""

import difflib
import re
from collections.abc import Iterable

LOOSE = "."  # the label of images that lie in the folder itself
GOOD = {"good", "ok", "okay", "pass", "passed", "normal", "defect_free", "non_defective", "no_defect"}
_NEGATED = {"nok", "ng", "ko", "not_ok", "not_good", "no_good"}
BAD = {"bad", "fail", "failed", "defect", "defective", "abnormal", "anomaly", "reject", *_NEGATED}
UNLABELLED = {"unsorted", "unlabelled", "unlabeled", "unknown", "new", LOOSE}


def may_mean_good(name: str, good: Iterable[str]) -> bool:
    """Returns whether a label that is not among `good` could be a misspelling or a variety of one."""
    if name in BAD:
        return False
    printable = "".join(filter(str.isprintable, name))
    if printable != name and any(word in printable for word in GOOD):  # such as a terminal's colour codes around it
        return True
    misspelt = len(name) < 6 and difflib.get_close_matches(name, list(good))
    words = "_".join(re.findall(r"[^\W\d_]+", name))  # digits and punctuation divide words too
    return bool(misspelt) or any(f"_{word}_" in f"_{words}_" for word in GOOD)
