"""Gathers all the data of a protocol."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from oodbench.cache.digests import digest
from oodbench.cache.entries import say_disk_needed
from oodbench.contract.dataset import Archive, Records
from oodbench.data import decoding
from oodbench.data.folds import crossvalidation
from oodbench.data.folds.splits import ROLES, Fold, check_overlap, exclusive_pairs, make_fold
from oodbench.data.images import depth
from oodbench.data.images.framing import located_input
from oodbench.data.labels.rows import find_labels
from oodbench.data.parts import leaks, source_parts
from oodbench.data.parts.locating import Locating
from oodbench.data.parts.samples import Parts
from oodbench.data.pixels import kept_bytes
from oodbench.data.sources.downloading import address
from oodbench.data.sources.finding import Missing, Sources
from oodbench.errors import InputError
from oodbench.protocol.paths import locate
from oodbench.protocol.schema import Data, Input, LabelTable, Protocol, ShiftedSource, Source


@dataclass
class LoadedData:
    folds: list[Fold] = field(default_factory=list)  # empty in a dry run that lacks downloads
    sources: dict[str, dict[str, Any]] = field(default_factory=dict)  # as run.json describes them
    not_run: dict[str, str] = field(default_factory=dict)  # optional sets, with the reason
    downloads: dict[str, Archive] = field(default_factory=dict)  # left undone by a dry run
    notes: list[str] = field(default_factory=list)
    parts: Parts | None = None
    divisions: list[crossvalidation.FoldIndices] = field(default_factory=list)
    located: list[dict[str, Any]] = field(default_factory=list)  # the locator's figures for each fold
    warnings: list[str] = field(default_factory=list)

    def fingerprint(self) -> str:
        """Returns a digest that is equal for runs whose rows can be compared: the same samples in each role."""
        return digest(
            [[getattr(fold, role).digest() for role in ROLES] for fold in self.folds],
            [{name: test.samples.digest() for name, test in fold.tests.items()} for fold in self.folds],
        )[:16]


def prepare(
    protocol: Protocol, sources: Sources, dry_run: bool = False, locating: Locating | None = None
) -> LoadedData:
    """Everything is looked for before anything is downloaded or decoded."""
    protocol = protocol.model_copy(update={"input": located_input(protocol.input, sources.data)})
    if protocol.data.table:
        try:
            return _cross_validation(protocol, protocol.data.table, sources, locating, dry_run)
        except InputError as error:
            raise InputError(f"data.table: {error}") from error
    prepared = LoadedData()
    wanted = protocol.data.sources()
    found: dict[str, Records | Archive] = {}
    for key, source in wanted.items():
        with _about(key, source, prepared):
            found[key] = sources.find(source)
    records: dict[str, Records] = {}
    archives: dict[str, set[Archive]] = {}  # the Parquet files of a set's splits share a name, and are listed as one
    for key, item in found.items():
        with _about(key, wanted[key], prepared):
            if isinstance(item, Archive) and dry_run:
                name = f"{wanted[key].dataset}/{item.name}"
                archives.setdefault(name, set()).add(item)
                prepared.downloads[name] = Archive(item.name, sum(archive.megabytes for archive in archives[name]))
            else:
                records[key] = item if isinstance(item, Records) else sources.download(wanted[key])
    if len(prepared.not_run) == len(protocol.data.ood):
        name, reason = next(iter(prepared.not_run.items()))
        raise InputError(f"data.ood: none of the sets is here, so there is nothing to detect. {name}: {reason}")
    if prepared.downloads:
        return prepared
    _refuse_overlapping_slices(protocol.data, records, sources.data)
    counts = {key: min(len(item.items), wanted[key].limit or len(item.items)) for key, item in records.items()}
    kept = sum(kept_bytes(records[key].items, count, protocol.input) for key, count in counts.items())
    say_disk_needed(kept, "its decoded samples")
    for each in protocol.data.for_each or [""]:
        loaded = {}
        for key, item in records.items():
            with _about(key, wanted[key], prepared):
                seed, keep_folds = protocol.data.seed, protocol.data.keep_folds
                loaded[key] = decoding.load(item, wanted[key], _input_of(wanted[key], protocol), seed, each, keep_folds)
            entry = prepared.sources.setdefault(key, _describe(wanted[key], item, sources))
            entry["used"] += len(loaded[key])
            entry["hash"] = digest(entry["hash"], loaded[key].digest())
        prepared.notes += check_overlap(loaded)
        own = [key for key, item in records.items() if source_parts.are_own_files(wanted[key], item.items)]
        if "train" in own:
            loaded["train"] = source_parts.with_copies_joined(loaded["train"])
            for role in (role for role in ("validation", "test") if role in own):
                prepared.notes += source_parts.check_unseen(loaded["train"], loaded[role], role, wanted["train"])
        prepared.folds.append(make_fold(each, protocol.data, loaded))
    for key, item in records.items():
        prepared.warnings += [f"data.{key}: {text}" for text in depth.warnings(item.items, protocol.input)]
        if skipped := item.skipped:
            names = ", ".join(skipped if len(skipped) <= 5 else [*skipped[:5], "..."])
            prepared.notes.append(f"data.{key}: skipped {len(skipped):,} that are not samples ({names}).")
    return prepared


def _refuse_overlapping_slices(data: Data, records: dict[str, Records], data_folder: Path) -> None:
    """Refuses two roles that could draw the same sample from a sliced source, whatever their limits."""
    wanted = data.sources()

    def origin(source: Source) -> object:
        return locate(source.path, data_folder).resolve() if source.path else source.label

    for first, second in exclusive_pairs(records):
        one = wanted[first]
        other = wanted[second]
        if origin(one) != origin(other) or not (one.slice or other.slice):
            continue
        starts, stops = zip(one.slice or (0, 1), other.slice or (0, 1), strict=True)
        if max(starts) >= min(stops):
            continue
        for each in data.for_each or [""]:
            here = decoding.select(records[first], one, data.seed, each)
            there = decoding.select(records[second], other, data.seed, each)
            if len(np.intersect1d(here, there)):
                raise InputError(
                    f"data.{first} and data.{second} both take {one.label} from {max(starts):g} to {min(stops):g}. "
                    "Give them slices that do not overlap, such as `slice: [0, 0.1]` and `slice: [0.1, 1]`."
                )


def _input_of(source: Source, protocol: Protocol) -> Input:
    if isinstance(source, ShiftedSource) and source.resize_to:
        return protocol.input.model_copy(update={"resize_to": source.resize_to})
    return protocol.input


def fetch_table(
    table: LabelTable, sources: Sources, locating: Locating | None, dry_run: bool = False
) -> tuple[LabelTable, dict[str, Archive]]:
    """Downloads the table and the locator's files. Returns the table as it lies here, and what a dry run left out."""
    downloads: dict[str, Archive] = {}

    def get(path: Path, url: str) -> Path:
        local = sources.local_file(path, url)
        if dry_run and not sources.offline and not local.exists():
            downloads[address(url)] = Archive(path.name, 0)
            return local
        return sources.file(path, url)

    if table.url and table.root:
        if not (root := locate(table.root, sources.data)).is_dir():
            raise InputError(f"{root} does not exist. {table.by_hand}".strip())
        table = table.model_copy(update={"path": str(get(locate(table.path, sources.data), table.url))})
    if locating:
        locating.locator.fetch(get)
    return table, downloads


