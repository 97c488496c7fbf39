"""Metrics that a protocol may ask for in addition to the built-in ones."""

import oodbench


@oodbench.hookimpl
def oodbench_metrics() -> dict[str, str]:
    return {
        "aupr_out_trapezoid": "oodbench_metrics.trapezoid:AUPR_OUT",
        "aupr_in_trapezoid": "oodbench_metrics.trapezoid:AUPR_IN",
    }
