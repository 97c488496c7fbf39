"""`init`, `export` and `score`."""

import re
import shlex
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from oodbench.cli.options import Data, Device, Encoding, NoHeader, Offline, Plugins
from oodbench.errors import InputError

FileColumn = Annotated[str | None, Option(metavar="NAME", help="The table's column of file names, if not found.")]
LabelColumn = Annotated[str | None, Option(metavar="NAME", help="The table's column of labels, if not found.")]
GroupColumn = Annotated[
    str | None, Option(metavar="NAME", help="The table's column that says which part an image shows, if not found.")
]
BundleFile = Annotated[Path, Argument(help="A bundle from `oodbench export`.")]
Good = Annotated[str, Option(metavar="A,B", help="The labels or subfolders that mean good.")]
Bad = Annotated[str, Option(metavar="A,B", help="The labels or subfolders that mean bad. Default: the rest.")]
Unlabelled = Annotated[str, Option(metavar="A,B", help="Labels or subfolders to leave out.")]
GroupPattern = Annotated[
    str | None, Option(metavar="REGEX", help="Finds the part in each file's name, such as '^(.+)_'.")
]


def init(
    path: Annotated[Path, Argument(help="A folder of images, or a table of labels.")],
    out: Annotated[Path | None, Option(help="The protocol to write. Default: NAME.yaml, here.")] = None,
    good: Good = "",
    bad: Bad = "",
    group_pattern: GroupPattern = None,
    file_column: FileColumn = None,
    label_column: LabelColumn = None,
    group_column: GroupColumn = None,
    force: Annotated[bool, Option("--force", help="Replace the protocol if it exists.")] = False,
    minutes: Annotated[float, Option(help="The time that the run may take, which limits the input's size.")] = 10,
    unlabelled: Unlabelled = "",
    encoding: Encoding = None,
    no_header: NoHeader = False,
    bands: Annotated[str, Option(metavar="1,2,3", help="One or three of the images' bands, if they have more.")] = "",
    page: Annotated[int | None, Option(help="The page to read, if the files have several.")] = None,
) -> None:
    """Look at your images and write a protocol that compares detectors on them."""
    from oodbench.init.draft import init as draft

    name = path.resolve().parent.name if path.stem.lower() in ("labels", "metadata") else path.resolve().stem
    out = out or Path(re.sub(r"[^\w-]+", "_", name or "parts") + ".yaml")
    if out.exists() and not force:
        raise InputError(f"{out} exists. Choose another --out, or replace it with --force.")
    if not all(band.isdecimal() for band in listed(bands)):
        raise InputError(f"--bands takes numbers, such as 1,2,3, not '{bands}'.")
    reading = {"bands": [int(band) for band in listed(bands)] or None, "page": page}
    columns = {"file": file_column, "label": label_column, "group": group_column}
    of_tables = {"encoding": encoding, "header": not no_header}
    options: dict[str, Any] = {"minutes": minutes, "unlabelled": listed(unlabelled), "reading": reading, **of_tables}
    for line in draft(path, out, listed(good), listed(bad), columns, group_pattern, **options):
        print(line)
    print(f"Wrote {out}. Next: oodbench run {shlex.quote(str(out))}")


def listed(text: str) -> list[str]:
    """Returns the words of an option such as `a,b`."""
    return [word.strip() for word in text.split(",") if word.strip()]