def _cross_validation(
    protocol: Protocol, table: LabelTable, sources: Sources, locating: Locating | None, dry_run: bool
) -> LoadedData:
    local, downloads = fetch_table(table, sources, locating, dry_run)
    if downloads:
        return LoadedData(downloads=downloads)
    generated = sources.generate(table.generator, table.images, protocol.data.seed) if table.generator else None
    labels = find_labels(local, sources.data, generated)
    say_disk_needed(kept_bytes(list(labels.files), len(labels.files), protocol.input), "its decoded samples")
    parts = Parts(labels, table, protocol.input, protocol.data.keep_folds)
    warnings = depth.warnings(parts.labels.files, protocol.input)
    try:
        leaks.refuse_contrary_labels(parts)
        leaks.refuse_unnamed_parts(parts)
        divisions = crossvalidation.divide(parts, protocol.data)
    except InputError as error:  # images that keep few grey levels can come out identical
        raise InputError(" Also, ".join([str(error), *parts.about_joining(), *warnings])) from error
    notes = [f"data.table: {note}" for note in [*parts.notes(), *labels.left_out_notes()]]
    prepared = LoadedData(notes=notes, parts=parts, divisions=divisions)
    prepared.warnings = [f"data.table: {text}" for text in warnings]
    if locating and not dry_run:
        for fold, facts in (locating.fold(parts, division) for division in prepared.divisions):
            prepared.folds.append(fold)
            prepared.located.append(facts)
    else:
        rows = parts.as_labelled()
        prepared.folds = [crossvalidation.make_fold(parts, rows, division) for division in prepared.divisions]
    for role, label in (("good", 0), ("bad", 1)):
        samples = parts.whole[parts.whole.labels == label]
        counts = {"used": len(samples), "available": len(samples), "hash": samples.digest()}
        counts["official"] = table.official.get("bad" if label else "good")
        prepared.sources[role] = {"source": table.generator or str(table.path), "credit": table.credit, **counts}
        if table.generator:
            prepared.sources[role]["synthetic"] = True
    if table.made_up_defects:
        prepared.sources["bad"] = prepared.sources["good"] | {"source": "made-up defects", "synthetic": True}
    return prepared


@contextmanager
def _about(key: str, source: Source, prepared: LoadedData) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if not (isinstance(error, Missing) and getattr(source, "optional", False)):
            raise InputError(f"data.{key}: {error}") from error
        prepared.not_run[key.removeprefix("ood.")] = str(error)


def _describe(source: Source, records: Records, sources: Sources) -> dict[str, Any]:
    dataset = sources.dataset(source)
    return {
        "source": source.title,
        "credit": dataset.credit,
        "used": 0,
        "available": len(records.items),
        "official": dataset.sizes.get(str(source.split)),
        "hash": "",
    }
