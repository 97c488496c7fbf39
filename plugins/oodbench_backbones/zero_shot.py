"""CLIP and SigLIP as classifiers of the classes that they are told in words."""

import dataclasses
import difflib
import functools
import re
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

import oodbench
from oodbench_backbones.transformers_models import CONFIG, SavedImageModel, tokenizer_file

_PROMPTS_IN_A_BATCH = 32
_NAME_THEM = "Give `names`: a list in the order of the classes, or the words for each class"


class ImageTower(nn.Module):
    """Maps normalised images of any size to embeddings of length 1."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.vision_model = model.vision_model
        self.projection = getattr(model, "visual_projection", nn.Identity())  # SigLIP has none
        self.side = model.config.vision_config.image_size

    def forward(self, images: Tensor) -> Tensor:
        if images.shape[2:] != (self.side, self.side):
            images = functional.interpolate(images, self.side, mode="bicubic", antialias=True)
        pooled = self.vision_model(pixel_values=images).pooler_output
        return functional.normalize(self.projection(pooled).float())


@dataclass
class ZeroShot(SavedImageModel):
    """An image tower with a linear head, whose rows are the scaled text embeddings of the classes.

    Its features are the image's embedding, and its logits are transformers' `logits_per_image`.

    Attributes:
        names: What the classes are called: a list in their order, or the words for some or all of the data's names.
            By default the data's own, with spaces for underscores and with ImageNet's synsets spelt out.
        prompts: Sentences in which `{}` stands for a name. Their embeddings are averaged.
        architecture: A bundle's copy of config.json, which it has in place of the model's files.
    """

    names: tuple[str, ...] | dict[str, str] | None = None
    prompts: tuple[str, ...] | str = "a photo of a {}."
    architecture: dict[str, Any] | None = None

    citation = "Radford et al., Learning Transferable Visual Models From Natural Language Supervision, ICML 2021"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self._templates or not all("{}" in template for template in self._templates):
            raise ValueError("each of `prompts` needs {} where the class's name goes")

    def check_origin(self) -> None:
        if not (self.architecture and self.weights):
            super().check_origin()

    @property
    def _templates(self) -> tuple[str, ...]:
        return (self.prompts,) if isinstance(self.prompts, str) else tuple(self.prompts)

    def files(self, repo: str) -> list[oodbench.HubFile]:
        return [*super().files(repo), tokenizer_file(repo)]

    def for_classes(self, classes: Sequence[str]) -> Self:
        if isinstance(self.names, tuple | list):
            if len(classes) > 1 and len(self.names) != len(classes):
                raise oodbench.InputError(f"`names` has {len(self.names)} names, for {len(classes)} classes.")
            return self
        if len(classes) < 2:
            raise oodbench.InputError("the data has no classes to tell apart. List some in `names`.")
        given = {_plain(name).casefold(): words for name, words in (self.names or {}).items()}
        _refuse_misspelt(set(given), {_plain(name).casefold() for name in classes})
        names = [given.get(_plain(name).casefold()) or _in_words(name) for name in classes]
        return dataclasses.replace(self, names=tuple(names))

    def for_bundle(self, weights: Path) -> Self:
        if self.architecture:
            return self
        mean, std = self.normalisation()
        kept = {"architecture": self.settings(CONFIG), "mean": tuple(mean), "std": tuple(std), "weights": weights}
        return dataclasses.replace(self, model=None, folder=None, **kept)

    def build(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        from transformers import AutoModel

        if not isinstance(self.names, tuple | list):
            raise oodbench.InputError("it needs the list of its classes in `names`.")
        if self.architecture:
            model = _untrained(self.architecture)
        elif self.settings(CONFIG).get("model_type") in ("clip", "siglip"):
            model = self.load(AutoModel, "a whole CLIP or SigLIP model")
        else:
            raise oodbench.InputError(f"{self.model or self.folder} is neither a CLIP nor a SigLIP model.")
        width = getattr(model.config, "projection_dim", model.config.vision_config.hidden_size)
        head = nn.Linear(width, len(self.names))
        if not self.weights:
            self._fill(head, model, self.names)
        return nn.Sequential(OrderedDict(tower=ImageTower(model), head=head))

    @torch.no_grad()
    def _fill(self, head: nn.Linear, model: Any, names: Sequence[str]) -> None:
        """Gives the head the classes' embeddings. The text tower runs only if the cache lacks them."""
        files = [self.folder] if self.folder else [file.fetch_all() for file in self.hub_files()]
        prompts = [template.replace("{}", name) for name in names for template in self._templates]
        title = f"the text embeddings of {len(prompts):,} prompts"
        embeddings = oodbench.cached_array(
            self, title, [files, prompts], lambda: _embed(prompts, model, self.tokenizer())
        )
        of_classes = torch.from_numpy(embeddings).view(len(names), len(self._templates), -1).mean(1)
        head.weight.copy_(model.logit_scale.exp() * functional.normalize(of_classes))
        head.bias.fill_(float(getattr(model, "logit_bias", 0)))

    def layers(self, module: nn.Module) -> Sequence[str]:
        blocks = r"tower\.vision_model\.encoder\.layers\.\d+"
        return [name for name, _ in module.named_modules() if re.fullmatch(blocks, name)]

    def access(self) -> set[str]:
        return {"pretrained"}


