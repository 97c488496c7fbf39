"""Counts the batches that reach a backbone, and the waits for the device, with a stand-in for a GPU."""

import dataclasses
from collections import OrderedDict
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

import oodbench
from oodbench.data.decoding import in_memory
from oodbench.data.folds.fold import Fold
from oodbench.engine.accelerator import Accelerator
from oodbench.engine.backbones import extractor as extractor_module
from oodbench.engine.backbones.extractor import FeatureExtractor
from oodbench.engine.backbones.feature_cache import FeatureCache
from oodbench.engine.backbones.network import Network
from oodbench.engine.backbones.passes import Pass
from oodbench.engine.fitted import Fitted
from oodbench.protocol import yamlfile
from oodbench.registry import Registry
from oodbench.runs import steps
from oodbench.runs.cells.chunks import Chunk
from oodbench.runs.cells.shared_passes import share_passes
from oodbench.runs.executors.worker import Worker
from oodbench.runs.request import Request
from oodbench_posthoc.logits import Energy
from tests.support.apple_gpu import apple_gpu

LAYERS = ("first", "second", "third")
IMAGES = 6


class Counted(nn.Sequential):
    batches: list[int] = []

    def forward(self, inputs):
        self.batches.append(len(inputs))
        return super().forward(inputs)


@dataclass
class Tiny(oodbench.Backbone):
    def build(self, shape, classes):
        torch.manual_seed(0)
        stages = OrderedDict(first=nn.Conv2d(shape[0], 2, 1, 8), second=nn.Conv2d(2, 2, 1), third=nn.Conv2d(2, 2, 1))
        return Counted(stages | {"pool": nn.AdaptiveAvgPool2d(1), "flat": nn.Flatten(), "fc": nn.Linear(2, 3)})


@dataclass
class ReadsMaps(oodbench.PatchDetector):
    layers: tuple[str, ...] = LAYERS

    def score(self, batch):
        return sum(maps.mean((1, 2, 3)) for maps in batch.maps.values())


class ReadsMapsAndLogits(ReadsMaps):
    needs = {"maps", "logits"}  # as gram does


def scorers(detectors, data, shape, device, size=None):
    """Returns the detectors set up on one backbone, as a run of a protocol with this `data` would, and some images."""
    samples = in_memory(np.random.default_rng(0).integers(0, 256, (IMAGES, *shape), np.uint8), list("abcdef"))
    fold = Fold.of("", dataclasses.replace(samples, classes=tuple("xyz")))
    accelerator = Accelerator(device)
    network = Network(Tiny(size=size), shape, 3)
    extractor = FeatureExtractor("net", network, shape, accelerator, FeatureCache(Path(f"cache/{shape}-{size}")))
    rows = [SimpleNamespace(status="ok", detectors=[detector], backbones=["net"]) for detector in detectors]
    plan = SimpleNamespace(protocol=SimpleNamespace(data=data), folds=[fold], rows=rows)
    share_passes(plan, "net", extractor, fold.problem(shape))
    network.examine(LAYERS)
    fits = [Fitted.set_up(detector, [extractor], fold.problem(shape), 0, accelerator) for detector in detectors]
    Counted.batches.clear()
    return fits, samples


def shipped_designs():
    """Returns each input shape, backbone's size and `data` that a profile of a shipped protocol has."""
    registry = Registry()
    designs = {}
    for name in registry.offers["protocols"]:
        profiles = yamlfile.read(registry.load("protocols", name)).get("profiles", {})
        for profile in [None, *(key for key, changes in profiles.items() if {"input", "backbones"} & set(changes))]:
            protocol = Request(name, profile).load(registry).protocol
            if protocol.input.kind != "image":
                continue
            entries = protocol.backbones.values()
            sizes = {getattr(entry, "size", registry.load("backbones", entry.use).size) for entry in entries}
            for size in {None, *sizes}:
                shape = protocol.input.tile_shape
                designs[shape, size, bool(protocol.data.table), protocol.data.fold_count > 1] = protocol.data
    return [(shape, size, data) for (shape, size, *_), data in designs.items()]


