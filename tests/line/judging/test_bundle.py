"""How a `Bundle` judges: image by image, from several threads, and with a review band."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import oodbench
from tests.support.line import PLUGIN_OPTION, export, load, plate, run_plates, save_plates


def test_stream_does_not_wait_for_a_batch(bundle):
    taken = []

    def camera():
        for seed in range(3):
            taken.append(seed)
            yield plate(seed)

    assert [len(taken) for _ in bundle.stream(camera())] == [1, 2, 3]


@pytest.mark.filterwarnings("ignore:.*are flagged")
def test_threads_that_share_a_bundle_get_their_own_scores(run, toy):
    toy["detectors"] = ["knn"]
    run()
    oodbench.export("out", "knn", "b.ood", quiet=True)
    bundle, images = oodbench.load("b.ood"), np.load("train.npz")["images"]
    with ThreadPoolExecutor(8) as threads:
        together = list(threads.map(lambda image: bundle.score(image)["score"][0], images))
    assert together == pytest.approx(bundle.score(images)["score"].to_numpy(), abs=1e-5)


def test_the_review_band(cli):
    run_plates("brightest")
    status, out, _ = cli("export", "out", "brightest", "--out", "b.ood", "--review", 0.3, *PLUGIN_OPTION)
    assert (status, "Good samples sent to review: 29.2%" in out) == (0, True)
    save_plates("new", range(500, 540))
    assert "for review" in cli("score", "b.ood", "new", *PLUGIN_OPTION)[1]
    table, threshold = pd.read_csv("scores.csv"), load("b.ood").manifest["threshold"]
    edges = [-np.inf, threshold["review"]["value"], threshold["value"], np.inf]
    assert table["verdict"].tolist() == pd.cut(table["score"], edges, labels=["good", "review", "bad"]).tolist()
    for share, message in ((0.01, "99 is the least"), (0.99, "no part to be called good"), (5, "a fraction")):
        with pytest.raises(oodbench.InputError, match=message):
            export("brightest", "c.ood", review=share)
    assert not Path("c.ood").exists()
