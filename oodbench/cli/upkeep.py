"""The commands `evaluate` and `update`, which keep a bundle right."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option
from typer.core import TyperCommand

from oodbench.cli.options import (
    Annotations,
    AsJson,
    Bad,
    BundleFile,
    Device,
    Encoding,
    FileColumn,
    Good,
    GroupColumn,
    GroupPattern,
    LabelColumn,
    NoHeader,
    Plugins,
    Unlabelled,
    listed,
)
from oodbench.cli.output import print_table
from oodbench.cli.terminal import echo
from oodbench.wording import printable

if TYPE_CHECKING:
    from oodbench.line.bundle.record import AurocRecord, RateRecord
    from oodbench.line.upkeep.evaluation import Evaluation

SHOWN_FILES = 5  # of the false alarms, and of the misses


def evaluate(
    bundle: BundleFile,
    labelled: Annotated[Path, Argument(help="A folder of good and bad images, or a table of labels, as for init.")],
    out: Annotated[Path | None, Option(help="Also write each image's verdict and label to this CSV file.")] = None,
    good: Good = None,
    bad: Bad = None,
    unlabelled: Unlabelled = None,
    group_pattern: GroupPattern = None,
    file_column: FileColumn = None,
    label_column: LabelColumn = None,
    group_column: GroupColumn = None,
    category: Annotated[str | None, Option(help="The category to measure on, if the data has several.")] = None,
    encoding: Encoding = None,
    no_header: NoHeader = False,
    annotations: Annotations = None,
    plugins: Plugins = None,
    device: Device = None,
    as_json: AsJson = False,
) -> None:
    """Measure a bundle's mistakes on newly labelled parts. The exit status is 1 if they are worse than its card's."""
    from oodbench.line.upkeep.evaluate import evaluate as evaluate_bundle

    evaluation = evaluate_bundle(
        bundle,
        labelled,
        out=out,
        good=listed(good),
        bad=listed(bad),
        unlabelled=listed(unlabelled),
        file_column=file_column,
        label_column=label_column,
        group_column=group_column,
        group_pattern=group_pattern,
        category=category,
        encoding=encoding,
        header=not no_header,
        annotations=annotations,
        plugins=plugins or (),
        device=device,
    )
    if as_json:
        echo(json.dumps(evaluation.to_dict(), indent=1))
    else:
        _print_evaluation(evaluation)
    if evaluation.finding == "worse":
        raise Exit(1)


def _print_evaluation(evaluation: "Evaluation") -> None:
    rows = []
    for rate in evaluation.rates:
        rows.append((rate.name, _count(rate.measured), _share(rate.measured), _share(rate.promised)))
    auroc = evaluation.auroc_check
    rows.append(("AUROC", "", _auroc(auroc.measured), _auroc(auroc.promised)))
    print_table(["", "Count", "Measured (95% interval)", "On the card"], rows)
    for mistakes, files in (("false alarms", evaluation.false_alarms), ("misses", evaluation.misses)):
        if files:
            echo(f"The worst {mistakes}:", *map(printable, files[:SHOWN_FILES]), sep="\n  ")
    for note in evaluation.notes:
        echo(f"Note: {note}")
    echo(_finding_in_words(evaluation) + _unpromised_in_words(evaluation) + _most_pass_in_words(evaluation))


def _finding_in_words(evaluation: "Evaluation") -> str:
    finding = evaluation.finding
    rates = [rate for rate in evaluation.rates if rate.decides or rate.broken]
    if finding == "as promised":
        rates = [rate for rate in rates if rate.promised]
    names = [rate.name.lower() for rate in rates if rate.finding == finding]
    if evaluation.auroc_check.finding == finding:
        names.append("AUROC")
    figures = "; ".join(names)
    if finding == "worse":
        remedy = "`update` can learn false alarms. For misses, add those parts to your data, and run again."
        return f"Worse than promised: {figures}. Look at those images. {remedy}"
    if evaluation.is_flattered:
        return "Too few to tell: an update may have learnt this data's mistakes. Evaluate on newer parts alone."
    if finding == "too few to tell":
        return f"Too few to tell: {figures}. These may be much worse than on the card. Label more parts, as they come."
    return f"As promised: {figures}."


def _unpromised_in_words(evaluation: "Evaluation") -> str:
    sentences = []
    for rate in evaluation.rates:
        if rate.decides and rate.measured and not rate.promised:
            sentences.append(f" The card promises nothing on {rate.name.lower()}, which are {_count(rate.measured)}.")
    return "".join(sentences)


def _most_pass_in_words(evaluation: "Evaluation") -> str:
    counts = [f"{_count(rate.measured)} {rate.bad_parts}" for rate in evaluation.mostly_missed]
    return f" Most bad parts pass: {'; '.join(counts)}." if counts else ""


def _auroc(auroc: "AurocRecord | None") -> str:
    from oodbench.report.content.text import with_interval

    return with_interval(auroc.to_dict()) if auroc else "unknown"


def _count(rate: "RateRecord | None") -> str:
    return f"{rate.events:,} of {rate.samples:,}" if rate else "none to count"


def _share(rate: "RateRecord | None") -> str:
    if not rate:
        return "unknown"
    if not rate.value:
        return f"0.0% (up to {rate.high:.1%}, one-sided)"
    return f"{rate.value:.1%} ({rate.low:.1%} to {rate.high:.1%})"


class SeveralValues(TyperCommand):
    """Reads `--good a b` as `--good a --good b`, so that a shell's patterns work."""

    OPTIONS = ("--good", "--bad", "--calibrate-on", "--known-bad")

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spelt_out: list[str] = []
        open_option = None  # the one that the next value belongs to
        for word in args:
            if word.startswith("--"):
                open_option = word if word in self.OPTIONS else None
            elif open_option and spelt_out[-1] != open_option:
                spelt_out.append(open_option)
            spelt_out.append(word)
        return super().parse_args(ctx, spelt_out)


def update(
    bundle: BundleFile,
    out: Annotated[Path, Option(metavar="NEW", help="The bundle to write. The old one stays as it is.")],
    good: Annotated[
        list[Path] | None, Option(metavar="PATH...", help="Good images to learn from, or folders or tables of them.")
    ] = None,
    bad: Annotated[
        list[Path] | None, Option(metavar="PATH...", help="Bad images to learn from, if the detector uses such.")
    ] = None,
    calibrate_on: Annotated[
        list[Path] | None, Option(metavar="PATH...", help="Ordinary good images that only set the threshold.")
    ] = None,
    known_bad: Annotated[
        list[Path] | None, Option(metavar="PATH...", help="Bad images that only show what the update does to them.")
    ] = None,
    confirm: Annotated[bool, Option("--confirm", help="Take the good images as good even if they look bad.")] = False,
    onnx: Annotated[Path | None, Option(metavar="FILE.onnx", help="Also write an ONNX file, in floats.")] = None,
    plugins: Plugins = None,
    device: Device = None,
) -> None:
    """Teach a bundle new images without the original data."""
    from oodbench.line.bundle import card
    from oodbench.line.upkeep.update import update as update_bundle

    manifest = update_bundle(
        bundle,
        out,
        good=good or (),
        bad=bad or (),
        calibrate_on=calibrate_on or (),
        known_bad=known_bad or (),
        confirm=confirm,
        onnx=onnx,
        plugins=plugins or (),
        device=device,
    )
    echo(*card.lines(manifest), sep="\n")
    echo(f"Wrote {out}, and {onnx} in floats." if onnx else f"Wrote {out}.")
