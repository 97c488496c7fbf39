"""The sections of a leaderboard that are about its classifiers."""

from collections.abc import Iterator

from oodbench.protocol.schema import BACKBONE
from oodbench.report.content import document as doc
from oodbench.report.content.run_results import RunResults
from oodbench.report.content.text import NONE, value_of, with_spread
from oodbench.set_names import ID_SET

METRICS = ("mistake_auroc", "aurc", "excess_aurc")


def by_model(board: RunResults) -> Iterator[doc.Block]:
    """Yields a table of detectors by models, for the entries that sweep over `backbone`."""
    cells: dict[str, dict[str, str]] = {}
    for row in board.record.rows:
        if BACKBONE in row.swept:
            others = ",".join(f"{key}={value}" for key, value in row.swept.items() if key != BACKBONE)
            line = cells.setdefault(f"{row.entry}[{others}]" if others else row.entry, {})
            line[" + ".join(row.backbones)] = with_spread(board.main(row.name)) if row.status == "ok" else row.status
    if cells:
        models = list(dict.fromkeys(model for line in cells.values() for model in line))
        yield doc.Heading("Detectors by models")
        rows = [[name, *(line.get(model, NONE) for model in models)] for name, line in cells.items()]
        yield doc.Table(["Detector", *models], rows)
        yield doc.Paragraph(
            f"AUROC on {board.headline_title}, with the standard deviation if there are several seeds. "
            "The ranking says what each model had access to."
        )


def mistakes(board: RunResults) -> Iterator[doc.Block]:
    names = [name for name in board.ranked if board.get(name, ID_SET, "aurc")]
    if names:
        yield doc.Heading("The classifier's own mistakes")
        rows = [[name, *(value_of(board.get(name, ID_SET, metric)) for metric in METRICS)] for name in names]
        yield doc.Table(["Detector", *map(doc.Notation, ("AUROC ↑", "AURC ↓", "Excess AURC ↓"))], rows)
        yield doc.Paragraph(
            "In percent, on the in-distribution test samples alone, without intervals. AUROC is for telling the "
            "misclassified ones from the rest. AURC is the mean error rate as the highest scores are set aside."
        )
