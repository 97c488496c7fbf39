"""The model that most tests of `fit` use."""

import pytest

from tests.support.classifier import trained_classifier


@pytest.fixture
def model(toy):
    return trained_classifier()
