"""Whether an array with three axes is one image or several."""

import numpy as np
import pytest

import oodbench


@pytest.mark.parametrize("channels", [1, 3])
def test_three_grey_images_are_three(run, toy, channels):
    toy["detectors"], toy["input"]["channels"] = ["knn"], channels
    run()
    oodbench.export("out", "knn", "b.ood", quiet=True)
    bundle, images = oodbench.load("b.ood"), np.load("test.npz")["images"][:3]
    with pytest.warns(UserWarning, match="taken for three grey images"):
        assert bundle.score(images)["score"].equals(bundle.score(list(images))["score"])
    assert len(bundle.score([images])) == 1


def test_three_planes_are_one_image_to_a_colour_bundle(run, toy):
    for name in ("train", "outliers", "test", "odd"):
        grey = np.load(f"{name}.npz")
        np.savez(f"{name}.npz", images=grey["images"][..., None] // np.uint8([1, 2, 3]), labels=grey["labels"])
    toy["detectors"], toy["input"]["channels"] = ["knn"], 3
    run()
    oodbench.export("out", "knn", "b.ood", quiet=True)
    bundle, image = oodbench.load("b.ood"), np.load("test.npz")["images"][0]
    assert bundle.score(image.transpose(2, 0, 1))["score"].equals(bundle.score(image)["score"])


def test_an_array_of_many_bands_is_one_image(run, toy):
    toy["detectors"], toy["input"]["bands"] = ["knn"], [1]
    run()
    oodbench.export("out", "knn", "b.ood", quiet=True)
    bundle, image = oodbench.load("b.ood"), np.load("test.npz")["images"][0]
    six_bands = np.dstack([image, *[255 - image] * 5])
    assert bundle.score(six_bands)["score"].equals(bundle.score([image])["score"])
