"""The device that everything runs on, with its precision, memory format and batch size."""

import platform
import re
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from oodbench import progress
from oodbench.cores import usable_cores
from oodbench.engine.pieces import Pieces
from oodbench.errors import InputError, describe

T = TypeVar("T")

# Pixels in a batch. On a CPU, activations that stay in the processor's cache beat large batches.
_PIXELS_IN_A_BATCH = {"cpu": 64 * 32 * 32, "cuda": 512 * 32 * 32, "mps": 256 * 32 * 32}
_FEWEST_IN_A_BATCH = {"cpu": 16, "cuda": 128, "mps": 32}
_LARGE = 256 * 256  # pixels of an image, above which a batch holds fewer than that
_VECTORS_IN_A_BATCH = {"cpu": 512, "cuda": 8192, "mps": 2048}  # of cached features
_DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}


class Accelerator:
    """A CPU or GPU, and the one place that moves tensors and modules there and cuts samples into batches."""

    def __init__(
        self, device: str | None = None, precision: str = "auto", batch_size: int | None = None, compile: bool = False
    ) -> None:
        if batch_size is not None and batch_size < 1:
            raise InputError(f"--batch-size must be at least 1, not {batch_size}.")
        self.device = _device(device)
        if precision == "auto" and self.device.type == "cuda":
            precision = "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
        elif precision == "auto":
            precision = "float32"
        self.precision = precision
        self.batch_size = batch_size
        self.compile = compile

    def hardware(self) -> str:
        """Returns the device's name and precision, as a leaderboard shows them."""
        if self.device.type == "cuda":
            return f"{torch.cuda.get_device_name(self.device)}, {self.precision}"
        if self.device.type == "mps":
            return f"Apple GPU, {self.precision}"
        info = Path("/proc/cpuinfo")
        model = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
        name = model[1] if model else platform.processor() or "CPU"
        cores = usable_cores()
        return f"{name}, {cores} {'cores' if cores > 1 else 'core'}, {self.precision}"

    def size_for(self, pixels: int | None) -> int:
        """Returns the batch size for inputs of this many pixels; None for cached features, and 1 for vectors."""
        kind = self.device.type
        if self.batch_size or pixels is None or pixels == 1:
            return self.batch_size or _VECTORS_IN_A_BATCH[kind]
        least = min(_FEWEST_IN_A_BATCH[kind], _FEWEST_IN_A_BATCH[kind] * _LARGE // pixels)
        return max(1, least, _PIXELS_IN_A_BATCH[kind] // pixels)

    def tensor(self, array: np.ndarray) -> Tensor:
        """Returns the array as a tensor on the device."""
        tensor = torch.from_numpy(np.ascontiguousarray(array))
        if self.device.type == "cuda":  # from pinned memory, the copy does not wait for queued work
            return tensor.pin_memory().to(self.device, non_blocking=True)
        return to_device(tensor, self.device)

    def autocast(self) -> AbstractContextManager[Any]:
        """Returns a context in which networks compute in this precision."""
        if self.precision == "float32":
            return nullcontext()
        return torch.autocast(self.device.type, _DTYPES[self.precision])

    def accelerate(self, module: nn.Module) -> Callable[..., Tensor]:
        """Returns the module as a function that runs in this precision, perhaps compiled, and gives float32."""
        network = self.place(module)
        layout = self._layout(module)
        forward = torch.compile(network) if self.compile else network
        pieces = Pieces(enabled=not self.compile)

        def compute(*arguments: Any) -> Tensor:
            with self.autocast():
                return forward(*(laid_out(argument, layout) for argument in arguments)).float()

        def call(*arguments: Any) -> Tensor:
            if torch.is_grad_enabled() or network.training:  # a training step is cut as a whole
                return compute(*arguments)
            shapes = tuple(getattr(argument, "shape", None) for argument in arguments)
            return pieces.compute(shapes, lambda: compute(*arguments))

        return call

    def place(self, module: nn.Module) -> nn.Module:
        """Moves the module to the device, in the memory format that is fastest there."""
        layout = self._layout(module)
        if self.device.type == "mps":  # it has no float64
            module.float()
        lay_out_weights(module.to(self.device), layout)
        return module

    def _layout(self, module: nn.Module) -> torch.memory_format:
        """Channels-last, unless a part of the module says that it `needs_contiguous` maps.

        Nor where CUDA's uncompiled GroupNorm would convert back and forth at every layer.
        """
        if any(getattr(layer, "needs_contiguous", False) for layer in module.modules()):
            return torch.contiguous_format
        converts = self.device.type == "cuda" and any(isinstance(layer, nn.GroupNorm) for layer in module.modules())
        return torch.contiguous_format if converts and not self.compile else torch.channels_last

    def batches(self, count: int, size: int, step: Callable[[slice], T], description: str) -> Iterator[T]:
        """Yields `step` of consecutive slices, without gradients. When memory runs out, the slices are halved."""
        start = 0
        with progress.task(description, count) as advance:
            while start < count:
                span = slice(start, min(start + size, count))
                try:
                    with torch.no_grad():
                        result = step(span)
                except Exception as error:
                    if not out_of_memory(error) or span.stop - start == 1:
                        raise
                    size = (span.stop - start) // 2
                    progress.say(f"  out of memory: going on with batches of {size}")
                else:
                    advance(span.stop - start)
                    start = span.stop
                    yield result

    def now(self) -> float:
        """Returns the time at which all queued work is done."""
        if self.device.type != "cpu":
            getattr(torch, self.device.type).synchronize()
        return time.perf_counter()

    def timed(self, work: Callable[[], T]) -> tuple[T, Callable[[], float]]:
        """Returns the result, and a function that gives the seconds taken.

        On CUDA, only that function waits for the device.
        """
        if self.device.type != "cuda":
            start = self.now()
            result = work()
            seconds = self.now() - start
            return result, lambda: seconds
        before = torch.cuda.Event(enable_timing=True)
        after = torch.cuda.Event(enable_timing=True)
        before.record()
        result = work()
        after.record()

        def elapsed() -> float:
            after.synchronize()
            return before.elapsed_time(after) / 1000

        return result, elapsed


def to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """Moves a tensor. Float64 becomes float32 on Apple's GPUs, which lack it."""
    if device.type == "mps" and tensor.dtype == torch.float64:
        tensor = tensor.float()
    return tensor.to(device)


def laid_out(value: Any, layout: torch.memory_format = torch.channels_last) -> Any:
    """Returns a batch of images in this memory format, and any other value as it is."""
    is_image = isinstance(value, Tensor) and value.ndim == 4
    return value.to(memory_format=layout) if is_image else value


def lay_out_weights(module: nn.Module, layout: torch.memory_format) -> None:
    """Puts the weights of the module's convolutions into this memory format."""
    for parameter in module.parameters():
        parameter.data = laid_out(parameter.data, layout)


def out_of_memory(error: BaseException) -> bool:
    """Returns whether the error means that memory ran out. On a CPU, torch says so only in its text."""
    if isinstance(error, MemoryError | torch.OutOfMemoryError):
        return True
    return isinstance(error, RuntimeError) and any(text in str(error) for text in ("out of memory", "allocate memory"))


def _device(name: str | None) -> torch.device:
    if name in (None, "auto"):
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    if str(name).partition(":")[0] not in _PIXELS_IN_A_BATCH:
        raise InputError(f"--device {name}: choose from auto, cpu, cuda, cuda:N and mps.")
    try:
        device = torch.empty(1, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"--device {name} is not available here ({describe(error)[:160]}).") from error
    if device.type == "cuda":
        torch.cuda.set_device(device)
    return device
