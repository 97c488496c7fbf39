"""Tells whether an array is one sample or a stack of them."""

import numpy as np

from oodbench import progress
from oodbench.errors import InputError
from oodbench.protocol.schema import Input

MOST_CHANNELS = 4  # red, green, blue and alpha. A longer last axis is a width


def samples_in(array: np.ndarray, inputs: Input, fitted_on_grey: bool | None) -> list[np.ndarray]:
    """Returns the samples in an array of numbers. `fitted_on_grey` is None if the bundle does not say."""
    if inputs.sample_kind.is_image:
        is_stack = _is_stack_of_images(array.shape, inputs, fitted_on_grey)
    else:
        is_stack = array.ndim == len(inputs.stored_shape) + 1
    return list(array) if is_stack else [array]


def _is_stack_of_images(shape: tuple[int, ...], inputs: Input, fitted_on_grey: bool | None) -> bool:
    if len(shape) != 3:
        return len(shape) == 4
    first, _, last = shape
    if last <= MOST_CHANNELS or inputs.bands:  # H×W×C, or H×W×bands
        return False
    if first == 3:
        return _is_three_grey_images(shape, fitted_on_grey)
    return first != 1


def _is_three_grey_images(shape: tuple[int, ...], fitted_on_grey: bool | None) -> bool:
    """3×H×W can be three grey images or one in colour. It is read as what the bundle was fitted on."""
    advice = "pass list(array) for three images, or [array] for one"
    if fitted_on_grey is None:
        raise InputError(f"An array of shape {shape} may be grey or in colour: {advice}.")
    if fitted_on_grey:
        progress.warn(f"An array of shape {shape} is taken for three grey images. If not, {advice}.")
    return fitted_on_grey
