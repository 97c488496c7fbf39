"""Finds, downloads and decodes the sources of a protocol with fixed roles. Each is known by its key below `data`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from contextlib import contextmanager, suppress
from typing import Any

from oodbench.cache.digests import digest
from oodbench.contract.dataset import Archive, Records
from oodbench.data import decoding
from oodbench.data.folds import overlap
from oodbench.data.images import depth
from oodbench.data.parts.source_parts import are_own_files
from oodbench.data.sample_store import bytes_per_sample, kept_bytes
from oodbench.data.samples import Samples
from oodbench.data.sources.finding import MissingSource, Sources
from oodbench.errors import InputError
from oodbench.protocol.schema import Protocol, ShiftedSource, Source

SKIPPED_SHOWN = 5  # names of files in a note
CHECKED_BYTES = 1_000_000_000  # decoded, up to which a training set that no row reads is still checked for leaks


class RoleSources:
    """A protocol's sources, as far as they can be had. Outside a dry run, making one downloads what is missing."""

    def __init__(self, protocol: Protocol, sources: Sources, dry_run: bool, unread: Set[str] = frozenset()) -> None:
        """`unread` has the keys of the sets that no row will read."""
        self.protocol = protocol
        self.sources = sources
        given = protocol.data.sources()
        self.wanted = {key: source for key, source in given.items() if key not in unread}
        self.trained_classes: tuple[str, ...] = ()  # of a training set that is here, and is not read
        self.records: dict[str, Records] = {}
        self.not_run: dict[str, str] = {}  # optional sets by their names, with the reason
        self.downloads: dict[str, Archive] = {}  # left undone by a dry run
        self._find(dry_run)
        if protocol.data.train and "train" in unread and not self.downloads:
            self._look_at_unread_train(protocol.data.train)
        self.unread = [key for key in given if key not in self.wanted]

    def _find(self, dry_run: bool) -> None:
        """Looks for every source before it downloads any, so that a mistake shows at once."""
        found: dict[str, Records | Archive] = {}
        for key, source in self.wanted.items():
            with self._about(key):
                found[key] = self.sources.find(source)
        archives: dict[str, set[Archive]] = defaultdict(set)  # a set's Parquet files share a name, and count as one
        for key, item in found.items():
            if isinstance(item, Records):
                self.records[key] = item
            elif dry_run:
                name = f"{self.wanted[key].dataset}/{item.name}"
                archives[name].add(item)
                self.downloads[name] = Archive(item.name, sum(archive.megabytes for archive in archives[name]))
            else:
                with self._about(key):
                    self.records[key] = self.sources.download(self.wanted[key])
        if len(self.not_run) == len(self.protocol.data.ood):
            name, reason = next(iter(self.not_run.items()))
            raise InputError(f"data.ood: none of the sets is here, so there is nothing to detect. {name}: {reason}")

    def _look_at_unread_train(self, train: Source) -> None:
        """A training set that is here names the classes. It is decoded only if it may share samples with other sets."""
        found = None
        with suppress(InputError):
            found = self.sources.find(train)
        if not isinstance(found, Records):
            return
        if self._may_leak(train, found):
            self.wanted = {"train": train} | self.wanted
            self.records = {"train": found} | self.records
        else:
            with self._about("train"):
                self.trained_classes = decoding.selected_classes(found, train, self.protocol.data.seed)

    def _may_leak(self, train: Source, records: Records) -> bool:
        """A loaded backbone may have learnt the training set. A named set's splits are taken to be apart."""
        if any(overlap.is_one_source(train, source, self.sources.data) for source in self.wanted.values()):
            return True
        if not train.path:
            return False
        is_small = self._count(train, records) * bytes_per_sample(self.protocol.input) <= CHECKED_BYTES
        return is_small or are_own_files(train, records.items) or overlap.shares_files(records, self.records.values())

    @staticmethod
    def _count(source: Source, records: Records) -> int:
        return min(len(records.items), source.limit or len(records.items))

    def decoded_bytes(self) -> int:
        """Returns the room that the decoded samples take in the cache."""
        total = 0
        for key, records in self.records.items():
            total += kept_bytes(records.items, self._count(self.wanted[key], records), self.protocol.input)
        return total

    def decode(self, each: Sequence[str]) -> dict[str, Samples]:
        """Returns the samples that each source selects, with these classes in the place of `$each`."""
        data = self.protocol.data
        by_key = {}
        for key, records in self.records.items():
            source = self.wanted[key]
            inputs = self.protocol.input
            if isinstance(source, ShiftedSource) and source.resize_to:
                inputs = inputs.model_copy(update={"resize_to": source.resize_to})
            with self._about(key):
                by_key[key] = decoding.load(records, source, inputs, data.seed, each, data.keep_folds)
        return by_key

    def describe(self, key: str, selections: Sequence[Samples]) -> dict[str, Any]:
        """Returns a source's entry in run.json. `selections` are its samples in each fold."""
        source = self.wanted[key]
        dataset = self.sources.dataset(source)
        content = ""
        for samples in selections:
            content = digest(content, samples.digest())
        return {
            "source": source.title,
            "credit": dataset.credit,
            "used": sum(map(len, selections)),
            "available": len(self.records[key].items),
            "official": dataset.sizes.get(str(source.split)),
            "hash": content,
        }

    def warnings(self) -> Iterator[str]:
        """Yields a warning for each source whose images lose most of their grey levels."""
        for key, records in self.records.items():
            for text in depth.warnings(records.items, self.protocol.input):
                yield f"data.{key}: {text}"

    def skipped_notes(self) -> Iterator[str]:
        """Yields a note for each source that has files which are not samples."""
        for key, records in self.records.items():
            if records.skipped:
                names = ", ".join(records.skipped[:SKIPPED_SHOWN])
                more = ", ..." if len(records.skipped) > SKIPPED_SHOWN else ""
                yield f"data.{key}: skipped {len(records.skipped):,} that are not samples ({names}{more})."

    @contextmanager
    def _about(self, key: str) -> Iterator[None]:
        """Puts the source's key before an error. An optional set that is missing goes into `not_run` instead."""
        try:
            yield
        except InputError as error:
            is_optional = getattr(self.wanted.get(key), "optional", False)
            if not (is_optional and isinstance(error, MissingSource)):
                raise InputError(f"data.{key}: {error}") from error
            self.not_run[key.removeprefix("ood.")] = str(error)
