"""Decides whether a stored fit, or a stored training of a backbone, may be used.

Built-in code reads nothing but its parameters and the data, so its key vouches for it. Users' code may read a file or a
setting that no key covers. So it learns again in each run, and what it has learnt serves only that run and its export.
"""

import uuid
from dataclasses import dataclass, field

from oodbench.cache.identity import is_built_in
from oodbench.contract.backbone import Backbone
from oodbench.contract.component import Component


def learns_in_every_run(component: Component) -> bool:
    """Returns whether it is a detector, or a backbone that is trained here, with code that is not built in."""
    learns = not isinstance(component, Backbone) or component.trains()
    return learns and not is_built_in(component)


@dataclass(frozen=True)
class Trust:
    """The run that is asking, and what it may do with the things that users' code has learnt."""

    run_folder: str = ""  # they are filed under it. Without one, they are filed under `run_id`
    reopened: bool = False  # for export: those of the stored run are read, and never replaced
    run_id: str = field(default_factory=lambda: uuid.uuid4().hex)  # the same in all the workers of one command

    def owner_of(self, component: Component) -> str | None:
        """Returns the part of the component's keys that keeps other run directories from finding what it learnt."""
        if not learns_in_every_run(component):
            return None
        return self.run_folder or self.run_id

    def accepts(self, run_id: str | None) -> bool:
        """Returns whether what users' code learnt in that run may be used in this one."""
        return self.reopened or run_id == self.run_id
