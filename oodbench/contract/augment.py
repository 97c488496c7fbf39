"""Random changes to training images."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor


def augment(images: Tensor, flip: bool = False, shift: int = 0) -> Tensor:
    """Mirrors half of the images, and moves each by up to `shift` pixels over a reflected border."""
    import torch

    count, device = len(images), images.device
    if flip:
        images = torch.where(torch.rand(count, 1, 1, 1, device=device) < 0.5, images.flip(3), images)
    if shift:
        windows = torch.nn.functional.pad(images, [shift] * 4, mode="reflect")
        windows = windows.unfold(2, images.shape[2], 1).unfold(3, images.shape[3], 1)
        top, left = torch.randint(2 * shift + 1, (2, count), device=device)
        images = windows[torch.arange(count, device=device), :, top, left]
    return images
