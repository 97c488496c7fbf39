"""The handwritten digits that come with scikit-learn."""

from pathlib import Path

import oodbench

_TRAIN = 1200
_WHITE = 16


class Digits(oodbench.Dataset):
    """8×8 pixels. The set has no official split: the first 1,200 are `train`, and the other 597 are `test`."""

    def open(self, folder: Path, split: str) -> oodbench.Records:
        from sklearn.datasets import load_digits

        digits = load_digits()
        chosen = slice(_TRAIN) if split == "train" else slice(_TRAIN, None)
        return oodbench.Records(digits.images[chosen] / _WHITE, labels=digits.target[chosen])


DIGITS = Digits("Alpaydin and Kaynak 1998", {"train": _TRAIN, "test": 597})
