from oodbench.testing import assert_conforms


def test_it_keeps_the_contract():
    assert_conforms("example")
