"""The labels of a user's loader, in the forms that they come in."""

import pytest
import torch
from torch.nn import functional

import oodbench
from tests.engine.backbones.support import SMALL_IMAGES, SmallNet

CLASSES = torch.arange(9) % 3
ONE_HOT = functional.one_hot(CLASSES).float()


@pytest.mark.parametrize("labels", [ONE_HOT, 0.1 + 0.7 * ONE_HOT, CLASSES.float(), {"label": CLASSES, "id": CLASSES}])
def test_labels_that_name_a_class(labels):
    expected = oodbench.fit("mahalanobis", SmallNet(), (SMALL_IMAGES, CLASSES), ridge=0.1)(1 - SMALL_IMAGES)
    scores = oodbench.fit("mahalanobis", SmallNet(), [(SMALL_IMAGES, labels)], ridge=0.1)(1 - SMALL_IMAGES)
    torch.testing.assert_close(scores, expected)


class Boxes(torch.utils.data.Dataset):
    def __len__(self):
        return len(SMALL_IMAGES)

    def __getitem__(self, row):
        return SMALL_IMAGES[row], {"boxes": torch.zeros(row, 4)}


@pytest.mark.parametrize(
    "data", [(SMALL_IMAGES, 1 - ONE_HOT), (SMALL_IMAGES, CLASSES - 0.5), (SMALL_IMAGES, ["cat"] * 9), Boxes()]
)
def test_labels_that_name_none_matter_only_to_a_detector_that_reads_them(data):
    expected = oodbench.fit("knn", SmallNet(), SMALL_IMAGES, k=2)(1 - SMALL_IMAGES)
    torch.testing.assert_close(oodbench.fit("knn", SmallNet(), data, k=2)(1 - SMALL_IMAGES), expected)
    with pytest.raises(oodbench.InputError, match="class"):
        oodbench.fit("mahalanobis", SmallNet(), data)
