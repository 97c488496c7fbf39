"""Lets a large network use idle cores, with results that do not depend on how many there are.

Its convolutions and matrix products are cut into pieces by their shapes alone. Each piece is computed on one thread,
and the pieces are joined in their order.
"""

import functools
import math
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from oodbench.contract.spreading import side_by_side
from oodbench.engine.threads import is_on_one_thread

T = TypeVar("T")

MOST_PIECES = 16
# Each piece lays the weights out anew, which takes so many pixels, or rows of a matrix, to repay.
LEAST_PIXELS = 1024
LEAST_ROWS = 128
# Work is counted in multiplications.
LEAST_WORK = 100_000_000  # of a piece
WORK_FOR_EACH_OPERATION = 20_000_000  # that must be cut, to repay the detour of every operation through Python


class _Cut(NamedTuple):
    """How one call can be cut along the first axis."""

    arguments: tuple[int, ...]  # those that are cut
    most: int  # pieces
    work: int
    summed: tuple[int, ...] = ()  # the results that are sums over that axis

    def count(self, length: int) -> int:
        """Returns the number of pieces: a power of two, which most machines' cores divide."""
        most = min(MOST_PIECES, length, self.most, self.work // LEAST_WORK)
        return 1 << max(0, most.bit_length() - 1)


def _convolution(inputs: Tensor, weight: Tensor, _bias: Any, stride: Sequence[int], *_: Any) -> _Cut:
    pixels = len(inputs) * math.prod(inputs.shape[2:]) // math.prod(stride)
    return _Cut((0,), pixels // LEAST_PIXELS, pixels * weight.numel())


def _convolution_backward(gradient: Tensor, _inputs: Tensor, weight: Tensor, *_: Any) -> _Cut:
    pixels = len(gradient) * math.prod(gradient.shape[2:])
    return _Cut((0, 1), pixels // LEAST_PIXELS, 2 * pixels * weight.numel(), summed=(1, 2))


def _product(left: Tensor, right: Tensor) -> _Cut:
    return _Cut((0,), len(left) // LEAST_ROWS, len(left) * right.numel())


def _product_with_bias(bias: Tensor, left: Tensor, right: Tensor) -> _Cut:
    has_rows = bias.ndim == 2 and len(bias) > 1
    return _product(left, right)._replace(arguments=(0, 1) if has_rows else (1,))


def _products(left: Tensor, right: Tensor) -> _Cut:
    return _Cut((0, 1), len(left), left.shape[1] * right.numel())


_CUTS: dict[Any, Callable[..., _Cut]] = {
    torch.ops.aten.convolution.default: _convolution,
    torch.ops.aten.convolution_backward.default: _convolution_backward,
    torch.ops.aten.mm.default: _product,
    torch.ops.aten.addmm.default: _product_with_bias,
    torch.ops.aten.bmm.default: _products,
}


class Pieces:
    """Remembers for each kind of work, such as a training step, whether it is large enough to be cut."""

    def __init__(self, enabled: bool = True) -> None:
        self.enabled = enabled
        self._trials: dict[Hashable, _Cutting] = {}

    def of(self, kind: Hashable) -> AbstractContextManager[Any]:
        """Returns the context in which to do the work. The first time, it only measures, and cuts nothing."""
        if not (self.enabled and is_on_one_thread()):
            return nullcontext()
        if kind not in self._trials:
            self._trials[kind] = _Cutting(only_measures=True)
            return self._trials[kind]
        return _Cutting() if self._trials[kind].pays else nullcontext()

    def compute(self, kind: Hashable, work: Callable[[], T]) -> T:
        """Returns the result of work that has no side effects, to the same last bit the first time as later."""
        is_new = kind not in self._trials
        with self.of(kind):
            result = work()
        if is_new and kind in self._trials and self._trials[kind].pays:
            return self.compute(kind, work)
        return result


class _Cutting(TorchDispatchMode):
    def __init__(self, only_measures: bool = False) -> None:
        super().__init__()
        self.only_measures = only_measures
        self.operations = 0
        self.cut_work = 0

    @property
    def pays(self) -> bool:
        return self.cut_work > self.operations * WORK_FOR_EACH_OPERATION

    def __torch_dispatch__(self, operation: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
        whole = functools.partial(operation, **options or {})
        self.operations += 1
        if operation not in _CUTS or not all(map(_is_plain, arguments)):
            return whole(*arguments)
        cut = _CUTS[operation](*arguments)
        count = cut.count(len(arguments[cut.arguments[0]]))
        self.cut_work += cut.work if count > 1 else 0
        if count == 1 or self.only_measures:
            return whole(*arguments)
        results = side_by_side(lambda piece: whole(*piece), _in_pieces(arguments, cut, count))
        if isinstance(results[0], Tensor):
            return torch.cat(results)
        return tuple(_joined(parts, index in cut.summed) for index, parts in enumerate(zip(*results, strict=True)))


def _is_plain(value: Any) -> bool:
    return not isinstance(value, Tensor) or (value.layout == torch.strided and value.is_cpu)


def _in_pieces(arguments: Sequence[Any], cut: _Cut, count: int) -> list[Sequence[Any]]:
    """Returns the arguments of each piece."""
    columns = [
        value.tensor_split(count) if index in cut.arguments else [value] * count
        for index, value in enumerate(arguments)
    ]
    return list(zip(*columns, strict=True))


def _joined(parts: tuple[Any, ...], is_sum: bool) -> Tensor | None:
    if parts[0] is None:  # a gradient that was not asked for
        return None
    return functools.reduce(Tensor.add_, parts) if is_sum else torch.cat(parts)
