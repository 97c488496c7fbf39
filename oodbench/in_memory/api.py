"""`oodbench.fit`, and the checks of its arguments."""

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from torch import nn

from oodbench.contract.backbone import Backbone
from oodbench.contract.detector import Detector
from oodbench.contract.members import all_access, all_needs, with_descendants
from oodbench.engine.accelerator import Accelerator
from oodbench.engine.backbones.modules import ModuleBackbone
from oodbench.engine.batches.needs import declaration_problem, needs_backbone
from oodbench.engine.fitted import Fitted
from oodbench.errors import InputError
from oodbench.in_memory.fit_job import FitJob, FittedOnFirstCall
from oodbench.in_memory.user_data import batches_of
from oodbench.protocol.members import with_members_built
from oodbench.protocol.schema import Input
from oodbench.protocol.validation import build, first_problem
from oodbench.registry import Registry


def fit(
    detector: str | Detector,
    model: nn.Module | Backbone | None = None,
    data: Any = None,
    *,
    holdout: Any = None,
    outliers: Any = None,
    input: Mapping[str, Any] | None = None,
    device: str | None = None,
    batch_size: int | None = None,
    seed: int = 0,
    **params: Any,
) -> Fitted | FittedOnFirstCall:
    """Fits one detector on a model and its data, with no protocol.

    The model gets tensors as they are, so normalise those that you score as you did these. Files and uint8 images
    become pixels in [0, 1].

    Args:
        detector: The name of a detector, or an instance, which is copied.
        model: A trained module or a `Backbone`, if the detector reads one. It is copied.
        data: The in-distribution training data: a DataLoader, a Dataset, a tensor, a pair of inputs and labels, or a
            path. It is read once. A detector that learns nothing needs none, and is set up when it is first called.
        holdout: More such data, or the share of `data` to hold out, for detectors that stop early or calibrate.
        outliers: Such data, for detectors that learn from outliers.
        input: For a path, the keys of a protocol's `input`. By default, images get the size of the first.
        device: Where to compute. By default, where the model is.
        batch_size: The number of samples in a batch. By default, it is chosen for the device.
        seed: Seeds the detector and the holdout.
        **params: The detector's parameters.

    Returns:
        The fitted detector. Call it with a batch for a score of each sample; higher is more anomalous. Its `notes`
        say what was assumed about the model and the data.

    Raises:
        InputError: If an argument is wrong, or the detector cannot be fitted on this model and data.

    Example:
        >>> import torch
        >>> model = torch.nn.Sequential(torch.nn.Linear(5, 16), torch.nn.Tanh(), torch.nn.Linear(16, 3))
        >>> fitted = oodbench.fit("knn", model, torch.randn(100, 5), k=3)
        >>> fitted(torch.randn(8, 5)).shape
        torch.Size([8])
    """
    prototype = _detector(detector, params)
    backbone = ModuleBackbone(module=model) if isinstance(model, nn.Module) else model
    if model is None and any(one.default_backbone for one in with_descendants(prototype)):
        raise InputError(
            "`fit` takes a model of yours. For this detector on its own pretrained backbones, use `oodbench init` and "
            "`oodbench run`, and then `oodbench export` for a bundle that scores images."
        )
    if needs_backbone(all_needs(prototype)) and not isinstance(backbone, Backbone):
        raise InputError(f"the second argument must be a model for this detector, not a {type(model).__name__}.")
    accelerator = Accelerator(device or _device_of(backbone), "float32", batch_size)
    job = FitJob(prototype, backbone, accelerator, seed)

    holdout_data, holdout_share = _data_or_share(holdout)
    spec = _input(input) if input else None
    needs_labels = "labels" in all_access(prototype)
    given = {"train": data, "holdout": holdout_data, "outliers": outliers}
    batches = {role: batches_of(given[role], role, spec, needs_labels) for role in given if given[role] is not None}
    if not batches:
        return FittedOnFirstCall(job)
    return job.on_data(batches, holdout_share)


def _detector(detector: str | Detector, params: Mapping[str, Any]) -> Detector:
    """Returns a detector of its own, with these parameters and with its members built."""
    registry = Registry()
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


def _device_of(backbone: Backbone | None) -> str | None:
    if not isinstance(backbone, ModuleBackbone):
        return None
    return next((str(parameter.device) for parameter in backbone.module.parameters()), None)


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
