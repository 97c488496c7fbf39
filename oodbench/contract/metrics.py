"""The class with which a plugin adds a metric."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, get_args

Reads = Literal["scores", "verdicts", "mistakes", "heat_maps"]


@dataclass(frozen=True)
class Metric:
    """A function that measures a detector, and how to report its number.

    Offer it from the hook `oodbench_metrics`, and name it in a protocol's `metrics` or `rank_by`. It then has lines in
    results.csv and a column on the leaderboard. It is measured for each seed and fold, and then averaged.

    Attributes:
        function: Takes the NumPy arrays that `reads` names. Returns a number, or NaN where it is not defined.
        title: The heading of its column. The default is its name.
        reads: What `function` is handed. `"scores"`: `(is_ood, score)` of the in-distribution test set and one OOD
            set. `"verdicts"`: `(is_ood, is_flagged)` of the same samples, at the detector's threshold. `"mistakes"`:
            `(is_wrong, score)` of a classifier's in-distribution test samples. `"heat_maps"`:
            `(is_defect, heat, is_counted)`, each N×H×W, where `is_counted` is False for pixels that are ignored.
        higher_is_better: Which way is better. With None its heading has no arrow, and it cannot rank rows.
        percent: Whether it is a fraction from 0 to 1, which reports show in percent.
        interval: How a metric of scores or verdicts gets its 95% interval and its tests. `"bootstrap"` calls `function`
            on 200 resamples of each test set, and None gives neither. The other two are the built-in AUROC's and
            FPR95's.

    Example:
        >>> def gap(is_ood, score):
        ...     return score[is_ood].mean() - score[~is_ood].mean()
        >>> @oodbench.hookimpl
        ... def oodbench_metrics():
        ...     return {"gap": oodbench.Metric(gap, "Mean gap", percent=False)}
    """

    function: Callable[..., float]
    title: str = ""
    reads: Reads = "scores"
    higher_is_better: bool | None = True
    percent: bool = True
    interval: Literal["bootstrap", "delong", "quantile"] | None = "bootstrap"

    def __post_init__(self) -> None:
        if self.reads not in get_args(Reads):
            raise ValueError(f"a metric reads one of {', '.join(get_args(Reads))}, not {self.reads!r}")
