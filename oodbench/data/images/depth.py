"""Looks at the values that a source's images use, where those are deeper than 8 bits."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from oodbench.contract.dataset import Records
from oodbench.data.images import image_files
from oodbench.data.images.levels import Span, Values
from oodbench.data.labels.rows import find_labels
from oodbench.data.sources.finding import Missing, Sources
from oodbench.errors import InputError, describe
from oodbench.protocol.schema import Input, Protocol

LOOKED_AT = 16  # images of a source, in a run


def span_of(items: Sequence[Any], spec: Input, most: int | None = LOOKED_AT) -> Span | None:
    """Returns the values that at most so many of the images use, or None if the first and the last are 8-bit images."""
    current = items[0]

    def read(positions: Sequence[int]) -> Iterator[Values]:
        nonlocal current
        for position in positions:
            current = items[position]
            yield image_files.as_values(image_files.read(current, spec, whole_depth=True))

    try:
        if not Span.of(read([0, len(items) - 1] if isinstance(items, list) else [0]), spec):
            return None
        return Span.of(read(range(0, len(items), max(1, len(items) // most) if most else 1)), spec)
    except (OSError, ValueError) as error:
        raise InputError(f"{current} cannot be read: {describe(error)}") from error


def with_scale(protocol: Protocol, sources: Sources) -> Protocol:
    """Returns the protocol with the `bits` or `range` that its own files need, if it mentions neither key.

    A run records both keys, so whatever is made of the run later keeps its scale.
    """
    spec = protocol.input
    if not spec.sample_kind.is_image or spec.model_fields_set & {"bits", "range"}:
        return protocol
    try:
        spans = [span for items in _own_images(protocol, sources) if (span := span_of(items, spec, most=None))]
    except InputError:  # reported when the data is read
        return protocol
    if not spans:
        return protocol
    least = min(span.least for span in spans)
    most = max(span.most for span in spans)
    span = Span(least, most, spans[0].example, max(span.usual_most for span in spans))
    return protocol.model_copy(update={"input": spec.model_copy(update=span.setting())})


def _own_images(protocol: Protocol, sources: Sources) -> list[Sequence[Any]]:
    """Returns the images of a table, or of each source that has a path."""
    if table := protocol.data.table:
        return [] if table.generator else [list(dict.fromkeys(find_labels(table, sources.data).files))]
    images = []
    for source in protocol.data.sources().values():
        with suppress(Missing):
            if source.path and isinstance(found := sources.find(source), Records) and len(found.items):
                images.append(found.items)
    return images


def warnings(items: Sequence[Any], spec: Input) -> list[str]:
    """Returns a sentence if the images use little of their range. An unreadable one is left to decoding."""
    try:
        span = span_of(items, spec) if spec.sample_kind.is_image else None
    except InputError:
        return []
    return [warning] if span and (warning := span.warning(spec)) else []
