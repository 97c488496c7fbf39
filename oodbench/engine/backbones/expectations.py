"""Refuses a loaded network that was clearly trained on other terms than those it is given.

It may expect normalised inputs and get raw pixels, or have its classes in another order than the data. Either gives
plausible scores that are wrong. The samples here only ever lead to a refusal: nothing is chosen on them.
"""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from scipy.stats import binomtest
from torch import Tensor, nn

from oodbench.contract.backbone import Backbone
from oodbench.engine.backbones.extractor import FeatureExtractor
from oodbench.engine.backbones.modules import ModuleBackbone
from oodbench.engine.backbones.network import has_height_and_width
from oodbench.errors import InputError

SAMPLES = 200  # that a network is tried on, unless it has many classes
LEAST_PER_CLASS = 5  # with fewer, some order of the classes fits by chance
_BATCH = 16
_BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.SyncBatchNorm)
_MISFIT = 1.0  # of a BatchNorm's statistics: a mean that is one deviation off, or a variance that is e times off


def require_normalisation(backbone: Backbone, shape: tuple[int, ...]) -> None:
    """Refuses a checkpoint for images if nothing says how they were normalised in its training."""
    if backbone.weights and has_height_and_width(shape) and _says_nothing_of_normalisation(backbone):
        raise InputError(
            f"{backbone.weights.name} does not say how images were normalised in its training. Give those values "
            "beside `weights`, such as `mean: [0.485, 0.456, 0.406]` and `std: [0.229, 0.224, 0.225]`. "
            "If it takes pixels in [0, 1] as they are, write `mean: [0]` and `std: [1]`."
        )


def check_expectations(
    extractor: FeatureExtractor, backbone: Backbone, pixels: Tensor, labels: np.ndarray, classes: int
) -> None:
    """`pixels` are some in-distribution samples in [0, 1], and `labels` their classes, of which there are so many."""
    is_labelled = extractor.logit_count == classes and len(np.unique(labels)) > 1 and labels.min() >= 0
    is_bare = isinstance(backbone, ModuleBackbone) and _says_nothing_of_normalisation(backbone)
    checks_order = not backbone.logit_order and len(labels) >= LEAST_PER_CLASS * classes
    logits = _logits(extractor, pixels) if is_labelled and (is_bare or checks_order) else None
    if is_bare and pixels.ndim == 4:
        evidence = _batch_norm_evidence(extractor, pixels)
        if not evidence and logits is not None:
            evidence = _accuracy_evidence(extractor, pixels, labels, logits)
        if evidence:
            raise InputError(
                f"the model seems to expect normalised images, and would get pixels in [0, 1]: {evidence}. Pass it as "
                "oodbench.ModuleBackbone(module=model, mean=(...), std=(...)) with the values of its training. "
                "If it does take pixels as they are, say so with mean=(0,), std=(1,)."
            )
    if logits is not None and checks_order:
        _check_class_order(logits, labels)


def _says_nothing_of_normalisation(backbone: Backbone) -> bool:
    has_its_own = type(backbone).normalisation is not Backbone.normalisation
    return not (has_its_own or backbone.mean or backbone.std)


def _usual_normalisations(pixels: Tensor) -> Iterator[Tensor]:
    """Yields the pixels in [-1, 1], near ImageNet's normalisation, and standardised by their own statistics."""
    yield (pixels - 0.5) / 0.5
    yield (pixels - 0.45) / 0.225
    axes = (0, 2, 3)
    yield (pixels - pixels.mean(axes, keepdim=True)) / pixels.std(axes, keepdim=True).clamp(min=1e-3)


def _logits(extractor: FeatureExtractor, inputs: Tensor) -> Tensor:
    batches = inputs.split(extractor.accelerator.batch_size or _BATCH)
    return torch.cat(
        [extractor.compute_outputs(batch.to(extractor.accelerator.device)).logits.cpu() for batch in batches]
    )


