"""The flows and the autoregressive models are true densities."""

import itertools

import numpy as np
import pytest
import torch
from scipy import special, stats
from torch import nn

from oodbench_flow.flows import ClassFlows
from oodbench_likelihood.models import PixelCnn, SequenceLstm
from tests.conftest import scores_of


@pytest.mark.parametrize("mask", ["alternating", "halves", "single"])
def test_flows_change_variables_and_share_nothing(mask):
    torch.manual_seed(0)
    flows, points = ClassFlows(2, 3, mask, 2, (8,)), torch.randn(2, 1, 3)
    assert flows(points).detach().numpy() == pytest.approx(stats.norm.logpdf(points).sum(2), abs=1e-4)
    for parameter in flows.parameters():
        parameter.data += 0.3 * torch.randn_like(parameter)
    noise = flows.flow.transform_to_noise(points[:, 0]).detach()
    jacobian = torch.autograd.functional.jacobian(flows.flow.transform_to_noise, points[:, 0])
    expected = [stats.norm.logpdf(noise[c]).sum() + jacobian[c, :, c].slogdet()[1].item() for c in range(2)]
    assert flows(points)[:, 0].tolist() == pytest.approx(expected, abs=1e-3)
    gradients = torch.autograd.grad(flows(points)[0].sum(), list(flows.parameters()))
    assert not any(gradient[1].any() for gradient in gradients)


def test_an_untrained_flow_is_a_gaussian_for_each_class_in_the_span_of_the_logits(run):
    model = nn.Sequential(nn.Flatten(), nn.Linear(64, 3, bias=False))
    rows = torch.eye(8)[[0, 2, 4]].repeat_interleave(8, dim=1)
    model[1].weight.data = rows - rows.mean(0)  # so that the logits sum to zero
    params = {"training": {"steps": 1, "lr": 1e-9}}
    entries = ({"use": use, "params": params} for use in ("logit_flow", "energy_flow"))
    result = run(*entries, backbones={"cnn": model}, overrides={"data.holdout": 0})
    train, test = (model(torch.tensor(np.load(f"{n}.npz")["images"]) / 255).detach().numpy() for n in ("train", "test"))
    plane = np.linalg.svd(np.eye(3) - 1 / 3)[0][:, :2]
    gaussians = [stats.multivariate_normal(x.mean(0), np.cov(x.T)) for x in (train[c::3] @ plane for c in range(3))]
    expected = np.max([gaussian.logpdf(test @ plane) for gaussian in gaussians], axis=0)
    assert scores_of(result, "logit_flow", "test") == pytest.approx(-expected, abs=0.15)
    combined = 0.25 * scores_of(result, "logit_flow", "test") - special.logsumexp(test, axis=1)
    assert scores_of(result, "energy_flow", "test") == pytest.approx(combined, abs=1e-4)


def test_autoregressive_models_sum_to_one():
    torch.manual_seed(0)
    sequences = torch.tensor(list(itertools.product(range(4), repeat=3)))
    assert SequenceLstm(4, 8)(sequences).exp().sum().item() == pytest.approx(1, abs=1e-4)
    pairs = torch.cartesian_prod(torch.arange(256), torch.arange(256))
    for shape in ((1, 2), (2, 1)):
        assert PixelCnn(4, 2, 2)(pairs.view(-1, 1, *shape)).exp().sum().item() == pytest.approx(1, abs=1e-3)


def test_sequences_end_to_end(run, toy, tmp_path):
    """Each class repeats its own motif; the OOD reads repeat another."""
    random = np.random.default_rng(0)
    for name, motifs, count in (("train", ["AC", "GGT"], 60), ("test", ["AC", "GGT"], 10), ("odd", ["ATTC"], 20)):
        (tmp_path / name).mkdir()
        for motif in motifs:
            reads = np.where(
                random.random((count, 40)) < 0.15, random.choice(list("ACGT"), (count, 40)), list(motif * 20)[:40]
            )
            (tmp_path / name / f"{motif}.fa").write_text("".join(f">{i}\n{''.join(r)}\n" for i, r in enumerate(reads)))
    toy["input"] = {"kind": "sequence", "size": 40}
    toy["data"] = {"train": {"path": "train"}, "test": {"path": "test"}, "ood": {"odd": {"path": "odd"}}}
    toy["backbones"] = {"net": {"use": "resnet1d", "depth": 18, "width": 4, "training": {"steps": 30, "lr": 0.01}}}
    ratio = {"use": "likelihood_ratio", "params": {"mutation": 0.5, "width": 16, "training": {"steps": 60, "lr": 0.03}}}
    result = run(ratio, "mahalanobis", "odin", "cdm")
    assert result.table()["odd"][["likelihood_ratio", "mahalanobis"]].min() > 0.9
    assert [row["status"] for row in result.record["rows"]] == ["ok", "ok", "ok", "skipped"]
