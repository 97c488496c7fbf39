"""Measures the time from one decoded sample to its score, as a line would wait for it."""

import dataclasses
import statistics
import time
from collections.abc import Callable

from oodbench import cores, progress
from oodbench.data.images import preprocess
from oodbench.data.images.kind import Images
from oodbench.data.sample_store import SampleStore
from oodbench.data.samples import Samples
from oodbench.engine.fitted import Fitted

CALLS = 5  # that are timed at most
LONG_CALL = 2.0  # seconds. A first call that takes longer is not repeated
RESIZING_BUDGET = 0.1  # seconds


def median_seconds(call: Callable[[], object], budget: float, calls: int = CALLS) -> float:
    """Returns the median time of up to so many calls, which stop once `budget` seconds are spent.

    The first call warms up. It counts only if it is so long that warming up hardly matters.
    """
    times: list[float] = []
    while len(times) <= calls:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
        has_a_result = len(times) > 1 or times[0] > LONG_CALL
        if has_a_result and sum(times) > budget:
            break
    return statistics.median(times[1:] or times)


def scoring_seconds(fitted: Fitted, samples: Samples, budget: float) -> float:
    """Returns the time that the first sample takes alone, with all its tiles, through its backbones and no cache.

    Raises the detector's error if it fails on a batch of one.
    """
    uncached = dataclasses.replace(fitted, batch_builder=fitted.batch_builder.without_cache())
    first = samples[:1]
    in_memory = dataclasses.replace(first, store=first.read(), positions=first.positions * 0)
    with progress.hidden(), cores.one_core():
        return median_seconds(lambda: uncached.score(in_memory).scores, budget)


def resizing_seconds(samples: Samples) -> float:
    """Returns the time that the first sample takes from its original's decoded pixels to the input's size.

    That is 0 for other samples than images.
    """
    store = samples.store
    if not (len(samples) and isinstance(samples.kind, Images) and isinstance(store, SampleStore)):
        return 0.0
    item = store.item(samples.positions[0])
    if isinstance(item, preprocess.Region):
        opened: object = dataclasses.replace(item, item=preprocess.open_image(item.item, store.spec))
    else:
        opened = preprocess.open_image(item, store.spec)
    spec = store.spec.once_read
    return median_seconds(lambda: samples.kind.decode(opened, spec), RESIZING_BUDGET)
