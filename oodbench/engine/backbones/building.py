"""Makes the network that a backbone describes."""

from oodbench.contract.backbone import Backbone
from oodbench.engine.backbones.checkpoints import load_checkpoint
from oodbench.engine.backbones.network import Network
from oodbench.engine.seeding import seeded


def build_network(backbone: Backbone, shape: tuple[int, ...], classes: int, seed: int) -> Network:
    """Returns it with the backbone's `weights`, or else with the initial ones that the seed gives."""
    with seeded(seed):
        network = Network(backbone, shape, classes)
    if backbone.weights:
        network.notes += load_checkpoint(network.module, backbone.weights, backbone.rename, backbone.checkpoint_key)
    return network
