"""Normalizing flows on a classifier's logits."""

import oodbench


@oodbench.hookimpl
def oodbench_detectors() -> dict[str, str]:
    return {
        "logit_flow": "oodbench_flow.detectors:LogitFlow",
        "energy_flow": "oodbench_flow.detectors:EnergyFlow",
    }
