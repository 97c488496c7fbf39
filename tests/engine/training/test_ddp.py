"""Training in several processes."""

import os
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

import oodbench
from oodbench.engine.training import ddp
from tests.conftest import scores_of


@pytest.mark.slow
def test_ddp_takes_the_steps_of_one_process(run):
    @dataclass
    class Regression(oodbench.Detector):
        devices: int = 1
        needs = {"images"}

        def setup(self):
            self.layer = torch.nn.Linear(64, 1)

        def fit(self, data):
            def loss(indices):
                Path(f"pid-{self.devices}-{os.getpid()}-{len(indices)}").touch()
                return (self.layer(data.train.take(indices).images.flatten(1)) - 1).square().mean()

            training = oodbench.Training(steps=30, batch_size=16, lr=0.01, devices=self.devices, validations=3)
            data.optimize(self.layer, loss, len(data.train), training)

        def score(self, batch):
            return self.layer(batch.images.flatten(1))[:, 0]

    result = run({"use": Regression(), "sweep": {"devices": [1, 2]}})
    assert not result.failed
    assert len(list(Path().glob("pid-2-*-8"))) == 2
    one, two = (scores_of(result, f"regression[devices={devices}]") for devices in (1, 2))
    assert two == pytest.approx(one, abs=1e-4)


@pytest.mark.parametrize("name", ["lo", "lo0", "Loopback Pseudo-Interface 1"])
def test_the_loopback_interface_is_found_under_any_name(name, monkeypatch):
    interfaces = {"Ethernet": [SimpleNamespace(address="192.0.2.1")], name: [SimpleNamespace(address="127.0.0.1")]}
    monkeypatch.setattr("psutil.net_if_addrs", lambda: interfaces)
    assert ddp._loopback_interface() == name
    del interfaces[name]
    with pytest.raises(oodbench.InputError, match="loopback"):
        ddp._loopback_interface()
