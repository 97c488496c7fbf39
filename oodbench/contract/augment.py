"""Random changes to training images."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor


def augment(images: Tensor, flip: bool = False, shift: int = 0) -> Tensor:
    """Mirrors and moves training images at random, with torch's global generator.

    Args:
        images: N×C×H×W.
        flip: Whether to mirror each image with a chance of one half.
        shift: The most pixels by which to move each image, over a reflected border.

    Returns:
        New images of the same shape.

    Example:
        >>> oodbench.augment(torch.rand(4, 3, 32, 32), flip=True, shift=4).shape
        torch.Size([4, 3, 32, 32])
    """
    import torch

    count = len(images)
    device = images.device
    if flip:
        images = torch.where(torch.rand(count, 1, 1, 1, device=device) < 0.5, images.flip(3), images)
    if shift:
        windows = torch.nn.functional.pad(images, [shift] * 4, mode="reflect")
        windows = windows.unfold(2, images.shape[2], 1).unfold(3, images.shape[3], 1)
        top, left = torch.randint(2 * shift + 1, (2, count), device=device)
        images = windows[torch.arange(count, device=device), :, top, left]
    return images
