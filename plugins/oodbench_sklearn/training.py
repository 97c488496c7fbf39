"""The training features, as scikit-learn takes them."""

import numpy as np

import oodbench


def training_features(data: oodbench.FitData, most: int) -> np.ndarray:
    """Returns the features of at most so many training samples, with a note if there are more."""
    if len(data.train) < 2:
        raise oodbench.Skip("it needs at least 2 training samples")
    if len(data.train) > most:
        data.note(f"it is fitted on {most:,} of the {len(data.train):,} training samples; `samples` sets how many.")
    return data.train.sample(most).features.cpu().numpy()
