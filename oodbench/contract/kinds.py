"""The class that a plugin subclasses to add a kind of sample."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from oodbench.contract.component import Component
from oodbench.contract.dataset import Records

if TYPE_CHECKING:
    import numpy as np
    from torch import Tensor


@dataclass
class SampleKind(Component):
    """Decodes, stores and batches one kind of sample. A protocol chooses it with `input.kind`.

    Its fields are set by `input.params`. The `spec` that its methods get is the protocol's whole `input`.
    Only `input_shape` and `decode` are required. Detectors read its samples as `batch.inputs`.

    Attributes:
        dtype: The NumPy type in which decoded samples are stored.
        is_image: Whether samples are pictures, which have tiles, heat maps and thumbnails.
        is_text: Whether a string that is handed to a bundle is a sample, and not the path of a file.

    Example:
        >>> class Spectrum(oodbench.SampleKind):
        ...     def input_shape(self, spec):
        ...         return (spec.size,)
        ...     def decode(self, item, spec):
        ...         return np.log1p(item)
    """

    dtype: ClassVar[str] = "float32"
    is_image: ClassVar[bool] = False
    is_text: ClassVar[bool] = False

    def input_shape(self, spec: Any) -> tuple[int, ...]:
        """Returns the shape of one sample in `batch.inputs`."""
        raise NotImplementedError(f"{type(self).__name__} has no input_shape method")

    def stored_shape(self, spec: Any) -> tuple[int, ...]:
        """Returns the shape of what `decode` gives. Override it together with `batch`."""
        return self.input_shape(spec)

    def read(self, path: Path, encoding: str | None) -> Records | None:
        """Returns the samples in a file or folder that a protocol or `score` names. None leaves it to the formats."""
        return None

    def defaults(
        self, spec: Any, sources: Mapping[str, Callable[[], Records]], backbones: Collection[str]
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """Returns `input.params` with what the data settles, and a backbone's entry for a protocol that has none.

        Either may be empty. `sources` finds the records of each source, by its key below `data`, and `backbones` has
        the `use` of the protocol's own. A run stores the params, and is opened again with them.
        """
        return {}, {}

    def notes(self) -> list[str]:
        """Returns sentences for the run's notes, on how its samples are read."""
        return []

    def decode(self, item: Any, spec: Any) -> np.ndarray:
        """Turns one of `Records.items` into the array that is stored. Raise ValueError to refuse it."""
        raise NotImplementedError(f"{type(self).__name__} has no decode method")

    def batch(self, stored: Tensor, input_shape: tuple[int, ...]) -> Tensor:
        """Turns N stored samples, which are on the device, into the floats of `batch.inputs`."""
        return stored.float()

    def preview(self, item: Any, spec: Any) -> str:
        """Returns a short plain text that report.html shows for one of `Records.items`, in place of a picture.

        Line breaks are kept, and a long text is cut. By default there is none, and the page has only the sample's name.
        """
        return ""

    def test_patterns(self, input_shape: tuple[int, ...]) -> list[np.ndarray]:
        """Returns made-up stored samples, which must never change.

        A bundle keeps their scores, and gives verdicts only while it scores them alike.
        """
        import numpy as np

        frozen_generator = np.random.RandomState(0)
        return list(frozen_generator.uniform(0, 4, (8, *input_shape)).astype(self.dtype))
