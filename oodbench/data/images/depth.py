"""Finds the scale that a source's images need, where they are deeper than 8 bits."""

import dataclasses
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from oodbench.cache import entries, keys
from oodbench.cache.digests import digest, file_digest
from oodbench.contract.dataset import Records
from oodbench.data.images import image_files
from oodbench.data.images.levels import Span
from oodbench.data.labels.rows import find_labels
from oodbench.data.sources.finding import MissingSource, Sources
from oodbench.errors import InputError, describe
from oodbench.files.arrays import read_arrays, write_arrays
from oodbench.protocol.schema import Input, Protocol

LOOKED_AT = 16  # images of a source, which are enough for a warning


def with_scale(protocol: Protocol, sources: Sources) -> Protocol:
    """Returns the protocol with the `bits` or `range` that its own files need, if it mentions neither key.

    A run records both keys, so whatever is made of the run later keeps its scale.
    """
    spec = protocol.input
    if not spec.sample_kind.is_image or spec.model_fields_set & {"bits", "range"}:
        return protocol
    try:
        found = [_cached_span(items, spec) for items in _own_images(protocol, sources) if _are_deep(items, spec)]
    except InputError:  # reported when the data is read
        return protocol
    spans = [span for span in found if span]
    if not spans:
        return protocol
    scaled = spec.model_copy(update=Span.joined(spans).setting())
    return protocol.model_copy(update={"input": scaled})


def warnings(items: Sequence[Any], spec: Input) -> list[str]:
    """Returns a sentence if the images use little of their range. An unreadable one is left to decoding."""
    if not spec.sample_kind.is_image:
        return []
    try:
        span = span_of(items, spec, LOOKED_AT)
    except InputError:
        return []
    warning = span.warning(spec) if span else ""
    return [warning] if warning else []


def span_of(items: Sequence[Any], spec: Input, most: int | None = None) -> Span | None:
    """Returns the values that the images use, or None for 8-bit images. With `most`, about so many are read."""
    if not _are_deep(items, spec):
        return None
    step = max(1, len(items) // most) if most else 1
    found = [_span_of_one(items[position], spec) for position in range(0, len(items), step)]
    spans = [span for span in reversed(found) if span]  # where types are mixed, the last image's counts
    return Span.joined(spans) if spans else None


def _are_deep(items: Sequence[Any], spec: Input) -> bool:
    """Judges by the first and the last image. Of items that must be read in order, it reads only the first."""
    positions = [0, len(items) - 1] if isinstance(items, list) else [0]
    return any(_span_of_one(items[position], spec) for position in positions)


def _span_of_one(item: Any, spec: Input) -> Span | None:
    try:
        return Span.of(image_files.read_values(item, spec), spec)
    except (OSError, ValueError) as error:
        raise InputError(f"{item} cannot be read: {describe(error)}") from error


def _cached_span(items: Sequence[Any], spec: Input) -> Span | None:
    """Returns the span of all the images. Files are decoded for it only once, as long as none of them changes."""
    if not isinstance(items[0], Path):
        return span_of(items, spec)
    reading = keys.samples(Input(bands=spec.bands, page=spec.page), "span", kept=False)
    try:
        contents = [file_digest(item) for item in items]
    except OSError as error:
        raise InputError(describe(error)) from error
    file = entries.entry("samples", digest(reading, contents))
    stored = read_arrays(file)
    if stored:
        return Span(**stored[1])
    span = span_of(items, spec)
    if span:
        write_arrays(file, {}, dataclasses.asdict(span))
    return span


def _own_images(protocol: Protocol, sources: Sources) -> list[Sequence[Any]]:
    """Returns the images of a table, or of each source that has a path."""
    table = protocol.data.table
    if table and table.generator:
        return []
    if table:
        files = find_labels(table, sources.data).files
        return [list(dict.fromkeys(files))]
    images = []
    for source in protocol.data.sources().values():
        with suppress(MissingSource):
            found = sources.find(source) if source.path else None
            if isinstance(found, Records) and len(found.items):
                images.append(found.items)
    return images
