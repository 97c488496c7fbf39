"""What a reader must know before trusting a leaderboard. Plain text, for documents and the terminal alike."""

from collections import defaultdict
from collections.abc import Iterator

from oodbench.report.content.run_results import RunResults
from oodbench.run_directory.records import BackboneRecord, LabelReviewRecord, RowRecord, RunRecord
from oodbench.stats.intervals.delong import CHANCE
from oodbench.stats.metrics.registry import AUROC
from oodbench.stats.thresholds.conformal import least_samples, supported_rate
from oodbench.stats.thresholds.variants import FEWEST_PARTS
from oodbench.wording import join

NEAR_CHANCE = 0.15  # share of the way from guessing to perfect
_NEEDED = {  # by what a metric reads
    "scores": "which must be defined for every seed and fold",
    "verdicts": "which needs a threshold",
    "mistakes": "which needs one classifier of the test set's classes",
    "heat_maps": "which needs heat maps and masks",
}
_PURPOSES = {  # of the keys below `data` that are roles, and not names of sets
    "train": "for training",
    "validation": "for validation",
    "outliers": "as outliers",
    "tuning": "for tuning",
    "test": "for testing",
}


def warnings(run: RunResults) -> list[str]:
    """Returns what has gone wrong, or looks as if it had."""
    record = run.record
    found = [f"{row.name} failed: {row.reason}" for row in record.rows if row.status == "failed"]
    found += record.warnings
    found += _worse_than_chance(run)
    found += _missed_by_the_locator(record)
    advice = "Check its weights, its mean and std, and the order of the classes."
    found += [f"{fact} {advice}" for fact in _backbones_near_chance(record)]
    return list(dict.fromkeys(found))


def for_a_caption(run: RunResults) -> Iterator[str]:
    """Yields what the reader of a paper must know. Causes of failures and advice are for the author alone."""
    yield from caveats(run)
    yield from _subsets(run)
    yield from _shots(run)
    yield from _tuning(run)
    failed = [row.name for row in run.record.rows if row.status == "failed"]
    if failed:
        yield f"Without a result: {join(failed)}."
    yield from _missed_by_the_locator(run.record)
    yield from _backbones_near_chance(run.record)


def _subsets(run: RunResults) -> Iterator[str]:
    """Yields the size of each set that `limit`, `slice` or a choice of classes has cut."""
    folds = len(run.record.folds)
    sizes = []
    for key, source in run.record.data.items():
        used = source.used / folds
        if 0 < used < source.available and not run.parts:
            sizes.append(f"{used:,.0f} {_PURPOSES.get(key) or 'of ' + key.partition('.')[2]}")
    if sizes:
        yield f"Only some samples were used{', on average in each fold' if folds > 1 else ''}: {join(sizes)}."


def _tuning(run: RunResults) -> Iterator[str]:
    """Yields the values that `tune` chose, and where the outliers for that came from."""
    outliers = run.record.data.get("tuning") or run.record.data.get("outliers")
    origin = f", with outliers from {outliers.source}," if outliers else ""
    for row in run.record.finished:
        choices = [", ".join(f"{key} = {value}" for key, value in cell.tuned.items()) for cell in row.cells]
        if any(choices):
            yield f"{row.name} was tuned on validation data{origin} to {'; '.join(dict.fromkeys(choices))}."


def _worse_than_chance(run: RunResults) -> Iterator[str]:
    for name in run.ranked:
        if run.as_chosen(name, AUROC)["ci_high"] < CHANCE:
            yield (
                f"{name} is worse than chance on {run.headline_title}. It is reported as measured; "
                "check that its sign is not reversed (higher must mean more anomalous)."
            )


def _missed_by_the_locator(record: RunRecord) -> Iterator[str]:
    good = sum(fold.missed_good for fold in record.locator)
    bad = sum(fold.missed_bad for fold in record.locator)
    if good or bad:
        counted = "They count as rejected, as on a line: the good ones are false alarms, and the bad ones are caught."
        if not record.counts_missed_rows:
            counted = "They are left out of every figure. Run the protocol again to count them."
        yield f"The locator missed {good} good and {bad} bad test rows. {counted}"


def _backbones_near_chance(record: RunRecord) -> Iterator[str]:
    """A backbone is judged by the worst of its seeds and folds."""
    worst: dict[str, BackboneRecord] = {}
    for backbone in sorted(record.backbones, key=lambda backbone: -(backbone.accuracy or 0)):
        worst[backbone.name] = backbone
    for backbone in worst.values():
        chance = 1 / backbone.classes
        if backbone.accuracy is not None and backbone.accuracy < chance + NEAR_CHANCE * (1 - chance):
            yield f"The backbone {backbone.name} is near chance, at {backbone.accuracy:.1%} accuracy."


def caveats(run: RunResults) -> Iterator[str]:
    """Yields why the figures say less, or something else, than a reader would assume."""
    record = run.record
    if run.synthetic:
        what = "The data is" if record.data["good"].synthetic else "The defects are"
        yield f"{what} synthetic. These figures do not say how a detector does on real defects."
    if run.protocol.trial:
        yield f"The {name_of_trial(run)} only shows that everything runs. Its figures mean little."
    if record.partial_sets:
        yield _partial_copies(run)
    if record.label_review and (record.label_review.relabelled or record.label_review.left_out):
        yield _about_the_review(record.label_review)
    if run.protocol.data.shifted:
        shifted = join(list(run.protocol.data.shifted))
        yield f"Full spectrum: the in-distribution side is the test set together with {shifted}."
    if run.protocol.data.for_each and len(record.folds) > 1:
        yield f"Intervals and tests hold for these {len(record.folds)} splits of the classes, and not for other splits."
    if record.not_run:
        yield f"Not run, for lack of data: {join(record.not_run)}."
    yield from _without_the_ranking_metric(run)


