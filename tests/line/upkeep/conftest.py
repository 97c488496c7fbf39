"""A bundle, and parts that were labelled later."""

import pytest

from tests.support.line import SPOT, export, run_plates, save_plates


@pytest.fixture
def later():
    """A bundle, and next week's parts: 30 good, 10 bad, and 2 bad ones that look good."""
    run_plates("brightest")
    export("brightest", "b.ood")
    save_plates("later/ok", range(500, 530))
    save_plates("later/ng", range(600, 610), SPOT)
    save_plates("later/ng", range(610, 612))
