"""What one forward pass shows of a module: which layers it calls, and how much arithmetic lies before each."""

import functools
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

_CONVOLUTIONS = (nn.Conv1d, nn.Conv2d, nn.Conv3d)


@dataclass
class Survey:
    """Work is counted for one sample, in the multiplications of convolutions and linear layers."""

    calls: Counter[str] = field(default_factory=Counter)  # of each layer
    work: int = 0
    convolution_work: int = 0
    work_up_to: dict[str, int] = field(default_factory=dict)  # each layer that gives something for each sample

    def share_up_to(self, layer: str) -> float:
        """Returns the share of the pass that ends with this layer; for any other name, all of it."""
        return (1 + self.work_up_to.get(layer, self.work)) / (1 + self.work)


def take_survey(module: nn.Module, run: Callable[[], object], samples: int) -> Survey:
    """Watches the module while `run` passes so many samples through it."""
    survey = Survey()

    def record(name: str, layer: nn.Module, _inputs: Any, output: Any) -> None:
        survey.calls[name] += 1
        with suppress(TypeError, LookupError):
            output = first_tensor(output)
        if not isinstance(output, Tensor):
            return
        if isinstance(layer, (*_CONVOLUTIONS, nn.Linear)):
            work = output.numel() * layer.weight.shape[1:].numel() // samples
            survey.work += work
            survey.convolution_work += work * isinstance(layer, _CONVOLUTIONS)
        if output.shape[:1] == (samples,):
            survey.work_up_to[name] = survey.work

    with ExitStack() as hooks:
        for name, layer in module.named_modules():
            if not isinstance(layer, torch.jit.ScriptModule):  # which takes no hooks
                hooks.enter_context(layer.register_forward_hook(functools.partial(record, name)))
        run()
    return survey


def first_tensor(output: Any) -> Tensor:
    """Returns a layer's maps. A transformer's block may give its attention after them."""
    return output if isinstance(output, Tensor) else output[0]