def test_no_shipped_protocol_passes_single_images_on_a_gpu(monkeypatch, tmp_path):
    designs = shipped_designs()
    assert {(3, 32, 32), (3, 224, 224)} <= {shape for shape, _, _ in designs}
    for number, (shape, size, data) in enumerate(designs):
        (folder := tmp_path / str(number)).mkdir()
        monkeypatch.chdir(folder)
        with apple_gpu():
            fits, samples = scorers([Energy(), ReadsMaps(), ReadsMapsAndLogits()], data, shape, "mps", size)
            for fitted in fits:
                torch.mps.synchronize.reset_mock()
                assert len(fitted.score(samples).scores) == IMAGES
                assert torch.mps.synchronize.call_count == 4  # around making the batch, and around scoring it
        extractor = fits[0].batch_builder.extractors[0]
        batches = [batch for batch in Counted.batches if isinstance(batch, int)]  # fusing also traces the module
        assert set(batches) == {IMAGES}, (shape, size)
        assert extractor.shares_passes == (len(batches) == 2)
        assert not extractor.shares_passes or data.fold_count > 1  # only then do maps go to the disk
        extractor.accelerator.device = torch.device("cuda")
        assert fits[1].batch_builder.batch_size >= 16


FIXED_ROLES = SimpleNamespace(table=None)
LARGE = (1, 448, 448)  # of which a CPU passes one at a time


def test_a_row_that_makes_its_own_pass_has_no_maps_stored_for_it():
    fits, _ = scorers([Energy(), ReadsMapsAndLogits()], FIXED_ROLES, LARGE, "cpu")
    assert not fits[0].batch_builder.extractors[0].shares_passes


@pytest.mark.parametrize(("room", "passes"), [(10**9, 0), (3 * 3 * 2 * 56 * 56 * 4, 3), (0, IMAGES)])
def test_the_workers_of_a_run_share_their_maps_as_far_as_there_is_room(monkeypatch, tmp_path, room, passes):
    monkeypatch.setattr(extractor_module, "MAP_BYTES", room)
    monkeypatch.setattr(extractor_module, "team_folder", lambda: tmp_path)
    (one,), samples = scorers([ReadsMaps()], FIXED_ROLES, LARGE, "cpu")
    (other,), _ = scorers([ReadsMaps()], FIXED_ROLES, LARGE, "cpu")
    first = one.score(samples).scores
    other.batch_builder.extractors[0]._map_store.is_full = bool(passes)  # as it finds out at its first pass
    Counted.batches.clear()
    assert other.score(samples).scores.tolist() == first.tolist()
    assert Counted.batches == [1] * passes
    alone = dataclasses.replace(other, batch_builder=other.batch_builder.without_cache())
    np.testing.assert_allclose(alone.score(samples).scores, first, rtol=1e-5)
    assert sum(Counted.batches) == passes + IMAGES


def test_a_worker_that_passes_one_chunk_chooses_its_route_by_the_whole_run(run, toy, monkeypatch):
    toy["backbones"]["cnn"]["training"]["steps"] = 2
    expected = []
    over = Pass.over
    monkeypatch.setattr(Pass, "over", lambda *arguments: expected.append(arguments[-1]) or over(*arguments))
    run_inline = steps.run_inline

    def with_a_chunk_first(runner, cells):
        (replica,) = runner.fit_cache.replicas(cells[0])
        Worker(runner, cells, "cpu").prepare_backbone(0, replica, Chunk("odd", 0))
        assert expected
        run_inline(runner, cells)

    monkeypatch.setattr(steps, "run_inline", with_a_chunk_first)
    run("msp")
    assert set(expected) == {240 + 60 + 40}
