"""Autoregressive models. Each maps integer samples to their log-likelihoods."""

import torch
from torch import Tensor, nn
from torch.nn import functional

LEVELS = 256


class SequenceLstm(nn.Module):
    def __init__(self, symbols: int, width: int) -> None:
        super().__init__()
        self.symbols = symbols
        self.lstm = nn.LSTM(symbols, width, batch_first=True)
        self.output = nn.Linear(width, symbols)

    def forward(self, sequences: Tensor) -> Tensor:
        before = functional.pad(functional.one_hot(sequences[:, :-1], self.symbols).float(), (0, 0, 1, 0))
        logits = self.output(self.lstm(before)[0]).float()
        return logits.log_softmax(2).gather(2, sequences[..., None]).sum((1, 2))


class _MaskedConv(nn.Conv2d):
    """A convolution that sees the rows above and the pixels to the left, and its own pixel if `centre` is set."""

    mask: Tensor

    def __init__(self, inputs: int, outputs: int, kernel: int, centre: bool) -> None:
        super().__init__(inputs, outputs, kernel, padding=kernel // 2)
        positions = torch.arange(kernel * kernel)
        middle = kernel * kernel // 2
        mask = positions <= middle if centre else positions < middle
        self.register_buffer("mask", mask.view(kernel, kernel), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        return functional.conv2d(x, self.weight * self.mask, self.bias, padding=self.padding)


class PixelCnn(nn.Module):
    """A model of grey images, with a mixture of discretised logistics at each pixel."""

    def __init__(self, width: int, layers: int, mixtures: int) -> None:
        super().__init__()
        self.first = _MaskedConv(1, width, 5, centre=False)
        self.hidden = nn.ModuleList(_MaskedConv(width, width, 3, centre=True) for _ in range(layers))
        self.output = nn.Conv2d(width, 3 * mixtures, 1)

    def forward(self, pixels: Tensor) -> Tensor:
        x = pixels / (LEVELS - 1) * 2 - 1
        hidden = self.first(x)
        for layer in self.hidden:
            hidden = hidden + layer(hidden.relu())
        weights, means, log_scales = self.output(hidden.relu()).float().contiguous().chunk(3, dim=1)
        sharpness = (-log_scales.clamp(-7, 7)).exp()
        half_bin = sharpness / (LEVELS - 1)
        centre = (x - means) * sharpness
        # σ(a) − σ(b) = σ(a) · σ(−b) · (1 − exp(b − a)). The first and last levels take their whole tail.
        up_to = functional.logsigmoid(centre + half_bin)
        beyond = functional.logsigmoid(half_bin - centre)
        inside = up_to + beyond + (-(-2 * half_bin).expm1()).log()
        mass = torch.where(pixels == 0, up_to, torch.where(pixels == LEVELS - 1, beyond, inside))
        return (mass + weights.log_softmax(1)).logsumexp(1).sum((1, 2))
