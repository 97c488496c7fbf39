"""Which variant a frame is taken for."""

import dataclasses
import io

import numpy as np
from PIL import Image

from oodbench.data.decoding import in_memory
from oodbench.line.judging.looks import describe_look
from oodbench.line.judging.recognition import fit_recogniser
from tests.support.products import product


def pixels(name, seed):
    return np.asarray(product(name, seed)).transpose(2, 0, 1)


def fitted(**finish_of_variant):
    frames = [
        pixels(finish, 10 * number + n) for number, finish in enumerate(finish_of_variant.values()) for n in range(10)
    ]
    samples = in_memory(np.array(frames), [""] * len(frames))
    samples = dataclasses.replace(samples, columns={"variant": np.repeat(list(finish_of_variant), 10)})
    return fit_recogniser([samples], sorted(finish_of_variant))[0]


def choices(recogniser, frames, **thresholds):
    return [recogniser.choose(recogniser.distances(describe_look(frame)), thresholds) for frame in frames]


def test_a_frame_keeps_its_variant_when_shifted_or_in_other_light():
    recogniser = fitted(a="smooth", b="rough", c="rare")
    frame = pixels("rough", 100)
    frames = [frame, np.roll(frame, 7, axis=2), (frame * 0.85).astype(np.uint8), pixels("foreign", 0)]
    assert choices(recogniser, frames, a=1, b=2, c=1) == ["b", "b", "b", None]


def capsule(colour, seed):
    """A part that covers a sixteenth of a pale frame."""
    frame = np.full((3, 64, 64), 200.0)
    frame[:, 24:40, 24:40] = np.reshape(colour, (3, 1, 1))
    return (frame + np.random.default_rng(seed).normal(0, 4, (64, 64))).astype(np.uint8)


def as_jpeg(frame):
    file = io.BytesIO()
    Image.fromarray(frame.transpose(1, 2, 0)).save(file, "JPEG", quality=95)
    return np.asarray(Image.open(file)).transpose(2, 0, 1)


def test_a_small_part_of_another_colour_is_not_the_variant():
    orange, blue, green, grey = (180, 100, 80), (80, 100, 180), (100, 180, 80), (120, 120, 120)
    frames = [capsule(colour, seed) for colour in (orange, blue) for seed in range(10)]
    samples = in_memory(np.array(frames), [""] * 20)
    samples = dataclasses.replace(samples, columns={"variant": np.repeat(["orange", "blue"], 10)})
    recogniser, _ = fit_recogniser([samples], ["blue", "orange"])

    frame = capsule(orange, 100)
    same = [frame, as_jpeg(frame), (frame * 0.85).astype(np.uint8), (frame * 1.15).astype(np.uint8)]
    assert choices(recogniser, same, orange=2, blue=1) == ["orange"] * 4
    others = [capsule(colour, 100) for colour in (blue, green, grey)]
    assert choices(recogniser, others, orange=1, blue=2) == ["blue", None, None]
    assert not any(recogniser.fits(recogniser.distances(describe_look(other)), "orange") for other in others)


def test_variants_that_look_alike_get_the_lowest_threshold():
    recogniser = fitted(a="rough", b="rough", c="smooth")
    frames = [pixels("rough", 100 + seed) for seed in range(40)]
    assert set(choices(recogniser, frames, a=2, b=1, c=0)) == {"b"}
    assert set(choices(recogniser, frames, a=1, b=2, c=0)) == {"a"}


def test_a_defect_does_not_get_a_frame_the_higher_threshold_of_a_more_varied_product():
    recogniser = dataclasses.replace(fitted(even="smooth", varied="rough"), limits=np.array([1.0, 4.0]))
    beyond_its_own_limit = np.array([2.0, 2.2])
    assert recogniser.choose(beyond_its_own_limit, {"even": 1, "varied": 2}) == "even"
    assert recogniser.choose(beyond_its_own_limit, {"even": 2, "varied": 1}) == "varied"
