"""The base class of the JSON objects that oodbench stores."""

from typing import Any

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    """A JSON object with typed fields. It is written as it was given: unknown keys stay, and no default is added."""

    model_config = ConfigDict(extra="allow")

    def to_dict(self) -> dict[str, Any]:
        """Returns the plain values that go into the file."""
        return self.model_dump(exclude_unset=True)
