"""Industrial anomaly detectors that learn from good parts alone and give heat maps."""

from importlib.util import find_spec
from typing import Any

import oodbench


@oodbench.hookimpl
def oodbench_detectors() -> dict[str, str]:
    return {
        "patchcore": "oodbench_anomaly.patches:PatchCore",
        "padim": "oodbench_anomaly.patches:Padim",
        "stfpm": "oodbench_anomaly.stfpm:Stfpm",
        "autoencoder": "oodbench_anomaly.autoencoder:Autoencoder",
        "dfm": "oodbench_anomaly.others:Dfm",
        "dfkde": "oodbench_anomaly.others:Dfkde",
        "fre": "oodbench_anomaly.others:Fre",
        "fastflow": "oodbench_anomaly.others:Fastflow",
        "reverse_distillation": "oodbench_anomaly.others:ReverseDistillation",
    }


@oodbench.hookimpl
def oodbench_starters(facts: Any) -> dict[str, Any]:
    missing = not find_spec("anomalib")
    why = "needs the extra 'anomaly'" if missing else "learns from good parts alone; gives heat maps"
    names = ["patchcore", "padim", *["stfpm"] * facts.gpu]
    return {"detectors": [{"use": name, "backbone": "r18", "why": why, "off": missing} for name in names]}
