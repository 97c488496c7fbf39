"""A backbone's module with its resizing and normalisation, and with taps for features and maps."""

import copy
import functools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval

from oodbench.cache.identity import is_built_in
from oodbench.contract.backbone import Backbone
from oodbench.contract.batch import Outputs
from oodbench.engine.backbones import channels, heads
from oodbench.engine.backbones.habits import Habits, WithoutDropout, find_habits
from oodbench.errors import InputError, describe, suggest

Reached = Callable[[str], None] | None  # called with a layer's name when a pass has computed it


class _Enough(Exception):
    """Ends a forward pass early."""


def _without_autocast(head: Any, inputs: tuple[Tensor, ...], logits: Any) -> Any:
    """Runs the head again in float32 if autocast has rounded its logits. In bf16 many tie, which moves FPR95."""
    if not isinstance(logits, Tensor) or logits.dtype == head.weight.dtype:
        return logits
    with torch.autocast(logits.device.type, enabled=False):
        return head.forward(inputs[0].to(head.weight.dtype), *inputs[1:])


def _has_hooks(module: nn.Module) -> bool:
    hooks = [*module._forward_pre_hooks.values(), *module._forward_hooks.values()]
    return any(hook is not _without_autocast for hook in hooks)


class Network(nn.Module):
    """Maps inputs in [0, 1] to logits."""

    mean: Tensor
    std: Tensor

    def __init__(self, backbone: Backbone, shape: tuple[int, ...], classes: int) -> None:
        super().__init__()
        mean, std = backbone.normalisation()
        self.size, self.interpolation = backbone.size if len(shape) == 3 else None, backbone.interpolation
        self.channels = max(shape[0], len(mean), len(std))  # grey images are repeated for a colour network
        if {shape[0], len(mean), len(std)} - {1, self.channels}:
            raise InputError(f"mean and std have {len(mean)} and {len(std)} values, for {shape[0]} channels.")
        self.shape = (self.channels, *(backbone.sides if backbone.sides and self.size else shape[1:]))
        for name, values in (("mean", mean), ("std", std)):
            spread = torch.tensor(values, dtype=torch.float32).expand(self.channels).clone()
            self.register_buffer(name, spread.view(-1, *[1] * (len(shape) - 1)), persistent=False)
        self.module = backbone.build(self.shape, backbone.classes or classes)
        self.layers = tuple(backbone.layers(self.module))
        self._calls: Counter[str] = Counter()
        self._channels_last: dict[str, bool] = {}
        self._has_head, self._chosen_head = backbone.has_head(), backbone.head_layer()
        self._classes = backbone.classes or classes
        self._found: heads.Head | None = None
        self.notes: list[str] = []  # about its weights, for the leaderboard
        self._logit_order = list(backbone.logit_order or ())
        self._habits = Habits()
        self._is_examined = is_built_in(backbone)  # built-in networks have no such habits

    def train(self, mode: bool = True) -> Self:
        """In evaluation mode every layer is, even one that a module's own `train` would keep training."""
        super().train(mode)
        if not mode:
            for layer in self.modules():
                layer.training = False
        return self

    @property
    def found(self) -> heads.Head:
        """Where its features and logits are read."""
        return self._found or self.find_head()

    def find_head(self) -> heads.Head:
        """Runs the module to find its head. Call it again once the weights have changed."""
        found = heads.Head(None)
        try:
            with self._probing() as inputs:
                if not self._is_examined:
                    self._examine(inputs)
                if self._has_head:
                    with self._dropout_guard():
                        found = heads.find_head(self.module, self._ready(inputs), self._classes, self._chosen_head)
        except (RuntimeError, AssertionError, ValueError) as error:
            raise InputError(f"it cannot take inputs of shape {self.shape}: {describe(error)}") from error
        if found.layer is not None and "head" not in found.lacks:
            layer = self.module.get_submodule(found.layer)
            if _without_autocast not in layer._forward_hooks.values():
                layer.register_forward_hook(_without_autocast)
        self._found = found
        return found

    def _examine(self, pair: Tensor) -> None:
        def forward(inputs: Tensor) -> Tensor:
            return self._first_output(self._ready(inputs))

        self._habits = find_habits(forward, pair)
        self._is_examined = True
        if self._habits.keeps_dropout:
            self.notes.append("its dropout ignores evaluation mode, and is switched off.")

    def _first_output(self, ready: Tensor) -> Tensor:
        """Returns the output of the head that the user has named, or else all the vectors that the module returns."""
        outputs: list[Tensor] = []
        head = dict(self.module.named_modules()).get(self._chosen_head) if self._chosen_head else None
        with ExitStack() as hooks:
            if head is not None:
                hooks.enter_context(head.register_forward_hook(lambda _layer, _inputs, output: outputs.append(output)))
            result = self.module(ready)
        tensors = heads.returned_tensors(outputs[-1] if outputs else result) or [heads.only_tensor(result)]
        if len(tensors) == 1:
            return tensors[0]
        return torch.cat([tensor.reshape(len(ready), -1) for tensor in tensors if len(tensor) == len(ready)], dim=1)

    def _dropout_guard(self) -> AbstractContextManager[Any]:
        return WithoutDropout() if self._habits.keeps_dropout and not self.training else nullcontext()

    def _run(self, inputs: Tensor) -> Any:
        """Runs the module. A single sample goes in twice if the module needs that, so keep `len(inputs)` rows."""
        if self._habits.needs_two_samples and len(inputs) == 1:
            inputs = torch.cat([inputs, inputs])
        with self._dropout_guard():
            return self.module(self._ready(inputs))

    @contextmanager
    def _probing(self) -> Iterator[Tensor]:
        """Yields two fixed inputs to try the module on. Its mode and its statistics stay as they are."""
        modes = {module: module.training for module in self.modules()}
        inputs = torch.rand(2, *self.shape, generator=torch.Generator().manual_seed(0)).to(self.mean.device)
        self.eval()
        try:
            with torch.no_grad(), torch.autocast(inputs.device.type, enabled=False):
                yield inputs
        finally:
            for module, training in modes.items():
                module.training = training

    @property
    def head_name(self) -> str | None:
        return self.found.layer

    @property
    def head(self) -> nn.Module:
        head = heads.as_linear(self.module.get_submodule(str(self.head_name)))
        if self._logit_order:
            head = copy.deepcopy(head)
            for parameter in head.parameters():
                parameter.data = parameter.data[self._logit_order]
        return head

    def _ready(self, inputs: Tensor) -> Tensor:
        if self.size and inputs.shape[-2:] != self.shape[1:]:
            shrink = inputs.shape[-2] > self.shape[1] or inputs.shape[-1] > self.shape[2]
            inputs = functional.interpolate(inputs, self.shape[1:], mode=self.interpolation, antialias=shrink)
        return (inputs - self.mean) / self.std

    def forward(self, inputs: Tensor) -> Tensor:
        if not self._has_head:
            return self._rows_of(inputs, heads.only_tensor(self._run(inputs)))
        logits = self._rows_of(inputs, heads.as_logits(self._raw_logits(inputs)))
        if not self._logit_order:
            return logits
        if len(self._logit_order) != logits.shape[1]:
            raise InputError(f"logit_order has {len(self._logit_order)} numbers, for {logits.shape[1]} logits.")
        return logits[:, self._logit_order]

    def _raw_logits(self, inputs: Tensor) -> Tensor:
        if not self.found.gives_logits:
            return heads.only_tensor(self._run(inputs))
        logits: list[Tensor] = []
        layer = self.module.get_submodule(str(self.head_name))
        with layer.register_forward_hook(lambda _layer, _inputs, output: logits.append(output.clone())):
            self._run(inputs)
        return logits[-1]

    def _rows_of(self, inputs: Tensor, output: Tensor) -> Tensor:
        """Leaves out the row of the copy that `_run` may have added."""
        return output[: len(inputs)] if self._habits.needs_two_samples else output

    def outputs(self, inputs: Tensor, layers: Sequence[str] = (), reached: Reached = None) -> Outputs:
        features: list[Tensor] = []
        head = self.head_name
        with self._tapped(inputs, layers, reached) as maps, ExitStack() as hooks:
            if head is not None:
                layer = self.module.get_submodule(head)
                hooks.enter_context(layer.register_forward_pre_hook(lambda _layer, given: features.append(given[0])))
            result = self(inputs).float()
        if not self._has_head:
            return Outputs(result, result[:, :0], maps)
        vectors = self._rows_of(inputs, features[-1]).flatten(1).float() if features else result[:, :0]
        return Outputs(vectors, result, maps)

    def features(self, inputs: Tensor) -> Tensor:
        return self.outputs(inputs).features

    def maps(self, inputs: Tensor, layers: Sequence[str], reached: Reached = None) -> dict[str, Tensor]:
        """Returns the maps that `outputs` gives, without running the layers after the last of them."""
        with self._tapped(inputs, layers, reached, stop=self._calls_once(layers)) as maps:
            self._run(inputs)
        return maps

    @contextmanager
    def _tapped(
        self, inputs: Tensor, layers: Sequence[str], reached: Reached, stop: bool = False
    ) -> Iterator[dict[str, Tensor]]:
        """Yields the maps that a pass inside will fill, channels first. `stop` ends it once it has them all."""
        modules, maps = self._modules_with(layers), dict[str, Tensor]()
        turned = {name for name in layers if self._has_channels_last(name)}

        def tap(name: str, _module: nn.Module, _inputs: Any, output: Any) -> None:
            first = output if isinstance(output, Tensor) else output[0]  # a transformer's block may add its attention
            first = self._rows_of(inputs, first)
            maps[name] = (first.permute(0, 3, 1, 2) if name in turned else first).to(torch.float32, copy=True)
            if reached:
                reached(name)
            if stop and len(maps) == len(set(layers)):
                raise _Enough

        with ExitStack() as hooks, suppress(_Enough):
            for name in layers:
                hooks.enter_context(modules[name].register_forward_hook(functools.partial(tap, name)))
            yield maps

    def _has_channels_last(self, name: str) -> bool:
        """Only a network with a LayerNorm, which works on the last axis, is asked."""
        if name not in self._channels_last:
            may_have = len(self.shape) == 3 and any(isinstance(module, nn.LayerNorm) for module in self.modules())
            with self._probing() as inputs:
                layer = functools.partial(self._untouched_output, name)
                self._channels_last[name] = may_have and channels.are_last(layer, inputs[:1])
        return self._channels_last[name]

    def _untouched_output(self, name: str, inputs: Tensor) -> Tensor:
        outputs: list[Any] = []

        def keep(_module: nn.Module, _inputs: Any, output: Any) -> None:
            outputs.append((output if isinstance(output, Tensor) else output[0]).clone())
            raise _Enough

        with self.module.get_submodule(name).register_forward_hook(keep), suppress(_Enough):
            self._run(inputs)
        return self._rows_of(inputs, outputs[0]) if outputs else torch.empty(0)

    def _calls_once(self, layers: Sequence[str]) -> bool:
        """A module that is used again, as a block's ReLU often is, gives its last output."""
        if not self._calls:
            with ExitStack() as hooks, self._probing() as inputs:
                for name, module in self.module.named_modules():
                    hooks.enter_context(module.register_forward_hook(lambda *_, n=name: self._calls.update([n])))
                self._run(inputs[:1])
        return all(self._calls[name] == 1 for name in layers)

    def _modules_with(self, layers: Sequence[str]) -> dict[str, nn.Module]:
        modules = dict(self.module.named_modules())
        if unknown := [name for name in layers if name not in modules]:
            raise InputError(f"the backbone has no layer '{unknown[0]}'. {suggest(unknown[0], filter(None, modules))}")
        return modules

    def fused(self) -> "Network":
        """Returns a faster copy, in which each BatchNorm that follows a convolution is part of it."""
        network = copy.deepcopy(self)
        modules = dict(network.module.named_modules())
        if not any(type(module) in (nn.BatchNorm1d, nn.BatchNorm2d) for module in modules.values()):
            return network
        if any(map(_has_hooks, modules.values())):  # they would be dropped, or see other values
            return network
        try:
            calls = [node for node in torch.fx.Tracer().trace(network.module).nodes if node.op == "call_module"]
        except Exception:  # a forward that branches on its data cannot be traced, and stays as it is
            return copy.deepcopy(self)
        targets = [node.target for node in calls]
        for node in calls:
            source = node.args[0] if node.args else None
            if (
                isinstance(source, torch.fx.Node)
                and source in calls
                and len(source.users) == targets.count(source.target) == targets.count(node.target) == 1
            ):
                conv, norm = modules[str(source.target)], modules[str(node.target)]
                pair = (type(conv), type(norm))
                if pair in ((nn.Conv1d, nn.BatchNorm1d), (nn.Conv2d, nn.BatchNorm2d)) and norm.track_running_stats:
                    network.module.set_submodule(str(source.target), fuse_conv_bn_eval(conv, norm))
                    network.module.set_submodule(str(node.target), nn.Identity())
        return network
