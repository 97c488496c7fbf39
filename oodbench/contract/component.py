"""What detectors, backbones and the other plugin classes have in common."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from oodbench.contract.hub import HubFile


@dataclass
class Component:
    """A dataclass whose fields are the parameters that a protocol may set.

    Raise ValueError in `__post_init__` to refuse a value. A `Path` field is resolved against the protocol file, and the
    file's content becomes part of the cache key.
    """

    citation: ClassVar[str] = ""

    def hub_files(self) -> Sequence[HubFile]:
        """Pretrained files that this reads. They are fetched before any training and are part of the cache key."""
        return ()

    def require_positive(self, *names: str) -> None:
        """Refuses these fields in `__post_init__`, unless they are above zero or None."""
        for name in names:
            value = getattr(self, name)
            if value is not None and not value > 0:
                raise ValueError(f"{name} must be above 0, not {value}")
