"""Detectors that read a frozen network."""

from typing import Any

import oodbench


@oodbench.hookimpl
def oodbench_detectors() -> dict[str, str]:
    return {
        "msp": "oodbench_posthoc.logits:Msp",
        "temperature_msp": "oodbench_posthoc.logits:TemperatureMsp",
        "energy": "oodbench_posthoc.logits:Energy",
        "maxlogit": "oodbench_posthoc.logits:MaxLogit",
        "gen": "oodbench_posthoc.logits:Gen",
        "mcm": "oodbench_posthoc.mcm:Mcm",
        "ensemble": "oodbench_posthoc.logits:Ensemble",
        "odin": "oodbench_posthoc.odin:Odin",
        "mahalanobis": "oodbench_posthoc.mahalanobis:Mahalanobis",
        "relative_mahalanobis": "oodbench_posthoc.mahalanobis:RelativeMahalanobis",
        "knn": "oodbench_posthoc.knn:Knn",
        "vim": "oodbench_posthoc.vim:Vim",
        "react": "oodbench_posthoc.shaping:React",
        "ash": "oodbench_posthoc.shaping:Ash",
        "scale": "oodbench_posthoc.shaping:Scale",
        "adascale": "oodbench_posthoc.adascale:AdaScale",
        "iodin": "oodbench_posthoc.odin:InvariantOdin",
        "mahalanobis_pp": "oodbench_posthoc.mahalanobis:MahalanobisPlusPlus",
        "ssd": "oodbench_posthoc.mahalanobis:Ssd",
        "nnguide": "oodbench_posthoc.knn:NnGuide",
        "relation": "oodbench_posthoc.knn:Relation",
        "residual": "oodbench_posthoc.vim:Residual",
        "fdbd": "oodbench_posthoc.geometry:Fdbd",
        "nci": "oodbench_posthoc.geometry:Nci",
        "cfood": "oodbench_posthoc.cfof:Cfood",
        "dropout": "oodbench_posthoc.dropout:Dropout",
        "gram": "oodbench_posthoc.gram:Gram",
    }


@oodbench.hookimpl
def oodbench_starters(facts: Any) -> dict[str, Any]:
    return {
        "detectors": [{"use": "knn", "backbone": "r18", "params": {"k": 1}, "why": "whole-image features; the fastest"}]
    }
