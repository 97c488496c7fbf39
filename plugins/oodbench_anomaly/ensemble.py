"""The default for inspection: searches for odd patches at two depths, and checks of the layout at two scales."""

from collections.abc import Sequence, Set
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

import oodbench
from oodbench_anomaly import known_defects
from oodbench_anomaly.left_out import OUTLYING, LeftOutDetector, highest_of_each_part, robust_centre_and_deviation
from oodbench_anomaly.relative import PatchRelative
from oodbench_combined.combined import Combined

ASSUMED_SPREAD = 0.1  # of a member's scores, as a share of their mean. It steadies the deviation of very few parts
ASSUMED_PARTS = 1  # that this assumption counts for


@dataclass
class PatchEnsemble(Combined):
    """The mean of four members' standard scores, with one heat map.

    `patch_relative` on a deep block of DINOv2 finds odd shapes, and on a shallow one scratches and stains.
    `patch_layout` on two layers of a ResNet finds what is missing, misplaced or of the wrong colour.

    It needs no holdout. Each member scores every training image by the other parts alone. Those scores put the members
    on one scale, and rank the training images by how likely they are to be bad.

    Attributes:
        outliers: Whether it also learns from bad parts, and from their masks where there are any. Looking like one of
            them raises a score, and nothing lowers it, so other kinds of defect are still found.
        known_weight: The factor of that rise.
    """

    members: Sequence[Any] = (
        "patch_relative",
        {"use": "patch_relative", "params": {"layers": ["block3"]}},
        "patch_layout",
        {"use": "patch_layout", "params": {"layers": ["layer2"], "cells": 12}},
    )
    outliers: bool = False
    known_weight: float = oodbench.scoring(0.6)

    citation = "oodbench"
    searches_bad_tiles = True
    check_params = {"members": [{"use": "patch_relative", "params": {"layers": ["layer2"]}}, "patch_layout"]}

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive("known_weight")

    def access(self) -> Set[str]:
        return {"outliers"} if self.outliers else set()

    def setup(self) -> None:
        for member in self.members:
            if not isinstance(member.detector, LeftOutDetector):
                raise ValueError(f"{member.name} cannot score its own training images. `combined` holds any detector")
        if self.outliers and not self._searches():
            raise ValueError("to learn from outliers, one of its members must be patch_relative")

    def fit(self, data: oodbench.FitData) -> None:
        left_out = torch.stack([member.detector.left_out for member in self.members], dim=1)
        scores, heat_means, heat_variances = oodbench.precise(left_out).unbind(2)
        self._scale_scores(highest_of_each_part(scores, data.train.groups))
        self.scale_heat(heat_means, heat_variances)
        if self.outliers:
            self.defects, self.kinds = self._find_defects(data.outliers)
            self.filter_weights, self.filter_biases = self._filters_for(self.defects)

    def calibrate(self, data: oodbench.FitData) -> None:
        left_out = {member.position: member.detector.left_out[:, 0] for member in self.members}
        data.suspect(self.join_scores(left_out))

    def extend_fit(self, data: oodbench.FitData) -> None:
        """Each new bad image adds a known defect, and no new good image may go on responding to any of them.

        The members have learnt from the new good images by now.
        """
        if not self.outliers:
            return
        if len(data.outliers):
            defects, kinds = self._find_defects(data.outliers)
            weights, biases = self._filters_for(defects)
            self.defects = torch.cat([self.defects, defects])
            self.kinds = [*self.kinds, *kinds]
            self.filter_weights = torch.cat([self.filter_weights, weights])
            self.filter_biases = torch.cat([self.filter_biases, biases])
        if len(data.train):
            responses = data.train.map(lambda batch: self._respond(self._patches(batch))[0])
            self.filter_biases = self.filter_biases - responses.amax(0)

    def extension_only_lowers_scores(self) -> bool:
        has_this_score = type(self).score is PatchEnsemble.score
        return has_this_score and all(member.extension_only_lowers_scores() for member in self.members)

    def score(self, batch: oodbench.Batch) -> oodbench.Scores:
        unknown = super().score(batch)
        assert isinstance(unknown, oodbench.Scores)
        if not self.outliers:
            return unknown
        patches = self._patches(batch)
        responses, patch_responses = self._respond(patches)
        known_heat = oodbench.heat_maps(patch_responses, unknown.maps.shape[1:])
        return oodbench.Scores(
            values=unknown.values + self.known_weight * responses.amax(1),
            maps=unknown.maps + self.known_weight * known_heat,
            kinds=self.kinds,
            likeness=known_defects.likeness(patches, self.defects),
        )

    def _scale_scores(self, scores: Tensor) -> None:
        """Sets each member's mean and deviation from parts×members scores, without the parts that may be bad."""
        medians, deviations = robust_centre_and_deviation(scores)
        joined = ((scores - medians) / deviations).mean(1)
        median, deviation = robust_centre_and_deviation(joined)
        usual = scores[joined <= median + OUTLYING * deviation]
        self.score_mean = usual.mean(0)
        squares = (usual - self.score_mean).square().sum(0) + ASSUMED_PARTS * (ASSUMED_SPREAD * self.score_mean) ** 2
        self.score_deviation = (squares / (len(usual) - 1 + ASSUMED_PARTS)).sqrt().clamp(min=1e-6)

    def _searches(self) -> list[oodbench.Member]:
        return [member for member in self.members if isinstance(member.detector, PatchRelative)]

    def _patches(self, batch: oodbench.Batch) -> known_defects.Patches:
        """Returns the patches of all the searches, on the grid of the first."""
        whitened = []
        heat = []
        for member in self._searches():
            search: Any = member.detector
            its_batch = member.batch(batch)
            whitened.append(search.whitened(its_batch).permute(0, 3, 1, 2))
            heat.append(search.score(its_batch).maps[:, None] / self.score_mean[member.position].float())
        joined = oodbench.join_layers(whitened).permute(0, 2, 3, 1)
        return known_defects.Patches(joined, oodbench.join_layers(heat, add=True)[:, 0])

    @torch.no_grad()
    def _find_defects(self, bad: oodbench.Split) -> tuple[Tensor, list[str]]:
        return known_defects.find_defects((self._patches(batch), batch.defects) for batch in bad)

    def _filters_for(self, defects: Tensor) -> tuple[Tensor, Tensor]:
        searches: list[Any] = [member.detector for member in self._searches()]
        return known_defects.matched_filters(defects, [search.references for search in searches])

    def _respond(self, patches: known_defects.Patches) -> tuple[Tensor, Tensor]:
        return known_defects.respond(patches, self.filter_weights, self.filter_biases)