def _without_the_ranking_metric(run: RunResults) -> Iterator[str]:
    wanted = run.protocol.rank_by
    lacking = [name for name in run.ranked if not run.has(name, wanted)]
    if not lacking:
        return
    about = run.metrics[wanted]
    cause = _NEEDED[about.reads]
    if run.ranking == wanted:
        yield f"Not ranked, for lack of {about.title}, {cause}: {join(lacking)}."
    else:
        yield f"No row has {about.title}, {cause}. So rows are ranked by {run.ranking_title}."


def _about_the_review(review: LabelReviewRecord) -> str:
    changes = f"Labels were reviewed: {review.relabelled:,} changed, and {review.left_out:,} left out."
    if not review.tested:
        return f"{changes} No test sample is among them."
    return (
        f"{changes} The test data has {review.tested:,} of them. Test labels that are changed after seeing the scores "
        "make these figures optimistic."
    )


def name_of_trial(run: RunResults) -> str:
    """Returns what to call a run that only tries the pipeline, as it reads after "the"."""
    return f"{run.record.profile} profile" if run.record.profile else "trial"


def _partial_copies(run: RunResults) -> str:
    table = run.protocol.data.table
    if table is None:
        names = [
            f"{run.record.data[key].source} {_PURPOSES[key]}" if key in _PURPOSES else key.partition(".")[2]
            for key in run.record.partial_sets
        ]
        return f"Partial copies, not the official sets: {join(names)}."
    categories = f" It has {join([fold.name for fold in run.record.folds])}." if table.category else ""
    return f"A partial copy, not the whole official set.{categories}"


def remarks(run: RunResults) -> list[str]:
    """Returns the smaller facts about rows, backbones, thresholds and data."""
    found: list[str] = []
    for row in run.record.rows:
        found += _about_a_row(row)
    for backbone in run.record.backbones:
        found += [f"The backbone {backbone.name}: {note}" for note in backbone.notes]
    if run.protocol.data.for_each:
        found.append(f"The folds of for_each are {join([fold.name for fold in run.record.folds])}.")
    found += _tuning(run)
    found += _same_for_every_seed(run)
    found += _shots(run)
    found += _leaving_one_out(run)
    found += _variants_and_order(run)
    found += missing_thresholds(run)
    found += run.record.notes
    return list(dict.fromkeys(found))


def _about_a_row(row: RowRecord) -> Iterator[str]:
    if row.status == "skipped":
        yield f"{row.name} was skipped: {row.reason}."
    for note in row.notes:
        yield f"{row.name}: {note}"


def _same_for_every_seed(run: RunResults) -> Iterator[str]:
    names = [name for name in run.ranked if run.main(name, AUROC)["seeds"] == 1 < len(run.rows[name].seeds)]
    if names:
        yield f"Every seed gave the same scores, so the seeds count as one run, for {join(names)}."


def _shots(run: RunResults) -> Iterator[str]:
    if run.protocol.data.shots:
        shots = join([str(count) for count in run.protocol.data.shots])
        choice = "drawn by its seed"
        if run.protocol.data.shots_in_order:
            choice = "taken by name: the first for seed 0, the next for seed 1, and so on"
        yield f"Each fit had only {shots} of the training samples, {choice}."


def _leaving_one_out(run: RunResults) -> Iterator[str]:
    if run.protocol.has_variants:  # the parts of all variants together set no threshold
        return
    false_alarm = run.protocol.false_alarm
    fewest_parts = {min(cell.calibration_parts for cell in row.cells) for row in run.leaving_one_out}
    for count in sorted(fewest_parts):
        rate = supported_rate(count, false_alarm)
        remark = f"Leave-one-out scores set the threshold. {count} good parts support {rate * 100:.3g}% false alarms"
        if rate > false_alarm:
            remark += f" at best, which is used; {false_alarm * 100:g}% needs {least_samples(false_alarm)}"
        yield f"{remark}."


def _variants_and_order(run: RunResults) -> Iterator[str]:
    if run.protocol.has_variants:
        false_alarm = run.protocol.false_alarm
        yield (
            f"Each variant has its own threshold. With fewer than {least_samples(false_alarm)} held-out good parts it "
            f"is set for more than {false_alarm * 100:g}% false alarms. With fewer than {FEWEST_PARTS} there is none, "
            "and all the variant's parts count as rejected, as on a line."
        )
    table = run.protocol.data.table
    if table and table.order and run.protocol.cross_validates:
        yield f"The folds are consecutive blocks by {join(table.order)}."


def missing_thresholds(run: RunResults) -> Iterator[str]:
    """Yields for each cause the rows that it leaves without a threshold, and what would give them one."""
    names_by_reason = defaultdict(list)
    for row in run.record.finished:
        has_rates = run.get(row.name, run.headline, "false_alarm_rate") is not None
        has_some = has_rates or row.name in run.exported
        if row.no_threshold:
            names_by_reason[row.no_threshold, has_some].append(row.name)
        elif run.is_timed(row.name) and not has_rates:
            names_by_reason["the holdout is too small for the false-alarm rate.", has_some].append(row.name)
    for (reason, has_some), names in names_by_reason.items():
        opening = "In some fits, no" if has_some else "No"
        whose = "" if len(names) == len(run.ranked) else f" for {join(names)}"
        yield f"{opening} threshold is set{whose}: {reason}"
