"""Fills in what a protocol leaves open, where that depends on its samples."""

import dataclasses
import functools
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from oodbench.contract.dataset import Records
from oodbench.data.images import depth, framing, preprocess
from oodbench.data.images.image_files import upright_size
from oodbench.data.labels.rows import find_labels
from oodbench.data.sources.finding import Sources
from oodbench.errors import InputError, describe
from oodbench.protocol.schema import LONGEST_SIDE, BackboneEntry, Input, Protocol, Source
from oodbench.registry import Registry
from oodbench.runs.experiment.blame import blaming

FROM_PYTHON = "module"  # stands for the `use` of a backbone that is given as an object


def with_defaults(protocol: Protocol, registry: Registry, sources: Sources, given: Collection[str] = ()) -> Protocol:
    """Returns the protocol with its kind of sample, and with the scale and the sizes that its images call for.

    `given` are the names of the backbones that come from Python.
    """
    protocol = protocol.model_copy(update={"input": protocol.input.with_plugins(registry)})
    protocol = _with_defaults_of_kind(protocol, registry, sources, given)
    protocol = depth.with_scale(protocol, sources)
    if protocol.input.tile and "size" not in protocol.input.model_fields_set:
        inputs = protocol.input.model_copy(update={"size": _own_size(protocol, sources)})
        protocol = protocol.model_copy(update={"input": inputs})
    height, width = protocol.input.sides
    if protocol.input.tile or height != width:  # a backbone's own default, a square, would squeeze such images
        backbones = {name: _at_the_input_size(entry, registry) for name, entry in protocol.backbones.items()}
        protocol = protocol.model_copy(update={"backbones": backbones})
    return protocol


def _with_defaults_of_kind(
    protocol: Protocol, registry: Registry, sources: Sources, given: Collection[str]
) -> Protocol:
    """Adds the kind's params and its backbone. An entry of the protocol's own for that backbone is filled in."""
    spec = protocol.input
    sources = dataclasses.replace(sources, kind=spec.sample_kind)
    finders = {
        key: functools.partial(_records, sources, key, source) for key, source in protocol.data.sources().items()
    }
    uses = [entry.use for entry in protocol.backbones.values()] + [FROM_PYTHON] * len(given)
    params, default = spec.sample_kind.defaults(spec, finders, uses)
    if params:
        spec = spec.model_copy(update={"params": params}).with_plugins(registry)
    backbones = dict(protocol.backbones)
    if default and not uses:
        backbones[default["use"]] = BackboneEntry(**default)
    for name, entry in protocol.backbones.items():
        if entry.use == default.get("use"):
            backbones[name] = BackboneEntry(**default | dict(entry))
    return protocol.model_copy(update={"input": spec, "backbones": backbones})


def _records(sources: Sources, key: str, source: Source) -> Records:
    with blaming(f"data.{key}"):
        found = sources.find(source)
        if not isinstance(found, Records):
            raise InputError(f"{source.label} must be downloaded before its samples can be looked at.")
    return found


def _at_the_input_size(entry: BackboneEntry, registry: Registry) -> BackboneEntry:
    """Returns the entry with `size: null`, if its class has a default size and the protocol gives none."""
    with suppress(InputError):  # reported when the backbone is built
        if registry.load("backbones", entry.use).size:
            return BackboneEntry.model_validate({"size": None, **dict(entry)})
    return entry


def _own_size(protocol: Protocol, sources: Sources) -> tuple[int, int]:
    """Returns the height and width that all the images have, or their region."""
    try:
        items = _training_items(protocol, sources)
        sizes = {_size_of(item, protocol.input): item for item in reversed(items)}
        boxes = {framing.region_in(size, protocol.input): item for size, item in sizes.items()}
    except (InputError, OSError, ValueError) as error:
        raise InputError(f"input.size is left to the images, which cannot be read: {describe(error)}") from error
    if len(boxes) > 1:
        found = " and ".join(f"{item} is {box[2]}×{box[3]}" for box, item in list(boxes.items())[:2])
        raise InputError(f"input.tile needs an input.size, since the images differ: {found}.")
    left, top, right, bottom = next(iter(boxes))
    width = right - left
    height = bottom - top
    if max(width, height) > LONGEST_SIDE:
        raise InputError(f"input.tile needs an input.size of at most {LONGEST_SIDE}: the images are {width}×{height}.")
    return height, width


def _training_items(protocol: Protocol, sources: Sources) -> list[Any]:
    """Returns a table's or folder's files, or else the first training image."""
    if protocol.data.table:
        return list(dict.fromkeys(find_labels(protocol.data.table, sources.data).files))
    source = protocol.data.train or protocol.data.test
    assert source
    records = sources.find(source)
    if not isinstance(records, Records):
        raise InputError("they are not downloaded yet")
    return list(records.items) if isinstance(records.items[0], Path) else [records.items[0]]


def _size_of(item: Any, settings: Input) -> tuple[int, int]:
    """Returns the width and height of a file, or of an image in a container."""
    try:
        return upright_size(item) if isinstance(item, Path) else preprocess.open_image(item, settings).size
    except ValueError as error:
        raise ValueError(f"{item if isinstance(item, Path) else 'the first'}: {error}") from error
