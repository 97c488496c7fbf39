"""How many neighbours the training samples can give before a neighbourhood reaches into other classes."""

import oodbench

AMPLE_K = 50  # Sun et al.'s choice for CIFAR-10
_CLASS_OVER_K = 8  # a class of average size holds this many neighbourhoods
_FEWEST_CLASSES = 10  # a few broad classes tend to consist of several clusters
_UNKNOWN_CLASSES = 50  # assumed if neither the data nor the backbone has classes


def fitting_k(samples: int, context: oodbench.Context) -> int:
    """Returns an eighth of the average class's size, but at least 1 and at most 50. It reads no sample's label."""
    if len(context.classes) > 1:
        classes = len(context.classes)
    elif context.logit_count > 1:
        classes = context.logit_count
    else:
        classes = _UNKNOWN_CLASSES
    k = samples // (_CLASS_OVER_K * max(classes, _FEWEST_CLASSES))
    return min(max(k, 1), AMPLE_K)
