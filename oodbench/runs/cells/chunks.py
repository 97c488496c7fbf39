"""Long sets are scored in chunks, each stored when it is done: for resuming, and for sharing out over machines."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from oodbench import progress
from oodbench.cache import keys
from oodbench.data.samples import Samples
from oodbench.engine.fitted import Fitted, score_variants
from oodbench.engine.inference import Scored
from oodbench.files.atomic import read_arrays, write_arrays
from oodbench.run_directory.store import RunStore

SAMPLES = 2048


def starts(samples: Samples) -> range:
    return range(0, max(len(samples), 1), SAMPLES)


@dataclass(frozen=True)
class Chunks:
    """One set, to be scored by the variants of one fit."""

    store: RunStore
    keys: Sequence[str]  # of the variants' cells
    variants: Sequence[Fitted]
    name: str
    samples: Samples

    def score(self) -> list[Scored]:
        totals = [Scored() for _ in self.variants]
        with progress.task(f"{self.name}, in all", len(self.samples)) as advance:
            for start in starts(self.samples):
                going = [index for index, total in enumerate(totals) if not total.error]
                for index, part in self.score_one(start, going).items():
                    totals[index].add(part)
                advance(min(SAMPLES, len(self.samples) - start))
        return totals

    def score_one(self, start: int, which: Sequence[int]) -> dict[int, Scored]:
        """Returns the chunk that begins at `start` for these variants: from its file, or else scored now."""
        done = {index: stored for index in which if (stored := _read(self._file(index, start)))}
        if todo := [index for index in which if index not in done]:
            variants, samples = [self.variants[index] for index in todo], self.samples[start : start + SAMPLES]
            for index, scored in zip(todo, score_variants(variants, samples, self.name, start), strict=True):
                done[index] = scored
                if len(self.samples) > SAMPLES and not scored.error:
                    _write(self._file(index, start), scored)
        return done

    def _file(self, index: int, start: int) -> Path:
        fitted = self.variants[index]
        return self.store.chunks(self.keys[index]) / keys.chunk(self.name, start, SAMPLES, fitted.key, fitted.stamp)


def _write(file: Path, scored: Scored) -> None:
    arrays = {"scores": scored.scores}
    if scored.maps:
        arrays["maps"] = np.concatenate(scored.maps)
    write_arrays(file, arrays, {"own_seconds": scored.own_seconds, "backbone_seconds": scored.backbone_seconds})


def _read(file: Path) -> Scored | None:
    if not (stored := read_arrays(file)):
        return None
    arrays, seconds = stored
    return Scored([arrays["scores"]], [arrays["maps"]] if "maps" in arrays else [], **seconds)
