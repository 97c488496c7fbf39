"""The one training loop, for detectors and classifiers."""
