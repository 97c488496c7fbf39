"""The image classifiers of Hugging Face's transformers as backbones."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from torch import nn

import oodbench

_FILES = ("config.json", "preprocessor_config.json", "model.safetensors")


@dataclass
class Transformers(oodbench.Backbone):
    """A `model` on the hub, or a `folder` that `save_pretrained` wrote. No code comes from either."""

    model: str | None = None
    folder: Path | None = None

    citation = "Wolf et al., Transformers: State-of-the-Art Natural Language Processing, EMNLP 2020"

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.model is None) == (self.folder is None):
            raise ValueError("give either `model`, a name on the hub, or `folder`")
        if not find_spec("transformers"):
            raise ValueError('it needs transformers: pip install "oodbench[transformers]"')

    def hub_files(self) -> Sequence[oodbench.HubFile]:
        return [oodbench.HubFile(self.model, name) for name in _FILES] if self.model else ()

    def _local(self) -> Path:
        return self.folder or [file.fetch() for file in self.hub_files()][0].parent

    def normalisation(self) -> tuple[Sequence[float], Sequence[float]]:
        if self.mean and self.std:
            return self.mean, self.std
        file = self._local() / "preprocessor_config.json"
        if not file.is_file():
            raise oodbench.InputError(f"{file} does not exist. Save the image processor too, or give `mean` and `std`.")
        settings = json.loads(file.read_bytes())
        if not settings.get("do_normalize", "image_mean" in settings):
            return super().normalisation()
        return self.mean or settings["image_mean"], self.std or settings["image_std"]

    def build(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        from transformers import AutoModelForImageClassification

        module, report = AutoModelForImageClassification.from_pretrained(
            self._local(), use_safetensors=True, trust_remote_code=False, output_loading_info=True
        )
        missing = sorted(report["missing_keys"])
        if missing:  # transformers would leave them random
            raise oodbench.InputError(f"{self.model or self.folder} lacks {missing[0]}. Is it an image classifier?")
        return module.float()

    def layers(self, module: nn.Module) -> Sequence[str]:
        stages = r"\w+(\.encoder)?\.(stages|layers|layer)\.\d+"
        return [name for name, _ in module.named_modules() if re.fullmatch(stages, name)]

    def trains(self) -> bool:
        return False

    def access(self) -> set[str]:
        return {"labels", "pretrained"} if self.model else {"labels"}
