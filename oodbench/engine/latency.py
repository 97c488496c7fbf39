"""Measures the time from one decoded sample to its score, on a core of its own."""

import dataclasses
import statistics
import time
import weakref
from collections.abc import Callable
from pathlib import Path

import torch

from oodbench import cores, progress
from oodbench.data.images import preprocess
from oodbench.data.images.kind import Images
from oodbench.data.sample_store import SampleStore
from oodbench.data.samples import Samples
from oodbench.engine.backbones.extractor import FeatureExtractor
from oodbench.engine.backbones.passes import to_inputs
from oodbench.engine.batches.split_view import SplitView
from oodbench.engine.fitted import Fitted

CALLS = 5  # that are timed at most
LONG_CALL = 2.0  # seconds. A first call that takes longer is not repeated
RESIZING_BUDGET = 0.1  # seconds
SCHEDULER_COUNTS = Path("/proc/thread-self/schedstat")  # Linux's. The second is the nanoseconds of waiting for a core

_PASS_SECONDS: weakref.WeakKeyDictionary[FeatureExtractor, float] = weakref.WeakKeyDictionary()


def median_seconds(call: Callable[[], object], budget: float, calls: int = CALLS, under_load: bool = False) -> float:
    """Returns the median time of up to so many calls, which stop once `budget` seconds are spent.

    The first call warms up. It counts only if it is so long that warming up hardly matters. The time for which
    other work has the core counts only `under_load`: it changes from moment to moment, so rows would not compare.
    """
    times: list[float] = []
    while len(times) <= calls:
        seconds, waiting = _timed(call)
        times.append(seconds if under_load else seconds - waiting)
        has_a_result = len(times) > 1 or times[0] > LONG_CALL
        if has_a_result and sum(times) > budget:
            break
    return statistics.median(times[1:] or times)


def _timed(call: Callable[[], object]) -> tuple[float, float]:
    """Returns the seconds that a call takes, and those of them in which this thread waits for a core."""
    waited_before = _waited_seconds()
    start = time.perf_counter()
    call()
    seconds = time.perf_counter() - start
    waiting = _waited_seconds() - waited_before
    return seconds, waiting if waiting < seconds else 0  # a longer wait lay just outside the call


def _waited_seconds() -> float:
    """Returns how long this thread has waited for a core so far, or 0 if the system does not say."""
    try:
        return int(SCHEDULER_COUNTS.read_text().split()[1]) / 1e9
    except OSError:
        return 0


def scoring_seconds(fitted: Fitted, samples: Samples, budget: float) -> float:
    """Returns the time that the first sample takes alone, with all its tiles, through its backbones and no cache.

    Raises the detector's error if it fails on a batch of one.
    """
    builder = fitted.batch_builder
    uncached = dataclasses.replace(fitted, batch_builder=builder.without_cache())
    first = samples[:1]
    in_memory = dataclasses.replace(first, store=first.read(), positions=first.positions * 0)
    with progress.hidden(), cores.one_core():
        if builder.reads_pixels or builder.tiling(first):
            return median_seconds(lambda: uncached.score(in_memory).scores, budget)
        passes = sum(_pass_seconds(extractor, in_memory, budget) for extractor in set(builder.extractors))
        return passes + _seconds_from_outputs(fitted, in_memory, budget)


def _pass_seconds(extractor: FeatureExtractor, sample: Samples, budget: float) -> float:
    """A backbone is timed once for all the rows that read only its features and logits."""

    def one_pass() -> None:
        extractor.compute_outputs(to_inputs(sample, extractor.shape, extractor.accelerator)).features.cpu()

    if extractor not in _PASS_SECONDS:
        _PASS_SECONDS[extractor] = median_seconds(one_pass, budget)
    return _PASS_SECONDS[extractor]


def _seconds_from_outputs(fitted: Fitted, sample: Samples, budget: float) -> float:
    (batch,) = SplitView(fitted.batch_builder, sample, "timing")
    accelerator = fitted.batch_builder.accelerator

    def score() -> None:
        fitted.detector.score(batch)
        accelerator.now()  # waits for a GPU

    with torch.no_grad():
        return median_seconds(score, budget)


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
