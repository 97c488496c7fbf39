"""A frozen network as a graph in ONNX Runtime, whose convolutions are a third faster on a CPU than torch's."""

import copy
import io
import itertools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode

from oodbench.engine.accelerator import laid_out
from oodbench.engine.backbones.network import Network
from oodbench.engine.onnx_runtime import import_onnxruntime

Forward = Callable[[Tensor], dict[str, Tensor]]

_TOLERANCE = 1e-4  # of a result's largest value


class _Results(nn.Module):
    """Takes inputs that are resized already, and returns what the network gives under these names."""

    def __init__(self, network: Network, names: Sequence[str]) -> None:
        super().__init__()
        self.network = network.twin()
        self.network.size = None  # the runtime resizes in other ways than torch
        self.names = names

    def forward(self, inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.network.results(inputs, self.names).values())


def as_graph(network: Network, names: Sequence[str], batch: Tensor) -> Forward | None:
    """Returns `network.results` for batches of this shape. Each call runs on one thread, and many may run at once.

    Returns None if the network cannot be traced, or if the graph gives this batch other results than torch does.
    """
    try:
        with torch.no_grad(), warnings.catch_warnings(action="ignore"):
            if not network.is_of_known_layers:
                _run_without_values(_Results(network, names), network.resized(batch))
            graph = _traced(network, names, batch)
            expected = network.results(batch, names)
        results = graph(batch)
    except Exception:  # whatever a module does that a graph cannot
        return None
    return graph if all(_agrees(results[name], expected[name]) for name in names) else None


def _run_without_values(module: nn.Module, inputs: Tensor) -> None:
    """Raises an error if the module's code does what a trace gets wrong for some samples only.

    That is to look at a value, since a trace holds only the branch that was taken, or to change shared memory.
    """
    tensors = itertools.chain(module.parameters(), module.buffers())
    shapes_only = copy.deepcopy(module, {id(tensor): tensor.to("meta") for tensor in tensors})
    with _ViewsAreReadOnly():
        shapes_only(inputs.to("meta"))


class _ViewsAreReadOnly(TorchDispatchMode):
    """Refuses an operation in place on memory that has a view. In a graph, the other tensor would miss the change."""

    def __init__(self) -> None:
        super().__init__()
        self._viewed: set[torch.UntypedStorage] = set()

    def __torch_dispatch__(self, operation: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
        options = options or {}
        if operation.is_view:
            self._viewed.add(arguments[0].untyped_storage())
        elif operation._schema.is_mutable and options.get("out", arguments[0]).untyped_storage() in self._viewed:
            raise RuntimeError(f"{operation} changes memory that two tensors share")
        return operation(*arguments, **options)


def _traced(network: Network, names: Sequence[str], batch: Tensor) -> Forward:
    onnxruntime = import_onnxruntime()
    noise = torch.rand(batch.shape, generator=torch.Generator().manual_seed(0))  # so that `batch` is a real check
    file = io.BytesIO()
    # The newer exporter takes ten times as long, which would use up the gain.
    example = (network.resized(noise),)
    torch.onnx.export(_Results(network, names).eval(), example, file, input_names=["inputs"], dynamo=False)  # type: ignore[arg-type]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4  # its errors are raised too
    session = onnxruntime.InferenceSession(file.getvalue(), options, providers=["CPUExecutionProvider"])

    def forward(inputs: Tensor) -> dict[str, Tensor]:
        arrays = session.run(None, {"inputs": network.resized(inputs).contiguous().numpy()})
        return {name: laid_out(torch.from_numpy(array)) for name, array in zip(names, arrays, strict=True)}

    return forward


def _agrees(result: Tensor, expected: Tensor) -> bool:
    largest = float(expected.abs().max()) if expected.numel() else 0
    return result.shape == expected.shape and torch.allclose(result, expected, rtol=0, atol=_TOLERANCE * largest)
