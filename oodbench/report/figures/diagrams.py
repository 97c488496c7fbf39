"""The figures that detectors draw of themselves, from the points in diagrams.parquet."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from oodbench.report.content.run_results import RunResults
from oodbench.report.figures.layout import Chart, add_legend, panels
from oodbench.set_names import ID_SET

_POINTS = {"marker": ".", "linestyle": "", "markersize": 4, "alpha": 0.6}
_IN_FRONT = {"color": "black", "zorder": 3}


def diagrams(run: RunResults, table: pd.DataFrame | None) -> Iterator[Chart]:
    """Yields a figure for each row that has points, with a curve or a cloud for each set."""
    if table is None:
        return
    for number, (name, own) in enumerate(table.groupby("detector", sort=False), 1):
        about = run.rows[name].diagram
        assert about, "a row that has points also names their axes"
        figure, (axes,) = panels(1, 3.6)
        labels = []
        for set_name, points in own.groupby("set", sort=False):
            style: dict[str, Any] = dict(_POINTS) if about.kind == "points" else {}
            if set_name == ID_SET:
                style |= _IN_FRONT
            axes.plot(points["x"], points["y"], **style)
            labels.append("in-distribution" if set_name == ID_SET else set_name)
        axes.set(title=name, xlabel=about.x_label, ylabel=about.y_label)
        add_legend(figure, axes.lines, labels)
        yield Chart(f"diagram-{number}", f"{name}: {about.y_label} against {about.x_label}", figure)
