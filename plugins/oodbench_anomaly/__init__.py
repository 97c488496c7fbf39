"""Industrial anomaly detectors that learn from good parts alone and give heat maps."""

import oodbench


@oodbench.hookimpl
def oodbench_detectors() -> dict[str, str]:
    return {
        "patchcore": "oodbench_anomaly.patches:PatchCore",
        "padim": "oodbench_anomaly.patches:Padim",
        "stfpm": "oodbench_anomaly.stfpm:Stfpm",
        "autoencoder": "oodbench_anomaly.autoencoder:Autoencoder",
    }
