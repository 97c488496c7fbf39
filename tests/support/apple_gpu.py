"""A stand-in for Apple's GPU. Tensors stay on the CPU, and those that count as on the GPU must keep to its rules.

It has no float64, gives no NumPy arrays, and does not mix with the CPU. The last two hold for CUDA as well.
"""

from contextlib import contextmanager
from unittest import mock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

MPS = torch.device("mps", 0)
MAY_MIX = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "expand_as", "view_as"}


def tensors_in(value):
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from tensors_in(item)


def storage_of(tensor):
    while torch._C._functorch.is_functorch_wrapped_tensor(tensor):  # as inside vmap
        tensor = torch._C._functorch.get_unwrapped(tensor)
    return tensor.untyped_storage()


def on_gpu(tensor):
    return getattr(storage_of(tensor), "on_gpu", False)


def put_on_gpu(result):
    for tensor in tensors_in(result):
        if tensor.dtype == torch.float64:
            raise TypeError("MPS has no float64")
        storage_of(tensor).on_gpu = True
    return result


class AppleGpu(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), function.__name__
        if name in ("to", "cpu"):
            return self.move(*args, "cpu") if name == "cpu" else self.move(*args, **kwargs)
        if name in ("_parse_to", "device"):
            return function(*args, **kwargs)
        if kwargs.get("device") is not None:
            result = function(*args, **kwargs | {"device": "cpu"})
            return put_on_gpu(result.clone()) if torch.device(kwargs["device"]).type == "mps" else result
        given = list(tensors_in([args, list(kwargs.values())]))
        if not any(map(on_gpu, given)):
            return function(*args, **kwargs)
        if name == "__get__" and function.__self__.__name__ in ("device", "is_mps", "is_cpu"):
            return {"device": MPS, "is_mps": True, "is_cpu": False}[function.__self__.__name__]
        if name in ("numpy", "__array__"):
            raise TypeError("a tensor on the GPU cannot become a NumPy array")
        if name in ("__getitem__", "__setitem__"):  # indices may be on the CPU
            if not on_gpu(args[0]) and any(map(on_gpu, tensors_in(args[1]))):
                raise RuntimeError("a tensor on the CPU is indexed by one on the GPU")
        elif name not in MAY_MIX and any(tensor.ndim and not on_gpu(tensor) for tensor in given):
            raise RuntimeError(f"{name} mixes the CPU and the GPU")
        result = function(*args, **kwargs)
        return result if name in MAY_MIX else put_on_gpu(result)

    def move(self, tensor, *args, copy=False, **kwargs):
        if args and isinstance(args[0], Tensor):
            args = MPS if on_gpu(args[0]) else "cpu", args[0].dtype
        device, dtype, _, layout = torch._C._nn._parse_to(*args, **kwargs)
        to_gpu = on_gpu(tensor) if device is None else device.type == "mps"
        copy = copy or to_gpu != on_gpu(tensor)
        result = tensor.to(dtype or tensor.dtype, copy=copy, memory_format=layout or torch.preserve_format)
        return put_on_gpu(result) if to_gpu else result


@contextmanager
def apple_gpu():
    with (
        mock.patch("torch.mps.synchronize"),
        mock.patch.multiple(
            "torch.mps", manual_seed=mock.DEFAULT, get_rng_state=mock.DEFAULT, set_rng_state=mock.DEFAULT
        ),
        mock.patch("lightning_fabric.accelerators.mps.MPSAccelerator.is_available", return_value=True),
        AppleGpu(),
    ):
        yield
