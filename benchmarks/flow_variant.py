"""Chooses the two weights of `energy_flow` on validation data. No test set is scored.

In-distribution is each protocol's holdout. The outliers are training splits of other data sets, and altered holdout
images. The default is the form with the highest mean AUROC. The shortfall is from the better of `logit_flow` and
`energy` on each set.
"""

import dataclasses
import itertools
from collections.abc import Callable
from typing import cast

import numpy as np
import pandas as pd
import torch
from torch import Tensor

import oodbench
from common import experiment_of, fitter_of
from oodbench.engine.backbones.passes import to_inputs
from oodbench_flow.detectors import EnergyFlow

VALIDATION = {
    "fashion_mnist": {"digits": "train", "cifar10": "train"},
    "cifar10_ood": {"digits": "train", "fashion_mnist": "train"},
}
ALTERED: dict[str, Callable[[Tensor], Tensor]] = {
    "rotated": lambda images: images.rot90(1, (2, 3)),
    "quarters swapped": lambda images: images.roll((images.shape[2] // 2,) * 2, (2, 3)),
}
FORMS = list(itertools.product((0.1, 0.25, 0.5, 0.75, 1.0, 1.5, 2.0), (0.0, 0.5, 1.0)))  # a, and b as a share of a


def compare(protocol: str) -> pd.DataFrame:
    sets = {name: {"dataset": name, "split": split, "limit": 1000} for name, split in VALIDATION[protocol].items()}
    overrides = {f"data.ood.validation_{name}": source for name, source in sets.items()}
    fit_cache = fitter_of(experiment_of(protocol, "quick", overrides), "energy_flow")
    cell, fold = fit_cache.plan.cells[0], fit_cache.plan.folds[0]
    fitted = fit_cache.ready(cell)
    extractor = fitted.batch_builder.extractors[0]
    held, *others = (
        to_inputs(samples, extractor.shape, extractor.accelerator)
        for samples in (fold.holdout, *(fold.tests[f"validation_{name}"].samples for name in sets))
    )
    inside, *outside = (
        torch.cat([extractor.compute_outputs(part).logits for part in images.split(128)])
        for images in (held, *others, *(alter(held) for alter in ALTERED.values()))
    )

    def auroc(score: Callable[[Tensor], Tensor]) -> list[float]:
        with torch.no_grad():
            pairs = [(np.repeat([0, 1], [len(inside), len(o)]), score(torch.cat([inside, o])).cpu()) for o in outside]
        return [100 * oodbench.compute_metrics(*pair)["auroc"] for pair in pairs]

    def form(density: float, background: float) -> Callable[[Tensor], Tensor]:
        prototype = dataclasses.replace(cell.row.detector, **{"density": density, "background": background})
        detector = cast(EnergyFlow, fit_cache.variant(cell, fitted, prototype).detector)
        return lambda logits: detector.score(oodbench.Batch(logits, {"outputs": [oodbench.Outputs(logits, logits)]}))

    flow = cast(EnergyFlow, fitted.detector).log_density
    results = {"logit_flow": auroc(lambda logits: -flow(logits)), "energy": auroc(lambda logits: -logits.logsumexp(1))}
    results |= {f"a={a:g} b={a * share:g}": auroc(form(a, a * share)) for a, share in FORMS}
    return pd.DataFrame(results, [*sets, *ALTERED]).T


if __name__ == "__main__":
    table = pd.concat({protocol: compare(protocol) for protocol in VALIDATION}, axis=1)
    shortfall = (table.loc[["logit_flow", "energy"]].max() - table).max(axis=1)
    table["all", "mean"], table["all", "worst shortfall"] = table.mean(axis=1), shortfall
    print(table.sort_values(("all", "mean"), ascending=False).round(2).to_string())