def _plain(name: str) -> str:
    return name.replace("_", " ")


def _refuse_misspelt(keys: set[str], classes: set[str]) -> None:
    """A key of `names` may be a class that this fold leaves out, but not a near miss of one that has no words."""
    for key in sorted(keys - classes):
        for meant in difflib.get_close_matches(key, classes - keys, n=1, cutoff=0.8):
            raise oodbench.InputError(f"`names` has '{key}', which is no class. Correct it, or name '{meant}' too.")


def _in_words(name: str) -> str:
    """Returns what a prompt calls one of the data's classes."""
    if re.fullmatch(r"n\d{8}", name):
        return _imagenet_words(name)
    if re.fullmatch(r"-?\d+", name):
        raise oodbench.InputError(f"the class '{name}' has a number and no name. {_NAME_THEM}.")
    return _plain(name)


def _imagenet_words(synset: str) -> str:
    """Returns the first of WordNet's words for a class of ImageNet."""
    try:
        return _imagenet().label_name_to_description(synset).partition(",")[0]
    except KeyError:
        raise oodbench.InputError(f"the class '{synset}' is not one of ImageNet's. {_NAME_THEM}.") from None


@functools.cache
def _imagenet() -> Any:
    from timm.data import ImageNetInfo

    return ImageNetInfo()


def _embed(prompts: Sequence[str], model: Any, tokenizer: Any) -> np.ndarray:
    """Returns each prompt's embedding, of length 1."""
    longest = model.config.text_config.max_position_embeddings
    is_siglip = model.config.model_type == "siglip"  # it reads the last position, and was trained to see the padding
    projection = getattr(model, "text_projection", nn.Identity())
    embeddings = []
    for start in range(0, len(prompts), _PROMPTS_IN_A_BATCH):
        tokens = tokenizer(
            prompts[start : start + _PROMPTS_IN_A_BATCH],
            padding="max_length" if is_siglip else "longest",
            truncation=True,
            max_length=longest,
            return_tensors="pt",
        )
        outputs = model.text_model(input_ids=tokens["input_ids"], attention_mask=tokens.get("attention_mask"))
        embeddings.append(functional.normalize(projection(outputs.pooler_output)))
    return torch.cat(embeddings).numpy()


def _untrained(architecture: dict[str, Any]) -> Any:
    """Returns a model with random weights, of which only the image tower is of use."""
    from transformers import AutoConfig, AutoModel

    config = AutoConfig.for_model(**architecture)
    config.text_config.num_hidden_layers = 1  # which is quicker to make
    return AutoModel.from_config(config).float()
