"""The bundle that these tests judge with."""

import pytest

from tests.support.line import export, load, run_plates


@pytest.fixture
def bundle():
    """The bundle b.ood, which flags the brightest spot on a plate."""
    run_plates("brightest")
    export("brightest", "b.ood")
    return load("b.ood")
