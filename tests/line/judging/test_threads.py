"""One bundle serves several threads."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import oodbench


@pytest.mark.filterwarnings("ignore:.*are flagged")
def test_threads_that_share_a_bundle_get_their_own_scores(run, toy):
    toy["detectors"] = ["knn"]
    run()
    oodbench.export("out", "knn", "b.ood", quiet=True)
    bundle, images = oodbench.load("b.ood"), np.load("train.npz")["images"]
    with ThreadPoolExecutor(8) as threads:
        together = list(threads.map(lambda image: bundle.score(image)["score"][0], images))
    assert together == pytest.approx(bundle.score(images)["score"].to_numpy(), abs=1e-5)