def _accuracy_evidence(extractor: FeatureExtractor, pixels: Tensor, labels: np.ndarray, raw_logits: Tensor) -> str:
    raw_is_right = raw_logits.argmax(1).numpy() == labels
    if raw_is_right.mean() > 0.95:
        return ""
    for inputs in _usual_normalisations(pixels):
        logits = _logits(extractor, inputs)
        is_right = logits.argmax(1).numpy() == labels
        if _is_clearly_better(logits, labels, raw_is_right):
            return f"its accuracy is {raw_is_right.mean():.0%} on those, and {is_right.mean():.0%} on normalised ones"
    return ""


def _is_clearly_better(logits: Tensor, labels: np.ndarray, was_right: np.ndarray) -> bool:
    """Returns whether these logits are those of a trained classifier, and right more often than chance explains."""
    is_right = logits.argmax(1).numpy() == labels
    guessing = np.bincount(labels).max() / len(labels)
    is_accurate = is_right.mean() >= guessing + 0.5 * (1 - guessing)
    uniform = 1 / logits.shape[1]
    is_confident = float(logits.softmax(1).amax(1).mean()) >= uniform + 0.3 * (1 - uniform)
    gained = int((is_right & ~was_right).sum())
    lost = int((~is_right & was_right).sum())
    if not (is_accurate and is_confident and gained > lost):
        return False
    return binomtest(gained, gained + lost, alternative="greater").pvalue < 1e-3


def _batch_norm_evidence(extractor: FeatureExtractor, pixels: Tensor) -> str:
    """The first BatchNorm remembers the scale of the training images, and needs no labels to tell it."""
    few = pixels[:: max(1, len(pixels) // (2 * _BATCH))]
    raw = _misfit(extractor, few)
    if raw is None or raw < _MISFIT:
        return ""
    best = min(_misfit(extractor, inputs) or 0 for inputs in _usual_normalisations(few))
    if best < min(_MISFIT, raw / 4):
        return "the statistics of its first BatchNorm are those of normalised images"
    return ""


def _misfit(extractor: FeatureExtractor, inputs: Tensor) -> float | None:
    """Returns how far the input of the first BatchNorm is from its running statistics; None if they tell nothing."""
    seen: dict[Any, list[Tensor]] = {}

    def keep_first(layer: nn.Module, given: tuple[Tensor, ...]) -> None:
        if not seen or layer in seen:
            values = given[0].transpose(0, 1).flatten(1).float()
            seen.setdefault(layer, []).append(torch.stack([values.mean(1), values.square().mean(1)]))

    norms = [layer for layer in extractor.network.modules() if isinstance(layer, _BATCH_NORMS)]
    if not norms:
        return None
    with ExitStack() as hooks, torch.no_grad():
        for layer in norms:
            hooks.enter_context(layer.register_forward_pre_hook(keep_first))
        for batch in inputs.split(2):
            extractor.network(batch.to(extractor.accelerator.device))
    if not seen:
        return None
    ((norm, moments),) = seen.items()
    is_untrained = norm.running_mean is None or not norm.running_mean.any()
    if is_untrained or 0 < norm.num_batches_tracked < 50:  # a few steps leave the statistics near their initial values
        return None
    mean, mean_square = torch.stack(moments).mean(0)
    variance = (mean_square - mean.square()).clamp(min=0) + norm.eps
    expected_variance = norm.running_var + norm.eps
    misfits = (mean - norm.running_mean).square() / expected_variance + (variance / expected_variance).log().square()
    return float(misfits.median())


def _check_class_order(logits: Tensor, labels: np.ndarray) -> None:
    predicted = logits.argmax(1).numpy()
    confusion = 0.5 * np.eye(logits.shape[1])  # in a tie, a class keeps its place
    np.add.at(confusion, (labels, predicted), 1)
    order = linear_sum_assignment(confusion, maximize=True)[1]
    is_right = predicted == labels
    if _is_clearly_better(logits[:, order], labels, is_right):
        accuracy = np.mean(predicted == order[labels])
        raise InputError(
            f"its classes are in another order than the data's: its accuracy is {is_right.mean():.0%} as it stands, "
            f"and {accuracy:.0%} once they are matched. Add `logit_order: {order.tolist()}` to the backbone, which "
            "gives the place of each class's logit. Check it against the training's own list of classes."
        )
