"""Training curves and tracebacks, in the run directory."""

import re
import traceback
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import pandas as pd

from oodbench.errors import InputError
from oodbench.files.atomic import write_text


@dataclass(frozen=True)
class Logs:
    folder: Path
    tensorboard: bool

    def __post_init__(self) -> None:
        if self.tensorboard and not find_spec("tensorboard"):
            raise InputError("tensorboard: this needs the extra of that name: pip install '.[tensorboard]'.")

    def curves(self, title: str, logs: Sequence[Sequence[Mapping[str, float]]]) -> None:
        """One log for each time that the fit ran the training loop."""
        if not logs:
            return
        table = pd.DataFrame([{"loop": loop, **entry} for loop, log in enumerate(logs) for entry in log])
        write_text(self._path(title, ".csv"), table.to_csv(index=False, lineterminator="\n"))
        if self.tensorboard and not self._path(title, "").exists():
            from torch.utils.tensorboard import SummaryWriter

            with SummaryWriter(str(self._path(title, ""))) as writer:
                for loop, step, name, value in table.melt(["loop", "step"]).dropna().itertuples(index=False):
                    writer.add_scalar(f"{name}/{loop}" if len(logs) > 1 else name, value, step)

    def traceback(self, title: str, error: BaseException) -> Path:
        write_text(path := self._path(title, ".error.txt"), "".join(traceback.format_exception(error)))
        return path

    def _path(self, title: str, suffix: str) -> Path:
        return self.folder / (re.sub(r"[^\w=.]+", "-", title).strip("-.")[:100] + suffix)
