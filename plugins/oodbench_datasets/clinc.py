"""CLINC150: queries to a virtual assistant in 150 intents, and queries that are out of its scope."""

import json
from dataclasses import dataclass
from pathlib import Path

import oodbench

_FILE = "data_full.json"
_COMMIT = "828f8093932c8fe6ca7936c3d2e52903b1c523de"


@dataclass(frozen=True)
class Clinc(oodbench.Dataset):
    """One JSON file, with a list of pairs of a query and its intent for each split."""

    url: str = f"https://raw.githubusercontent.com/clinc/oos-eval/{_COMMIT}/data/{_FILE}"
    sha256: str = "36923c3705a59e08fe9c3883d8bc2dd966ef93e22cb78ac41171782a698d56e0"

    def open(self, folder: Path, split: str) -> oodbench.Records | None:
        file = next((file for file in (folder / _FILE, folder / "data" / _FILE) if file.is_file()), None)
        pairs = json.loads(file.read_bytes()).get(split) if file else None
        if not pairs:
            return None
        intents = sorted({intent for _, intent in pairs})
        labels = [intents.index(intent) for _, intent in pairs]
        return oodbench.Records([query for query, _ in pairs], labels=labels, classes=intents)

    def archive(self, split: str) -> oodbench.Archive:
        return oodbench.Archive("all", megabytes=2.5)

    def download(self, folder: Path, split: str) -> None:
        oodbench.download(self.url, folder / _FILE, sha256=self.sha256)


CLINC150 = Clinc(
    credit="Larson et al. 2019 (CC BY 3.0)",
    sizes={"train": 15_000, "val": 3000, "test": 4500, "oos_train": 100, "oos_val": 100, "oos_test": 1000},
    by_hand=f"data/{_FILE} from https://github.com/clinc/oos-eval",
)
