"""Gathers all the data of a protocol."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from oodbench.contract.dataset import Archive, Records
from oodbench.data import decoding
from oodbench.data.crossvalidation import make_folds
from oodbench.data.parts import read_parts
from oodbench.data.sources import Missing, Sources
from oodbench.data.splits import ROLES, Fold, check_overlap, make_fold
from oodbench.errors import InputError
from oodbench.protocol.schema import LabelTable, Protocol, Source
from oodbench.store.keys import digest


@dataclass
class Prepared:
    folds: list[Fold] = field(default_factory=list)  # empty in a dry run that lacks downloads
    sources: dict[str, dict[str, Any]] = field(default_factory=dict)  # as run.json describes them
    not_run: dict[str, str] = field(default_factory=dict)  # optional sets, with the reason
    downloads: dict[str, Archive] = field(default_factory=dict)  # left undone by a dry run
    notes: list[str] = field(default_factory=list)

    def fingerprint(self) -> str:
        """Equal for runs whose rows can be compared: the same pixels and labels in the same roles."""
        return digest(
            [[getattr(fold, role).digest() for role in ROLES] for fold in self.folds],
            [{name: test.samples.digest() for name, test in fold.tests.items()} for fold in self.folds],
        )[:16]


def prepare(protocol: Protocol, sources: Sources, dry_run: bool = False) -> Prepared:
    """Everything is looked for before anything is downloaded or decoded."""
    if protocol.data.table:
        return _cross_validation(protocol, protocol.data.table, sources.data)
    prepared = Prepared()
    wanted = protocol.data.sources()
    found: dict[str, Records | Archive] = {}
    for key, source in wanted.items():
        with _about(key, source, prepared):
            found[key] = sources.find(source)
    records: dict[str, Records] = {}
    for key, item in found.items():
        with _about(key, wanted[key], prepared):
            if isinstance(item, Archive) and dry_run:
                prepared.downloads[f"{wanted[key].dataset}/{item.name}"] = item
            else:
                records[key] = item if isinstance(item, Records) else sources.download(wanted[key])
    if len(prepared.not_run) == len(protocol.data.ood):
        name, reason = next(iter(prepared.not_run.items()))
        raise InputError(f"data.ood: none of the sets is here, so there is nothing to detect. {name}: {reason}")
    if prepared.downloads:
        return prepared
    for each in protocol.data.for_each or [""]:
        loaded = {}
        for key, item in records.items():
            with _about(key, wanted[key], prepared):
                loaded[key] = decoding.load(item, wanted[key], protocol.input, protocol.data.seed, each)
            entry = prepared.sources.setdefault(key, _describe(wanted[key], item, sources))
            entry["used"] += len(loaded[key])
            entry["hash"] = digest(entry["hash"], loaded[key].digest())
        prepared.notes += check_overlap(loaded)
        prepared.folds.append(make_fold(each, protocol.data, loaded))
    for key, item in records.items():
        if skipped := item.skipped:
            names = ", ".join(skipped[:5]) + ", ..." * (len(skipped) > 5)
            prepared.notes.append(f"data.{key}: skipped {len(skipped):,} that are not samples ({names}).")
    return prepared


def _cross_validation(protocol: Protocol, table: LabelTable, data: Path) -> Prepared:
    try:
        parts, notes = read_parts(table, protocol.input, data)
        folds = make_folds(parts, protocol.data)
    except InputError as error:
        raise InputError(f"data.table: {error}") from error
    sources = {}
    for role, samples in (("good", parts.samples[~parts.is_ood]), ("bad", parts.samples[parts.is_ood])):
        counts = {"used": len(samples), "available": len(samples), "official": None, "hash": samples.digest()}
        sources[role] = {"source": str(table.path), "credit": table.credit, **counts}
    return Prepared(folds, sources, notes=notes)


@contextmanager
def _about(key: str, source: Source, prepared: Prepared) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if not (isinstance(error, Missing) and getattr(source, "optional", False)):
            raise InputError(f"data.{key}: {error}") from error
        prepared.not_run[key.removeprefix("ood.")] = str(error)


def _describe(source: Source, records: Records, sources: Sources) -> dict[str, Any]:
    dataset = sources.dataset(source)
    return {
        "source": source.label,
        "credit": dataset.credit,
        "used": 0,
        "available": len(records.items),
        "official": dataset.sizes.get(str(source.split)),
        "hash": "",
    }
