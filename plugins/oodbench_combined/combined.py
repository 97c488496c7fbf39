"""Joins any detectors into one."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

import oodbench
from oodbench import precise, scoring

FEWEST_SAMPLES = 5  # from which a member's spread is estimated
MOST_SAMPLES = 2000  # more would change the spreads by about a hundredth, and take as long as a test set


@dataclass
class Combined(oodbench.CompositeDetector):
    """The mean of other detectors' scores, each standardised on held-out good samples.

    A member's standard score is (score - mean) / deviation. The mean and the deviation come from `data.holdout`, which
    no member is trained on and which sets no threshold. The heat maps of those members that give any are standardised
    by the pixels of the same samples, and joined in the same way.

    Attributes:
        members: The detectors: names, or entries with `use`, and perhaps `params` and `backbone`.
        join: "mean" suits members that see the same anomalies with different noise, and "max" those that each see
            their own.
        weights: A positive factor for each member's standard score.
    """

    join: Literal["mean", "max"] = scoring("mean")
    weights: tuple[float, ...] | None = scoring(None)

    check_params = {"members": ["energy", {"use": "knn", "params": {"k": 5}}]}

    def __post_init__(self) -> None:
        if len(self.members) < 2:
            raise ValueError("members must list at least two detectors, such as [energy, knn]")
        if self.weights is not None and len(self.weights) != len(self.members):
            raise ValueError(f"there are {len(self.members)} members and {len(self.weights)} weights")
        if self.weights is not None and not all(0 < weight < torch.inf for weight in self.weights):
            raise ValueError(f"weights must be above 0, not {list(self.weights)}")

    def fit(self, data: oodbench.FitData) -> None:
        held_out = data.holdout.sample(MOST_SAMPLES)
        if len(held_out) < FEWEST_SAMPLES:
            raise oodbench.Skip(
                f"it puts its members on one scale with at least {FEWEST_SAMPLES} held-out samples, and has "
                f"{len(held_out)}. Raise data.holdout"
            )
        scores, heat_means, heat_variances = held_out.map(self._summarise).unbind(2)
        self.score_mean = scores.mean(0)
        self.score_deviation = scores.std(0)
        self.scale_heat(heat_means, heat_variances)
        for member, deviation in zip(self.members, self.score_deviation, strict=True):
            if not deviation.isfinite():
                raise ValueError(f"its member {member.name} gives a held-out sample a score that is not finite")
            if deviation == 0:
                raise oodbench.Skip(f"its member {member.name} gives all held-out samples one score, and has no scale")

    def scale_heat(self, means: Tensor, variances: Tensor) -> None:
        """Sets the scale of each member's heat maps, from the samples×members means and variances of good ones."""
        self.heat_mean = means.mean(0)
        variance = variances.mean(0) + means.var(0, correction=0)  # within maps, and between them
        self.heat_deviation = variance.sqrt().where(variance > 0, 1)

    def extend_fit(self, data: oodbench.FitData) -> None:
        """The members have learnt from the new samples by now, and their scales stay as they are."""

    def extension_only_lowers_scores(self) -> bool:
        has_this_score = type(self).score is Combined.score  # a subclass with a score of its own must answer for it
        return has_this_score and all(member.extension_only_lowers_scores() for member in self.members)

    def score(self, batch: oodbench.Batch) -> Tensor | oodbench.Scores:
        member_scores: dict[int, Tensor] = {}
        standard_heat: dict[int, Tensor] = {}
        for index, (scores, heat) in enumerate(batch.shared("members", lambda: self._score_members(batch))):
            member_scores[index] = scores
            if heat is not None:
                standard_heat[index] = (heat - self.heat_mean[index].float()) / self.heat_deviation[index].float()
        if not standard_heat:
            return self.join_scores(member_scores)
        return oodbench.Scores(self.join_scores(member_scores), self._join(standard_heat))

    def join_scores(self, by_member: dict[int, Tensor]) -> Tensor:
        """Standardises each member's own scores, and joins them."""
        standard = {}
        for index, scores in by_member.items():
            standard[index] = (scores - self.score_mean[index]) / self.score_deviation[index]
        return self._join(standard)

    def _score_members(self, batch: oodbench.Batch) -> list[tuple[Tensor, Tensor | None]]:
        """Returns each member's scores, and its heat maps at the size of the input if it gives any."""
        like = precise(torch.zeros(0, device=self.context.device))
        results = []
        for member in self.members:
            scores = member.score(batch)
            heat = None
            if isinstance(scores, oodbench.Scores):
                heat = oodbench.heat_maps(scores.maps.detach().float(), self.context.shape[1:])
                scores = scores.values
            scores = torch.as_tensor(scores).detach()
            if scores.shape != (len(batch),):
                raise ValueError(
                    f"its member {member.name} returned shape {tuple(scores.shape)} for {len(batch)} samples"
                )
            results.append((scores.to(like.dtype).to(like.device), heat))
        return results

    def _summarise(self, batch: oodbench.Batch) -> Tensor:
        """Returns N×members×3 values: each score, and the mean and the variance of its heat map."""
        summaries = []
        for scores, heat in self._score_members(batch):
            pixels = torch.zeros_like(scores[:, None]) if heat is None else precise(heat).flatten(1)
            summaries.append(torch.stack([scores, pixels.mean(1), pixels.var(1, correction=0)], dim=1))
        return torch.stack(summaries, dim=1)

    def _join(self, by_member: dict[int, Tensor]) -> Tensor:
        """Returns the weighted mean or maximum of some members' standard values."""
        weights = {index: self.weights[index] if self.weights else 1.0 for index in by_member}
        weighted = torch.stack([weights[index] * values for index, values in by_member.items()])
        if self.join == "max":
            return weighted.amax(0)
        return weighted.sum(0) / sum(weights.values())
