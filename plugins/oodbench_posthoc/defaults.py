"""Defaults that follow from the training samples. With ample samples and dense features, each is its paper's."""

import oodbench

AMPLE_K = 50  # Sun et al.'s choice for CIFAR-10
AMPLE_PERCENTILE = 0.9  # ReAct's
AMPLE_PER_FEATURE = 5  # samples for each feature, from which their covariance holds for new samples too
_SPARSE_BELOW = 1 / 3  # share of the activations that are not 0
_CLASS_OVER_K = 8  # a class of average size holds this many neighbourhoods
_FEWEST_CLASSES = 10  # a few broad classes tend to consist of several clusters
_UNKNOWN_CLASSES = 50  # assumed if neither the data nor the backbone has classes
_SAMPLES_PER_DIMENSION = 10  # of a principal subspace


def class_count(context: oodbench.Context) -> int:
    """Returns how many classes the problem has, or else the backbone, and at least 1. It reads no sample's label."""
    if len(context.classes) > 1:
        return len(context.classes)
    return max(context.logit_count, 1)


def default_k(samples: int, context: oodbench.Context) -> int:
    """Returns an eighth of the average class's size, from 1 to 50. Further neighbours would lie in other classes."""
    classes = class_count(context)
    if classes == 1:
        classes = _UNKNOWN_CLASSES
    k = samples // (_CLASS_OVER_K * max(classes, _FEWEST_CLASSES))
    return min(max(k, 1), AMPLE_K)


def default_dimensions(samples: int, classes: int, features: int, rank: int) -> int:
    """Returns the size of a principal subspace, for training samples that span `rank` dimensions.

    It is a tenth of the samples, but at least one for each class and at most half of the features.
    """
    dimensions = min(max(samples // _SAMPLES_PER_DIMENSION, classes), features // 2)
    if rank < samples and dimensions > 0.75 * rank:  # as with dead features; only rounding errors would lie outside
        return rank // 2
    return min(dimensions, rank)


def default_ridge(samples: int, classes: int, features: int) -> float:
    """Returns the share of the mean variance to add to a covariance. It falls to 0 at five samples for each feature."""
    degrees_of_freedom = max(samples - classes, 1)
    return max(features / degrees_of_freedom - 1 / AMPLE_PER_FEATURE, 0)


def default_percentile(active_share: float) -> float:
    """Returns the percentile that clips a tenth of all activations; or, if they are sparse, of those that are not 0."""
    if active_share >= _SPARSE_BELOW:
        return AMPLE_PERCENTILE
    return 1 - active_share * (1 - AMPLE_PERCENTILE)
