"""Likelihood ratios of autoregressive models."""

import oodbench


@oodbench.hookimpl
def oodbench_detectors() -> dict[str, str]:
    return {
        "likelihood_ratio": "oodbench_likelihood.ratio:LikelihoodRatio",
    }
