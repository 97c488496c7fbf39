"""Finds a classifier's head by running it: the layer that turns its features into its logits."""

import functools
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from oodbench.errors import InputError, suggest

_ENDINGS: dict[str, Callable[[Tensor], Tensor]] = {  # what a model may do to its logits before it returns them
    "": lambda logits: logits,
    "softmax": lambda logits: logits.softmax(1),
    "log-softmax": lambda logits: logits.log_softmax(1),
    "sigmoid": torch.sigmoid,
}
_NAME_IT = "Name the layer that gives the logits with `head`"
_CLASSIFIER_NEEDS = ("logits", "model", "head")


@dataclass(frozen=True)
class Head:
    """Where a classifier's features and logits are read."""

    layer: str | None  # its input is the features
    gives_logits: bool = False  # the logits are read from that layer, since the model returns something else
    lacks: Mapping[str, str] = field(default_factory=dict)  # the needs that it cannot meet, each with the reason
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Call:
    name: str
    features: Tensor
    output: Any


def is_linear(layer: nn.Module) -> bool:
    """Returns whether a layer is linear. A 1×1 convolution counts, since some networks end in one."""
    is_pointwise = isinstance(layer, nn.Conv2d) and layer.kernel_size == (1, 1) and layer.groups == 1
    return isinstance(layer, nn.Linear) or is_pointwise


def returned_tensors(result: Any) -> list[Tensor]:
    """Returns the tensors in a model's result that have one vector for each sample. A key "logits" settles it."""
    if isinstance(result, Tensor):
        return [result]
    if isinstance(result, Mapping):
        result = [result["logits"]] if "logits" in result else list(result.values())
    elif hasattr(result, "logits"):
        result = [result.logits]
    items = result if isinstance(result, list | tuple) else []
    return [item for item in items if isinstance(item, Tensor) and item.is_floating_point() and item.ndim in (1, 2)]


def only_tensor(result: Any) -> Tensor:
    """Returns the one tensor in a model's result, and refuses a result with more or none."""
    tensors = returned_tensors(result)
    if len(tensors) != 1:
        raise InputError(
            f"its forward returns a {type(result).__name__} with {len(tensors)} vectors for each sample. It should "
            f"return one, or a dictionary with the key 'logits'. {_NAME_IT}, if it is a classifier."
        )
    return tensors[0]


def as_logits(output: Tensor) -> Tensor:
    """Returns a head's output as N×classes. A single logit z becomes −z/2 and z/2, whose softmax is its sigmoid."""
    if output.ndim == 1 or all(side == 1 for side in output.shape[2:]):
        output = output.reshape(output.shape[0], -1)  # `len` would fix the size of an exported batch
    return torch.cat([-output / 2, output / 2], dim=1) if output.shape[1:] == (1,) else output


def as_linear(layer: Any) -> nn.Linear:
    """Returns the head as a layer from N×D features to what `as_logits` gives."""
    if isinstance(layer, nn.Linear) and layer.out_features > 1:
        return layer
    weight = as_logits(layer.weight.flatten(1).T).T
    linear = nn.utils.skip_init(nn.Linear, weight.shape[1], len(weight), bias=layer.bias is not None)
    linear.weight = nn.Parameter(weight, requires_grad=False)
    if layer.bias is not None:
        linear.bias = nn.Parameter(as_logits(layer.bias[None])[0], requires_grad=False)
    return linear


def find_head(module: nn.Module, inputs: Tensor, classes: int, name: str | None = None) -> Head:
    """Runs the module on `inputs`, and returns the layer whose output it returns, or the one that `name` names.

    The module must be in evaluation mode, and the inputs normalised.
    """
    layers = dict(module.named_modules())
    if name is not None:
        if name not in layers:
            raise InputError(f"head: it has no layer '{name}'. {suggest(name, filter(None, layers))}")
        _, calls = _run(module, inputs, {name: layers[name]})
        return _named(name, layers[name], calls)
    result, calls = _run(module, inputs, {key: layer for key, layer in layers.items() if is_linear(layer)})
    sources = [(tensor, _source_of(tensor, calls)) for tensor in returned_tensors(result)]
    matches = [match for _, match in sources if match]
    if not matches:
        is_last = bool(calls) and _decides_alone(module, inputs, layers[calls[-1].name])
        return _unconfirmed(only_tensor(result), calls[-1].name if is_last else None)
    unexplained = [tensor for tensor, match in sources if not match]
    return _confirmed(matches, unexplained, isinstance(result, Tensor), classes)


