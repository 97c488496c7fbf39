"""Long sets are scored in chunks, each stored when it is done: for resuming, and for sharing out over machines."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from oodbench import progress
from oodbench.cache import keys
from oodbench.data.folds.fold import Fold
from oodbench.data.samples import Samples
from oodbench.engine.fitted import Fitted, score_variants
from oodbench.engine.inference import Scored
from oodbench.files.arrays import read_arrays, write_arrays
from oodbench.run_directory.store import RunStore
from oodbench.set_names import HOLDOUT

SAMPLES = 2048  # in one chunk


class Chunk(NamedTuple):
    """The `SAMPLES` samples of a set from position `start` on."""

    set_name: str
    start: int

    def of(self, samples: Samples) -> Samples:
        """Returns the chunk's samples, given those of its set."""
        return samples[self.start : self.start + SAMPLES]


def scored_sets(fold: Fold) -> dict[str, Samples]:
    """Returns the sets that a cell scores, by name: the test sets and the holdout."""
    return {name: test.samples for name, test in fold.tests.items()} | {HOLDOUT: fold.holdout}


def chunks_of(set_name: str, samples: Samples) -> list[Chunk]:
    """Returns the chunks of a set. An empty set has one."""
    return [Chunk(set_name, start) for start in range(0, max(len(samples), 1), SAMPLES)]


@dataclass(frozen=True)
class ChunkedSet:
    """One set, to be scored by the variants of one fit."""

    store: RunStore
    cell_keys: Sequence[str]  # one for each variant
    variants: Sequence[Fitted]
    name: str
    samples: Samples

    def score(self) -> list[Scored]:
        """Returns each variant's scores of the whole set. One that fails on a chunk is given no more."""
        totals = [Scored() for _ in self.variants]
        with progress.task(f"{self.name}, in all", len(self.samples)) as advance:
            for chunk in chunks_of(self.name, self.samples):
                going = [index for index, total in enumerate(totals) if not total.error]
                for index, scored in self.score_chunk(chunk, going).items():
                    totals[index].add(scored)
                advance(min(SAMPLES, len(self.samples) - chunk.start))
        return totals

    def score_chunk(self, chunk: Chunk, indices: Sequence[int]) -> dict[int, Scored]:
        """Returns the chunk's scores for the variants at these indices: from their files, or else computed now."""
        stored = {index: _read(self._file(index, chunk)) for index in indices}
        results = {index: scored for index, scored in stored.items() if scored}
        missing = [index for index in indices if index not in results]
        if not missing:
            return results
        variants = [self.variants[index] for index in missing]
        computed = score_variants(variants, chunk.of(self.samples), self.name, chunk.start)
        for index, scored in zip(missing, computed, strict=True):
            results[index] = scored
            if len(self.samples) > SAMPLES and not scored.error:
                _write(self._file(index, chunk), scored)
        return results

    def _file(self, index: int, chunk: Chunk) -> Path:
        fitted = self.variants[index]
        key = keys.chunk(self.name, chunk.start, SAMPLES, fitted.key, fitted.stamp)
        return self.store.chunks(self.cell_keys[index]) / key


def _write(file: Path, scored: Scored) -> None:
    arrays = {"scores": scored.scores}
    if scored.maps:
        arrays["maps"] = np.concatenate(scored.maps)
    write_arrays(file, arrays, {"own_seconds": scored.own_seconds, "backbone_seconds": scored.backbone_seconds})


def _read(file: Path) -> Scored | None:
    stored = read_arrays(file)
    if not stored:
        return None
    arrays, seconds = stored
    maps = [arrays["maps"]] if "maps" in arrays else []
    return Scored([arrays["scores"]], maps, **seconds)
