"""Decides which labels mean good and which mean bad, and asks the user about any that could mean either."""

from collections import Counter
from collections.abc import Sequence

from oodbench.data.labels import columns, words
from oodbench.data.sources.tables import Table, normalise
from oodbench.draft.options import LabelOptions
from oodbench.errors import InputError

MOST_SHOWN = 20  # labels in a question


def label_keys(table: Table, column: str, options: LabelOptions, has_classes: bool = False) -> dict[str, list[str]]:
    """Returns the keys `good`, `bad` and `unlabelled`, as far as they have labels.

    Unless the user names it, only a word that can mean nothing else is good or bad: 0 and 1 are used both ways round.
    With `has_classes`, some labels are annotations' classes. Those may locate features, so none is implied to be bad.
    """
    labels = _FoundLabels(table, column, has_classes)
    named_good = list(dict.fromkeys(labels.checked(options.good)))
    named_bad = labels.checked(options.bad)
    unlabelled = labels.checked(options.unlabelled)

    good = named_good or labels.plainly_good()
    left_out = unlabelled if words.LOOSE in named_bad else [*unlabelled, words.LOOSE]
    bad = [name for name in labels.counts if name not in good + left_out]
    bad_is_implied = named_good and not named_bad and not has_classes and labels.is_one_opposite(bad)
    if not bad_is_implied:
        labels.ask_about_unclear(bad, named_bad)

    keys = {"good": good, "bad": bad, "unlabelled": unlabelled}
    return {key: names for key, names in keys.items() if names}


class _FoundLabels:
    """The labels in a table's column or a folder's subfolders, and the questions to ask about them."""

    def __init__(self, table: Table, column: str, has_classes: bool) -> None:
        self.counts = Counter(columns.normalised(table, column))
        self._is_table = table.path.is_file()
        self._noun = "labels" if self._is_table else "subfolders"
        self._way_out = ""
        if has_classes:
            self._noun += " and annotated classes"
            self._way_out = " If the annotations mark no defects, say --annotations none."
        self._shown = ", ".join(f"{name} ({count:,})" for name, count in self.counts.most_common(MOST_SHOWN))
        self._encoding_hint = table.encoding_advice(self._shown)

    def checked(self, typed: Sequence[str]) -> list[str]:
        """Returns the labels that a user typed, normalised. Each must be among those found."""
        names = [normalise(name) for name in typed]
        for name in names:
            if name not in self.counts:
                raise InputError(f"'{name}' is not among the {self._noun}: {self._shown}.{self._encoding_hint}")
        return names

    def is_one_opposite(self, others: Sequence[str]) -> bool:
        """Returns whether the good labels leave just one other, which must then mean bad.

        A subfolder may be there for any other reason, so it counts only if it is a class number such as 1 or -1.
        """
        if len(others) != 1 or words.is_no_verdict(others[0]):
            return False
        is_class_number = others[0].lstrip("-").isdecimal() and len(others[0]) <= 2
        return self._is_table or is_class_number

    def plainly_good(self) -> list[str]:
        """Returns the labels whose own words say good, and asks the user if there are none."""
        good = [name for name in self.counts if name in words.GOOD]
        if not good:
            raise InputError(
                f"Which of these {self._noun} mean good? {self._shown}. Say so with --good.{self._encoding_hint}"
            )
        return good

    def ask_about_unclear(self, others: Sequence[str], named_bad: Sequence[str]) -> None:
        """Refuses the labels that neither the user nor their own words call bad."""
        unclear = [name for name in others if name not in named_bad and not words.means_bad(name)]
        if not unclear:
            return
        more = f" And {', '.join(unclear[1:MOST_SHOWN])}?" if len(unclear) > 1 else ""
        raise InputError(
            f"Does '{unclear[0]}' mean good or bad?{more} The {self._noun} are {self._shown}. Name each with --good, "
            f"--bad or --unlabelled; commas separate several.{self._way_out}"
        )
