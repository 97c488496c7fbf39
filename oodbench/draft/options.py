"""What a user may say about labelled data, where it cannot be told from the data itself."""

from collections.abc import Sequence
from dataclasses import dataclass

NO_COLUMN = "none"  # in place of a column's name: look for none


@dataclass(frozen=True)
class LabelOptions:
    """The options of the same names of `init` and `evaluate`. What is left out is worked out or asked for."""

    good: Sequence[str] = ()
    bad: Sequence[str] = ()
    unlabelled: Sequence[str] = ()
    file_column: str | None = None
    label_column: str | None = None
    group_column: str | None = None
    group_pattern: str | None = None
    encoding: str | None = None
    header: bool = True
    annotations: str | None = None
    variant_column: str | None = None  # `evaluate` takes the bundle's
    order_columns: Sequence[str] = ()  # this and the next are only for `init`
    by: Sequence[str] = ()

    @property
    def columns(self) -> dict[str, str | None]:
        """The columns that a user can name, by their keys in `data.table`."""
        return {"file": self.file_column, "label": self.label_column, "group": self.group_column}