def export(
    run: Annotated[Path, Argument(metavar="RUN_DIR", help="A run directory.")],
    detector: Annotated[str, Argument(help="A row of its leaderboard.")],
    out: Annotated[Path, Option(metavar="FILE", help="The bundle to write, or an ONNX file if it ends in .onnx.")],
    false_alarm: Annotated[
        float | None, Option(help="Share of the good that may be flagged. Default: the protocol's, usually 0.05.")
    ] = None,
    recall: Annotated[float | None, Option(help="Instead: the share of the bad that must be caught.")] = None,
    youden: Annotated[bool, Option("--youden", help="Instead: the largest recall minus false alarms.")] = False,
    calibration: Annotated[
        float | None,
        Option(help="After cross-validation: the share of parts that set the threshold. Default: 0.2 to 0.5."),
    ] = None,
    seed: Annotated[int | None, Option(help="The seed whose fit is written. Default: the row's first.")] = None,
    fold: Annotated[str | None, Option(help="The category or class, if the run has a detector for each.")] = None,
    plugins: Plugins = None,
    data: Data = None,
    root: Annotated[Path | None, Option(help="The protocol's folder, if it has moved since the run.")] = None,
    device: Device = None,
    offline: Offline = False,
    per: Annotated[
        str, Option(metavar="image|part", help="Count the rates in images, or in parts: flagged if any image is.")
    ] = "image",
    review: Annotated[
        float | None, Option(help="Share of the good that may get the verdict review, in a band below the threshold.")
    ] = None,
    no_frame_check: Annotated[
        bool, Option("--no-frame-check", help="Score blank, dark, blurred and misshapen frames like any other.")
    ] = False,
    no_images: Annotated[
        bool, Option("--no-images", help="Leave out the held-out images with which `update` sets a new threshold.")
    ] = False,
) -> None:
    """Write a detector of a run as one file, with its preprocessing and threshold."""
    from oodbench.deploy import card
    from oodbench.deploy.export import export as write

    manifest = write(
        run,
        detector,
        out,
        false_alarm=false_alarm,
        recall=recall,
        youden=youden,
        per=per,
        calibration=calibration,
        seed=seed,
        fold=fold,
        plugins=plugins or (),
        data=data,
        root=root,
        device=device,
        offline=offline,
        review=review,
        frame_check=not no_frame_check,
        images=not no_images,
    )
    step = f"Next: oodbench score {shlex.quote(str(out))} FOLDER --out scores.csv"
    if manifest.get("onnx"):
        outputs = "`bad`, `review` and `frame_ok`" if review else "`bad` and `frame_ok`"
        step = f"ONNX Runtime runs it: give it `image`, and read {outputs}."
    print(*card.lines(manifest), f"Wrote {out}. {step}", sep="\n")


def score(
    bundle: BundleFile,
    paths: Annotated[
        list[Path] | None, Argument(metavar="PATH...", help="Images, folders of them, or tables of rows.")
    ] = None,
    out: Annotated[Path, Option(help="The CSV file to write.")] = Path("scores.csv"),
    overlays: Annotated[Path | None, Option(metavar="DIR", help="Also draw each heat map into this folder.")] = None,
    plugins: Plugins = None,
    device: Device = None,
    batch_size: Annotated[int | None, Option(help="Images scored at once. Default: by device and image size.")] = None,
    encoding: Encoding = None,
    extra: Annotated[str, Option(metavar="warning,boxes", help="Add these as last columns.")] = "",
    watch: Annotated[
        Path | None,
        Option(metavar="FOLDER", help="In place of PATH: judge its images as they arrive, and add to --out."),
    ] = None,
) -> None:
    """Give each image a score, a p-value and a verdict: good, review, bad or error."""
    from oodbench import progress
    from oodbench.deploy import verdicts, watching
    from oodbench.deploy.bundle import load
    from oodbench.store.outputs import refuse_input

    if bool(paths) == bool(watch):
        raise InputError("Give either images, folders or tables to score, or --watch FOLDER.")
    refuse_input("--out", out, [bundle, *(paths or ()), *(plugins or ())])
    if not watch:
        verdicts.check_target(out)
    with progress.shown(), load(bundle, plugins=plugins or (), device=device, batch_size=batch_size) as loaded:
        if watch:
            for verdict in watching.watch(loaded, watch, out, overlays, listed(extra)):
                print(f"{verdict.verdict:6} {verdict.file} {verdict.feature} {verdict.error}".rstrip(), flush=True)
            return
        counts = verdicts.write_verdicts(loaded, paths or (), out, overlays, encoding, listed(extra))
    review = f"{counts['review']:,} for review, " if counts["review"] else ""
    print(f"{counts['good']:,} good, {review}{counts['bad']:,} bad, {counts['error']:,} with an error. Wrote {out}.")
    if counts["error"]:
        raise typer.Exit(1)
