"""`oodbench.fit`, and the checks of its arguments."""

import copy
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from torch import nn

from oodbench.contract.backbone import Backbone
from oodbench.contract.detector import Detector
from oodbench.contract.members import all_access, with_descendants
from oodbench.engine.accelerator import Accelerator
from oodbench.engine.batches.needs import declaration_problem
from oodbench.errors import InputError
from oodbench.in_memory.fit_job import FitJob
from oodbench.in_memory.fitted import Fitted
from oodbench.in_memory.holdout import REPEATED_HOLDOUT
from oodbench.in_memory.models import device_of, reader_for, row_and_backbones
from oodbench.protocol.members import with_members_built
from oodbench.protocol.schema import Input
from oodbench.protocol.validation import build, first_problem
from oodbench.registry import Registry


def fit(
    detector: str | Detector,
    model: nn.Module | Backbone | Mapping[str, Any] | None = None,
    data: Any = None,
    *,
    holdout: Any = None,
    outliers: Any = None,
    input: Mapping[str, Any] | None = None,
    tokenizer: Callable[..., Any] | None = None,
    class_names: Sequence[str] = (),
    device: str | None = None,
    batch_size: int | None = None,
    seed: int = 0,
    **params: Any,
) -> Fitted:
    """Fits one detector on a model and its data, with no protocol.

    The model gets tensors as they are, so normalise those that you score as you did these. Files, pictures and uint8
    images become pixels in [0, 1].

    Args:
        detector: The name of a detector, or an instance, which is copied.
        model: A trained module, which is copied; a `Backbone`; or an entry as in a protocol's `backbones`. Without
            one, a detector such as `patch_ensemble` gets its own pretrained backbones.
        data: The in-distribution training data: a DataLoader, a Dataset of torch or of Hugging Face, a tensor, a
            tokenizer's output, a pair of inputs and labels, a list of pictures or sentences, or a path. It is read
            once. A detector that learns nothing needs none, and is set up when it is first called.
        holdout: More such data, or the share of `data` to hold out. It sets the threshold, so the model must never have
            seen it. A detector that stops early or calibrates reads half of it.
        outliers: Such data, for detectors that learn from outliers.
        input: For pictures, the keys of a protocol's `input`. By default, they get the size of the first.
        tokenizer: That of a Hugging Face model, if the data has sentences.
        class_names: A name for each logit. By default, those that the model or the data has.
        device: Where to compute. By default, where the model is.
        batch_size: The number of samples in a batch. By default, it is chosen for the device.
        seed: Seeds the detector and the holdout.
        **params: The detector's parameters.

    Returns:
        An `oodbench.Fitted`. Call it with a batch or a loader for a score of each sample; higher is more anomalous.

    Raises:
        InputError: If an argument is wrong, or the detector cannot be fitted on this model and data.

    Example:
        >>> import torch
        >>> model = torch.nn.Sequential(torch.nn.Linear(5, 16), torch.nn.Tanh(), torch.nn.Linear(16, 3))
        >>> fitted = oodbench.fit("knn", model, torch.randn(100, 5), k=3)
        >>> fitted(torch.randn(8, 5)).shape
        torch.Size([8])
    """
    registry = Registry()
    prototype = _detector(detector, params, registry)
    name = registry.name_of("detectors", type(prototype)) or type(prototype).__name__
    row, backbones = row_and_backbones(name, prototype, model, seed, registry)
    reader = reader_for(backbones, _input(input) if input else None, tokenizer)
    reader.classes = tuple(map(str, class_names)) or reader.classes
    accelerator = Accelerator(device or device_of(model), "float32", batch_size)
    job = FitJob(row, backbones, reader, accelerator, tuple(class_names))

    holdout_data, holdout_share = _data_or_share(holdout)
    needs_labels = "labels" in all_access(prototype)
    batches = {}
    for role, given in {"train": data, "holdout": holdout_data, "outliers": outliers}.items():
        if given is not None:
            batches[role] = reader.batches(given, role, needs_labels and role != "outliers")
    if not batches:
        return Fitted(reader, job)
    user_fit, calibration = job.on_data(batches, holdout_share)
    return Fitted(reader, user_fit, REPEATED_HOLDOUT if reader.repeats_training(holdout_data) else calibration)


def _detector(detector: str | Detector, params: Mapping[str, Any], registry: Registry) -> Detector:
    """Returns a detector of its own, with these parameters and with its members built."""
    if not isinstance(detector, Detector):
        built = build(registry.load("detectors", str(detector)), params, "fit", Path())
    elif params:
        built = build(type(detector), params, "fit", Path(), detector)
    else:
        built = copy.deepcopy(detector)
    built = with_members_built(built, "fit", registry, Path())
    for one in with_descendants(built):
        problem = declaration_problem(type(one))
        if problem:
            raise InputError(problem)
    return built


def _data_or_share(holdout: Any) -> tuple[Any, float]:
    """Returns the holdout's own data and a share of 0, or None and the share to cut from the training data."""
    if not isinstance(holdout, int | float):
        return holdout, 0
    if not 0 <= holdout < 1:
        raise InputError(f"holdout is a share between 0 and 1, or data, not {holdout}.")
    return None, holdout


def _input(keys: Mapping[str, Any]) -> Input:
    try:
        return Input(**keys)
    except ValidationError as error:
        raise InputError(first_problem(error, Input, "input")) from error
