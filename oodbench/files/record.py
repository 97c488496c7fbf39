"""The base class of the JSON objects that oodbench stores."""

from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict


class Record(BaseModel, Mapping[str, Any]):
    """A JSON object with typed fields. It is written as it was given: unknown keys stay, and no default is added."""

    model_config = ConfigDict(extra="allow")

    def to_dict(self) -> dict[str, Any]:
        """Returns the plain values that go into the file."""
        return self.model_dump(exclude_unset=True)

    def __getitem__(self, key: str) -> Any:
        return self.model_dump(include={key}, exclude_unset=True)[key]

    def __iter__(self) -> Iterator[str]:  # type: ignore[override]
        return iter(self.to_dict())

    def __len__(self) -> int:
        return len(self.model_fields_set)
