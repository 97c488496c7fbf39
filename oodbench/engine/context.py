"""Gives a detector its `Context`, and each of its members the backbones that it reads."""

import copy
from collections.abc import Sequence
from contextlib import suppress

from oodbench.contract.detector import Context, Detector
from oodbench.contract.members import Member, all_needs, most_replicas, must_meet_its_needs
from oodbench.data.folds.fold import Problem
from oodbench.engine.accelerator import Accelerator
from oodbench.engine.backbones.extractor import FeatureExtractor
from oodbench.engine.batches.needs import NEEDS, needs_backbone
from oodbench.errors import InputError, Skip, suggest


def make_context(
    detector: Detector, extractors: Sequence[FeatureExtractor], problem: Problem, seed: int, accelerator: Accelerator
) -> Context:
    """Returns the detector's context. Raises `Skip` if a backbone lacks something that the detector needs."""
    modules = {}
    for need in sorted(detector.needs):
        for extractor in must_meet_its_needs(detector, extractors):
            reason = extractor.network.found.lacks.get(need)
            if reason:
                raise Skip(f"it needs the {need} of the backbone {extractor.name}, but {reason}")
        make_module = NEEDS[need].module
        if make_module:
            modules[need] = make_module(extractors[0])
    return Context(
        **vars(problem),
        seed=seed,
        device=accelerator.device,
        accelerate=accelerator.accelerate,
        feature_counts=tuple(extractor.feature_count for extractor in extractors),
        logit_count=extractors[0].logit_count if extractors else 0,
        layers=extractors[0].network.layers if extractors else (),
        modules=modules,
        standardised=any(extractor.network.standardises for extractor in extractors),
    )


def extractors_for(member: Member, extractors: Sequence[FeatureExtractor]) -> list[FeatureExtractor]:
    """Returns those of its holder's backbones that a member reads, each in as many copies as it asks for."""
    if not needs_backbone(all_needs(member.detector)):
        return []
    available = dict.fromkeys(extractor.name for extractor in extractors)
    chosen = []
    for name in member.backbones or available:
        if name not in available:
            raise InputError(f"there is no backbone '{name}' for the member {member.name}. {suggest(name, available)}")
        copies = [extractor for extractor in extractors if extractor.name == name]
        chosen += copies[: most_replicas(member.detector)]
    return chosen


def foreseen_layers(detector: Detector, extractor: FeatureExtractor, problem: Problem) -> Sequence[str]:
    """Returns the layers whose maps a detector will read from this backbone, without setting it up.

    It returns none if `map_layers` cannot answer before `setup`. That only costs the detector a pass of its own.
    """
    accelerator = extractor.accelerator
    asked = copy.copy(detector)
    vars(asked)["context"] = Context(
        **vars(problem),
        seed=0,
        device=accelerator.device,
        accelerate=accelerator.accelerate,
        layers=extractor.network.layers,
    )
    with suppress(Exception):
        return tuple(asked.map_layers())
    return ()