def _confirmed(matches: list[tuple[_Call, str]], unexplained: list[Tensor], is_plain: bool, classes: int) -> Head:
    """Returns the head of a model that returns the output of a linear layer, perhaps after an ending.

    `unexplained` are the other tensors that it returns, and `is_plain` says that it returns one bare tensor.
    """
    call = _one_of([call for call, _ in matches], classes)
    others = [tensor for tensor in unexplained if not _same(tensor, call.features)]
    if others and as_logits(call.output).shape[1] != classes:
        raise InputError(f"it returns the output of '{call.name}' and another, which may be its logits. {_NAME_IT}.")
    ending = next(ending for other, ending in matches if other is call)
    notes = [f"its closing {ending} is left off, and the logits are those of '{call.name}'."] if ending else []
    return Head(call.name, bool(ending) or not is_plain, notes=(*notes, *_one_logit_note(call.output)))


def _run(module: nn.Module, inputs: Tensor, layers: Mapping[str, nn.Module]) -> tuple[Any, list[_Call]]:
    """Returns the result, and the calls of those layers that were given one vector for each sample."""
    calls = []

    def record(name: str, _layer: nn.Module, given: tuple[Any, ...], output: Any) -> None:
        features = given[0] if given else None
        if isinstance(features, Tensor) and features.ndim > 1 and features.numel() == len(inputs) * features.shape[1]:
            calls.append(_Call(name, features.clone(), output.clone() if isinstance(output, Tensor) else output))

    with ExitStack() as hooks:
        for name, layer in layers.items():
            hooks.enter_context(layer.register_forward_hook(functools.partial(record, name)))
        return module(inputs), calls


def _source_of(tensor: Tensor, calls: list[_Call]) -> tuple[_Call, str] | None:
    """Returns the last call whose output is this tensor, and the name of the ending that lies between the two."""
    for call in reversed(calls):
        for ending, apply in _ENDINGS.items():
            if _same(apply(call.output.flatten(1)), tensor):
                return call, ending
    return None


def _same(one: Tensor, other: Tensor) -> bool:
    if one.numel() != other.numel():
        return False
    return torch.allclose(one.flatten().float(), other.flatten().float(), rtol=1e-4, atol=1e-7, equal_nan=True)


def _one_of(calls: list[_Call], classes: int) -> _Call:
    """Chooses among the layers whose outputs a model returns: not its features, and with an output for each class."""
    calls = list({call.name: call for call in calls}.values())
    last_layers = [call for call in calls if not _feeds_another(call, calls)] or calls
    fitting = [call for call in last_layers if as_logits(call.output).shape[1] == classes] or last_layers
    if len(fitting) > 1:
        names = " and ".join(f"'{call.name}'" for call in fitting)
        raise InputError(f"it returns the outputs of {names}, and either could be its logits. {_NAME_IT}.")
    return fitting[0]


def _feeds_another(call: _Call, calls: list[_Call]) -> bool:
    return any(_same(call.output, other.features) for other in calls if other is not call)


def _named(name: str, layer: nn.Module, calls: list[_Call]) -> Head:
    if not calls or not isinstance(calls[-1].output, Tensor) or as_logits(calls[-1].output).ndim != 2:
        raise InputError(f"head: when the model runs, '{name}' does not turn one vector for each sample into another.")
    lacks = {} if is_linear(layer) else {"head": f"its head '{name}' is a {type(layer).__name__}, not a linear layer"}
    return Head(name, True, lacks, _one_logit_note(calls[-1].output))


def _decides_alone(module: nn.Module, inputs: Tensor, layer: nn.Module) -> bool:
    """Returns whether all that the model says of an input passes through this layer, as it does through a head."""
    with layer.register_forward_hook(lambda _layer, _inputs, output: output[:1].expand_as(output).clone()):
        first, second = only_tensor(module(inputs))
    return _same(first, second)


def _unconfirmed(output: Tensor, last: str | None) -> Head:
    """No linear layer gives what the model returns. That is taken for the logits, unless it is probabilities.

    `last` is the linear layer that it is computed from, if there is one.
    """
    reason = f"no linear layer gives what it returns. {_NAME_IT}, or set that to false if it returns features"
    lacks = {"head": reason}
    notes = list(_one_logit_note(output))
    if last is None:
        lacks["features"] = reason
        notes.append(f"its output is taken for logits, but {reason}.")
    else:
        notes.append(f"its features are the input of '{last}', but {reason}.")
    if output.ndim == 2 and output.shape[1] > 1:
        ones = torch.ones_like(output[:, 0])
        if (_same(output.sum(1), ones) and output.min() >= 0) or _same(output.exp().sum(1), ones):
            lacks |= dict.fromkeys(_CLASSIFIER_NEEDS, f"it returns probabilities, not logits. {_NAME_IT}")
    return Head(last, False, lacks, tuple(notes))


def _one_logit_note(output: Tensor) -> tuple[str, ...]:
    if output[0].numel() > 1:
        return ()
    return ("it has one logit z, which is read as two classes with the logits −z/2 and z/2.",)
