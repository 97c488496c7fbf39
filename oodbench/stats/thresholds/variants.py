"""A threshold for each variant of a product, and the mistakes of several variants together.

Samples without variants are all of one, whose name is empty.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from oodbench.errors import InputError
from oodbench.set_names import VARIANT
from oodbench.stats.thresholds.conformal import Rate
from oodbench.stats.thresholds.rules import PartScores, ThresholdRule

# With fewer good parts, a variant gets no threshold. Their highest score could lie above any defect's, above all if
# each was scored by a fit that had hardly seen the variant.
FEWEST_PARTS = 5


def by_variant(scores: PartScores) -> dict[str, PartScores]:
    """Returns the scores of each variant that has any."""
    names = np.unique(scores.columns.get(VARIANT, [""])).tolist()
    return {name: of_variant(scores, name) for name in names}


def of_variant(scores: PartScores, name: str) -> PartScores:
    """Returns the scores of one variant."""
    return scores.where(VARIANT, name) if name else scores


def of_commonest_variant(scores: PartScores) -> PartScores:
    """Returns the scores of the variant that has most parts."""
    return max(by_variant(scores).values(), key=lambda own: own.parts, default=scores)


def rules_by_variant(rule: ThresholdRule, good: PartScores) -> dict[str, ThresholdRule]:
    """Returns the rule of each variant that gets a threshold from these held-out scores.

    One with too few parts for the false-alarm rate gets the lowest rate that they support. So it errs towards
    rejecting, and never borrows another variant's threshold, under which its defects might pass.
    """
    own = by_variant(good)
    return {name: rule.supported_by(own[name]) for name in own if not name or own[name].parts >= FEWEST_PARTS}


def apply_to_each(rule: ThresholdRule, good: PartScores, bad: PartScores) -> dict[str, dict[str, Any]]:
    """Returns the result of `rule.apply` for each variant that gets a threshold. One must support the rule as it is."""
    if VARIANT not in good.columns:
        return {"": rule.apply(good, bad)}
    if rule.per == "part" and sum(own.parts for own in by_variant(good).values()) > good.parts:
        raise InputError(
            "--per part: some parts have images of several variants, and each variant's threshold would add its own "
            "mistakes. Set the rate for images, or run without data.table.variant."
        )
    rules = rules_by_variant(rule, good)
    if rule not in rules.values():
        most = of_commonest_variant(good).parts
        raise InputError(
            f"No variant has more than {most} held-out good parts, and this threshold takes "
            f"{max(rule.least_good, FEWEST_PARTS)} of one. Add good parts, or raise --false-alarm."
        )
    thresholds = {}
    for name, own_rule in rules.items():
        try:
            thresholds[name] = own_rule.apply(of_variant(good, name), of_variant(bad, name))
        except InputError as error:
            raise InputError(f"The variant '{name}': {error}") from error
    return thresholds


def thresholds_together(thresholds: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """Returns the results of `apply_to_each` as one: the lowest threshold and target, with the rates of the mix."""
    each = list(thresholds.values())
    together = {**min(each, key=lambda own: own["value"]), **mistakes_together(thresholds)}
    together["standing_out"] = sum(own["standing_out"] for own in each)
    if together["target"] is not None:
        together["target"] = min(own["target"] for own in each)
    if "review" in together:
        bands = [own["review"] for own in each]
        together["review"] = together["review"] | _each_pooled(bands, ("good", "bad", "passed"))
    return together


def mistakes_together(by_name: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """Returns several variants' results of `mistakes` as one."""
    each = list(by_name.values())
    rates = ("false_alarm", "miss")
    return _each_pooled(each, rates) | {"per_part": _each_pooled([own["per_part"] for own in each], rates)}


def _each_pooled(results: Sequence[Mapping[str, Any]], keys: Sequence[str]) -> dict[str, Any]:
    return {key: pooled([result[key] for result in results]) for key in keys}


def of_each_sample(thresholds: Mapping[str, float], variants: np.ndarray) -> np.ndarray:
    """Returns each sample's threshold. That of a variant without one lies below every score."""
    names, name_of_sample = np.unique(variants, return_inverse=True)
    return np.array([thresholds.get(name, -np.inf) for name in names.tolist()], float)[name_of_sample]


def margins(scores: PartScores, thresholds: Mapping[str, float]) -> PartScores:
    """Returns by how much each score is above its variant's threshold, so that 0 is the threshold of all."""
    variants = scores.columns.get(VARIANT, np.full(len(scores), ""))
    return dataclasses.replace(scores, scores=scores.scores - of_each_sample(thresholds, variants))


def pooled(rates: Sequence[Mapping[str, Any] | None]) -> dict[str, Any] | None:
    """Returns several variants' results of `rate_of` as one, for their mix. None if none was measured.

    Counting their events anew would be too low where each rate follows from its threshold's rank.
    """
    measured = [rate for rate in rates if rate]
    if len(measured) < 2:
        return dict(measured[0]) if measured else None
    counts = {key: sum(rate[key] for rate in measured) for key in ("events", "samples", "parts")}
    expected_events = sum(rate["value"] * rate["samples"] for rate in measured)
    low, high = Rate(round(expected_events), counts["samples"], counts["parts"]).interval()
    return {"value": expected_events / counts["samples"], "low": low, "high": high, **counts}


def in_another_mix(rates: Sequence[Mapping[str, Any] | None], counts: Sequence[int]) -> dict[str, Any] | None:
    """Returns `pooled` rates for data that has so many samples of each variant. The bounds are the means of theirs."""
    together = pooled(rates)
    weighted = [(rate, count) for rate, count in zip(rates, counts, strict=True) if rate and count]
    if not together or not weighted:
        return together
    total = sum(count for _, count in weighted)
    for key in ("value", "low", "high"):
        together[key] = sum(rate[key] * count for rate, count in weighted) / total
    return together
