"""Where a bundle comes from: the hash that names its model, and the list of the samples that went into it."""

import csv
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path

from oodbench.cache.digests import digest, file_digest
from oodbench.files.csv_cells import as_text
from oodbench.files.local_paths import short_names
from oodbench.line import clock
from oodbench.line.bundle.record import MODEL_DIGITS, BundleRecord

SAMPLES_FILE = "samples.csv"


def with_new_model(record: BundleRecord, folder: Path) -> BundleRecord:
    """Returns the record with the present time, and a hash that no other export or update has.

    `folder` holds the bundle's files.
    """
    dated = record.model_copy(update={"made": clock.now()})
    model = digest(dated.to_dict(), file_digest(folder), uuid.uuid4().hex)[:MODEL_DIGITS]
    return dated.model_copy(update={"model": model})


def list_samples(folder: Path, names_by_role: Mapping[str, Sequence[str]], update: int = 0) -> None:
    """Adds samples to the bundle's list, without their local folders. `update` counts from 1, and is 0 at export."""
    short = short_names(name for names in names_by_role.values() for name in names)
    file = folder / SAMPLES_FILE
    is_new = not file.exists()
    with file.open("a", encoding="utf-8", errors="backslashreplace", newline="") as table:
        writer = csv.writer(table)
        if is_new:
            writer.writerow(["sample", "role", "update"])
        for role, names in names_by_role.items():
            writer.writerows([as_text(short.get(name, name)), role, update] for name in names)
