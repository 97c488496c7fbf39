"""The detector of the stored examples."""

import oodbench


class Distance(oodbench.Detector):
    needs = {"images"}

    def fit(self, data):
        self.mean = data.train.map(lambda batch: batch.images.mean((1, 2))).mean(0)

    def score(self, batch):
        return (batch.images.mean((1, 2)) - self.mean).norm(dim=1)


@oodbench.hookimpl
def oodbench_detectors():
    return {"distance": Distance}
