"""Long sets are scored in chunks, each stored when it is done: for resuming, and for sharing out over machines."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oodbench import progress
from oodbench.data.samples import Samples
from oodbench.engine.fitting import seeded
from oodbench.engine.scoring import Scored, score_all
from oodbench.runner.fits import Fitted
from oodbench.store.files import read_arrays, write_arrays
from oodbench.store.keys import digest
from oodbench.store.run import RunStore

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
        files = {
            index: self.store.chunks(self.keys[index]) / digest(self.name, start, SAMPLES, self.variants[index].stamp)
            for index in which
        }
        done = {
            index: Scored([stored[0]["scores"]], [stored[0]["maps"]] if "maps" in stored[0] else [], **stored[1])
            for index, file in files.items()
            if (stored := read_arrays(file))
        }
        if todo := [index for index in which if index not in done]:
            supply, detectors = self.variants[0].supply, [self.variants[index].detector for index in todo]
            with seeded(supply.seed + start):
                results = score_all(detectors, supply, self.samples[start : start + SAMPLES], self.name)
            done |= zip(todo, results, strict=True)
        for index in todo:
            if len(self.samples) > SAMPLES and not (result := done[index]).error:
                arrays = {"scores": result.scores} | ({"maps": np.concatenate(result.maps)} if result.maps else {})
                seconds = {"own_seconds": result.own_seconds, "backbone_seconds": result.backbone_seconds}
                write_arrays(files[index], arrays, seconds)
        return done
