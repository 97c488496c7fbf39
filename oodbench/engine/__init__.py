"""Everything that touches torch: the scorer, the training loop and backbones."""
