"""Makes a frozen network faster, by folding each BatchNorm into the convolution before it."""

from collections.abc import Iterator

import torch
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

_FUSABLE = ((nn.Conv1d, nn.BatchNorm1d), (nn.Conv2d, nn.BatchNorm2d))


class Untraceable(Exception):
    """The module's forward branches on its data. Tracing may have changed the module."""


def fuse_batch_norms(module: nn.Module) -> None:
    """Changes the module in place. It must be in evaluation mode."""
    layers = dict(module.named_modules())
    if not any(type(layer) in (nn.BatchNorm1d, nn.BatchNorm2d) for layer in layers.values()):
        return
    for conv_name, norm_name in _consecutive_calls(module):
        conv = layers[conv_name]
        norm = layers[norm_name]
        if (type(conv), type(norm)) in _FUSABLE and norm.track_running_stats:
            module.set_submodule(conv_name, fuse_conv_bn_eval(conv, norm))
            module.set_submodule(norm_name, nn.Identity())


def _consecutive_calls(module: nn.Module) -> Iterator[tuple[str, str]]:
    """Yields the names of two layers that are each called once, and of which the first feeds only the second."""
    try:
        nodes = torch.fx.Tracer().trace(module).nodes
    except Exception as error:
        raise Untraceable from error
    calls = [node for node in nodes if node.op == "call_module"]
    called = [node.target for node in calls]
    for second in calls:
        first = second.args[0] if second.args else None
        if not isinstance(first, torch.fx.Node) or first not in calls:
            continue
        if len(first.users) == called.count(first.target) == called.count(second.target) == 1:
            yield str(first.target), str(second.target)
