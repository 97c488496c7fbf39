"""Which variant a frame is taken for."""

import dataclasses

import numpy as np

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
