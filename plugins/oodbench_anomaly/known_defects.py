"""Learns one direction in the space of whitened patches from each bad image, and looks for it in others."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

import oodbench

HOTTEST = 4  # patches that stand for a defect
HOTTEST_IN_A_MASK = 8
RESPONDING = 2  # patches whose mean response to a direction is the image's
GOOD_QUANTILE = 0.997  # of the good references' responses. A response counts only beyond it
LEAST_COSINE = 0.55  # between an image's hottest patches and a known defect that it resembles


class Candidate(NamedTuple):
    """The patches of one image or tile that may be its defect. Of two candidates, the greater is preferred."""

    is_masked: bool
    heat: float
    mean_patch: Tensor


@dataclass(frozen=True)
class Patches:
    """The patches of a batch, as all the searches together see them."""

    whitened: Tensor  # N×H×W×D, with each search's dimensions side by side
    heat: Tensor  # N×H×W

    def hottest(self) -> Tensor:
        """Returns the N×D mean of each image's hottest patches."""
        heat = self.heat.flatten(1)
        indices = heat.topk(min(HOTTEST, heat.shape[1])).indices
        rows = self.whitened.flatten(1, 2)
        return rows.gather(1, indices[..., None].expand(-1, -1, rows.shape[2])).mean(1)

    def candidates(self, masks: Tensor) -> Iterator[Candidate]:
        """Yields each image's hottest patches: those within its mask, if it has one."""
        in_masks = functional.adaptive_max_pool2d(masks.float().cpu(), self.heat.shape[1:]).flatten(1) > 0
        for patches, heat, in_mask in zip(self.whitened.flatten(1, 2), self.heat.flatten(1), in_masks, strict=True):
            is_masked = bool(in_mask.any())
            if is_masked:
                patches = patches[in_mask]
                heat = heat[in_mask]
            hottest = heat.topk(min(HOTTEST_IN_A_MASK if is_masked else HOTTEST, len(heat)))
            yield Candidate(is_masked, float(hottest.values.mean()), patches[hottest.indices].mean(0))


def find_defects(batches: Iterable[tuple[Patches, oodbench.Defects]]) -> tuple[Tensor, list[str]]:
    """Returns the mean patch of each bad image's defect, and its kind. Of an image's tiles, the best one counts."""
    best: dict[int, Candidate] = {}
    kinds: dict[int, str] = {}
    for patches, defects in batches:
        candidates = patches.candidates(defects.masks)
        for image, kind, candidate in zip(defects.image_keys, defects.kinds, candidates, strict=True):
            kinds[image] = kind
            if image not in best or candidate[:2] > best[image][:2]:
                best[image] = candidate
    return torch.stack([candidate.mean_patch for candidate in best.values()]), list(kinds.values())


def matched_filters(defects: Tensor, banks: list[Tensor]) -> tuple[Tensor, Tensor]:
    """Returns a weight and a bias for each defect, which give a patch's response beyond that of good patches.

    `banks` has the good references of each search. A response is in deviations of theirs, averaged over the searches.
    """
    weights = []
    biases = []
    for directions, bank in zip(defects.split([bank.shape[1] for bank in banks], dim=1), banks, strict=True):
        good_responses = directions @ bank.T
        deviations = good_responses.std(1).clamp(min=1e-12)
        weights.append(directions / deviations[:, None])
        biases.append(-good_responses.quantile(GOOD_QUANTILE, dim=1) / deviations)
    return torch.cat(weights, dim=1) / len(banks), torch.stack(biases).mean(0)


def respond(patches: Patches, weights: Tensor, biases: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the N×defects responses of the images, and the N×H×W strongest ones of the patches. None is below 0."""
    responses = functional.linear(patches.whitened, weights, biases)
    by_patch = responses.flatten(1, 2)
    by_defect = by_patch.topk(min(RESPONDING, by_patch.shape[1]), dim=1).values.mean(1)
    return by_defect.relu(), responses.amax(3).relu()


def likeness(patches: Patches, defects: Tensor) -> Tensor:
    """Returns N×defects values, which are above 0 where an image's hottest patches resemble a known defect."""
    cosines = functional.normalize(patches.hottest()) @ functional.normalize(defects).T
    return cosines - LEAST_COSINE
