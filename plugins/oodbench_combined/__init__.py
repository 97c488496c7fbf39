"""A detector that joins the scores of others."""

import oodbench


@oodbench.hookimpl
def oodbench_detectors() -> dict[str, str]:
    return {"combined": "oodbench_combined.combined:Combined"}
