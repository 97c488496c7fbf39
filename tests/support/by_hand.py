"""Fits and scores a detector on tensors of any shape, through the contract alone."""

import copy
from dataclasses import dataclass, field

import torch

import oodbench
from oodbench.engine.backbones.network import Network


def textures(count, shape, seed, spot=False):
    """Returns dim noise, with a bright spot near the right edge if asked for."""
    images = 0.3 * torch.rand(count, *shape, generator=torch.Generator().manual_seed(seed))
    if spot:
        images[..., 8:16, -16:-8] += 0.7
    return images


@dataclass
class Images:
    """An `oodbench.Split` of images and their backbone."""

    images: torch.Tensor
    network: Network
    layers: tuple

    def __len__(self):
        return len(self.images)

    def __iter__(self):
        return (self.take(indices) for indices in torch.arange(len(self)).split(5))

    def take(self, indices):
        with torch.no_grad():
            outputs = self.network.outputs(self.images[indices], self.layers)
        values = {"inputs": self.images[indices], "maps": outputs.maps, "features": outputs.features}
        return oodbench.Batch(indices, values | {"outputs": [outputs]})

    def sample(self, count):
        return Images(self.images[:count], self.network, self.layers)

    @torch.no_grad()
    def map(self, function):
        return torch.cat([function(batch) for batch in self])


@dataclass
class Data:
    """An `oodbench.FitData` that trains for two steps."""

    train: Images
    outliers: Images
    holdout: tuple = ()
    notes: list = field(default_factory=list)

    def note(self, message):
        self.notes.append(message)

    def optimize(self, model, loss, counts, training, validate=None):
        pools = [counts] if isinstance(counts, int) else counts
        optimizer = torch.optim.Adam(model.train().parameters())
        for _ in range(2):
            optimizer.zero_grad()
            loss(*(torch.randint(count, (4,)) for count in pools)).backward()
            optimizer.step()


def fit_and_score(detector, backbone, train, test):
    """Returns what `score` gives for `test`, which also serves as the outliers."""
    torch.manual_seed(0)
    shape = tuple(train.shape[1:])
    network = Network(backbone, shape, 2).eval()
    modules = {"encoder": copy.deepcopy(network)}
    vars(detector)["context"] = oodbench.Context(
        shape, ("good",), 0, torch.device("cpu"), lambda module: module, layers=network.layers, modules=modules
    )
    detector.setup()
    layers = tuple(detector.map_layers()) if "maps" in detector.needs else ()
    data = Data(Images(train, network, layers), Images(test, network, layers))
    detector.fit(data)
    detector.calibrate(data)
    for module in vars(detector).values():
        if isinstance(module, torch.nn.Module):
            module.eval()
    with torch.no_grad():
        return detector.score(data.outliers.take(torch.arange(len(test))))
