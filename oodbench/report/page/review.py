"""What the page needs for reviewing labels: the suspicious samples, and the marks that the run has obeyed."""

from typing import Any

import pandas as pd

from oodbench.report.content import suspects as wording
from oodbench.report.content.run_results import RunResults
from oodbench.run_directory import suspects
from oodbench.run_directory.store import RunStore
from oodbench.stats.score_matrix import SAMPLE_KEY


class Review:
    """The data of `web/review.js`.

    Attributes:
        positions: The key of each tested or listed sample, with the `position` under which the page has its picture.
            Those that were not tested follow the others.
    """

    def __init__(self, run: RunResults, store: RunStore, tested: pd.DataFrame) -> None:
        self._run = run
        self._marks = store.read_table("marks")
        self._ranking = suspects.read_suspects(store)
        listed = suspects.listed(self._ranking)
        keys = tested[SAMPLE_KEY]
        if len(listed):
            keys = pd.concat([keys, listed[SAMPLE_KEY]]).drop_duplicates(ignore_index=True)
        self.positions = keys.reset_index(names="position")
        self._listed = listed.merge(self.positions, on=SAMPLE_KEY)

    def facts(self) -> dict[str, Any]:
        """Returns JSON values."""
        run = self._run
        about = list(wording.unjudged(run, self._ranking))
        if len(self._ranking):
            about.insert(0, wording.finding(run, self._ranking))
        return {
            "about": run.local_paths.hide(" ".join(about)),
            "detector": self._ranking["detector"].iloc[0] if len(self._ranking) else "",
            "suspects": [self._suspect(one) for one in self._listed.itertuples()],
            "marks": [] if self._marks is None else self._marks.to_dict("records"),
            "ofParts": run.parts,
            "isObeyed": self._marks is not None,
        }

    def _suspect(self, one: Any) -> dict[str, Any]:
        return {
            "position": int(one.position),
            "name": one.sample,
            "role": one.role,
            "foldName": self._run.record.folds[one.fold].name,
            "distance": float(one.distance),
            "standsOut": bool(one.stands_out) and self._run.parts,
        }
