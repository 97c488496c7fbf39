"""Makes the optimiser that `Training` names, and stores its state as tensors."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from oodbench.contract.fitting import Training
from oodbench.engine.state import below, prefixed


def make_optimizer(model: nn.Module, training: Training, fused: bool) -> Optimizer:
    """Returns an optimiser of the model's trainable parameters. `fused` allows AdamW's faster kernel."""
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    if training.optimizer == "sgd":
        return torch.optim.SGD(parameters, training.lr, momentum=0.9, weight_decay=training.weight_decay, nesterov=True)
    if training.optimizer == "stable_adamw":
        from anomalib.models.image.dinomaly.components import StableAdamW  # takes seconds to import

        return StableAdamW(parameters, training.lr, weight_decay=training.weight_decay, amsgrad=True)
    return torch.optim.AdamW(parameters, training.lr, weight_decay=training.weight_decay, fused=fused or None)


def state_as_tensors(optimizer: Optimizer) -> dict[str, Tensor]:
    """Returns each parameter's moments and count of steps."""
    tensors: dict[str, Tensor] = {}
    for index, state in optimizer.state_dict()["state"].items():
        tensors |= prefixed(f"optimizer{index}", {name: torch.as_tensor(value) for name, value in state.items()})
    return tensors


def load_state(optimizer: Optimizer, tensors: Mapping[str, Tensor]) -> None:
    """Takes up what `state_as_tensors` gave."""
    states = {}
    for index, parameter in enumerate(optimizer.param_groups[0]["params"]):
        stored = below(f"optimizer{index}", tensors)
        if stored:
            states[index] = {name: _as_it_was(name, tensor, parameter) for name, tensor in stored.items()}
    optimizer.load_state_dict({**optimizer.state_dict(), "state": states})


def _as_it_was(name: str, stored: Tensor, parameter: Tensor) -> Tensor | int:
    if name == "step":  # torch counts in a float tensor, and anomalib in an int
        return stored if stored.is_floating_point() else int(stored)
    return torch.empty_like(parameter).copy_(stored)  # a fused optimiser needs it laid out as its parameter is
