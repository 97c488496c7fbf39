"""Works out `data.table.variant` and `by`: which column names the product, and which others to report on."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from oodbench.data.labels import columns
from oodbench.data.labels.batch_names import names_a_batch
from oodbench.data.labels.rows import Labels
from oodbench.data.sources.tables import normalise
from oodbench.draft.options import NO_COLUMN, LabelOptions
from oodbench.stats.thresholds.variants import FEWEST_PARTS

USUAL_COLUMNS = ("variant", "product", "product_type", "article", "sku", "recipe")
FOLDER = "folder"  # a folder's column with each image's day, lot or product


def variant_keys(labels: Labels, keys: Mapping[str, Any], options: LabelOptions) -> dict[str, Any]:
    """Returns the keys to add to `keys`, with which `labels` were read. One that is None is to be removed."""
    variant = options.variant_column or _likely_column(labels, keys)
    found: dict[str, Any] = {} if variant in (None, NO_COLUMN) else {"variant": variant}
    by = [*keys.get("by", ()), *options.by]
    if 1 < len(_batches(labels)) <= columns.MOST_BY_VALUES:
        by.append(FOLDER)
    by = [column for column in dict.fromkeys(map(normalise, by)) if column != normalise(found.get("variant", ""))]
    if by or "by" in keys:
        found["by"] = by or None
    return found


def _likely_column(labels: Labels, keys: Mapping[str, Any]) -> str | None:
    """Returns the folder or column that tells products apart, unless each of them is a category with its own fit."""
    table = labels.table
    if table.path.is_dir():
        batches = _batches(labels)
        are_products = not any(map(names_a_batch, batches))
        candidates = [FOLDER] if are_products else []
    else:
        used = {normalise(column) for column in keys.values() if isinstance(column, str)}
        candidates = [column for column in USUAL_COLUMNS if column in table and column not in used]
    for column in candidates:
        cells = columns.normalised(table, column, required=False)
        is_filled = all(cells) or (any(cells) and table.path.is_file())  # a table's gaps are refused, by their row
        counts = Counter(filter(None, cells))
        if is_filled and 1 < len(counts) <= columns.MOST_BY_VALUES and max(counts.values()) >= FEWEST_PARTS:
            return column
    return None


def _batches(labels: Labels) -> set[str]:
    """Returns the names of the folders that each hold a good and a bad one."""
    if not labels.table.path.is_dir():
        return set()
    return set(columns.normalised(labels.table, FOLDER, required=False)) - {""}
