import pytest
import torch
from torch.nn import functional

import oodbench


@pytest.mark.parametrize("shape", [(0, 5), (7, 5), (2, 3, 4, 5)])
def test_it_is_torchs_linear(shape):
    torch.manual_seed(0)
    inputs = torch.randn(shape[::-1]).permute(*reversed(range(len(shape))))
    weight = torch.randn(5, 3).T
    bias = torch.randn(3)
    with torch.no_grad():
        torch.testing.assert_close(oodbench.linear(inputs, weight, bias), functional.linear(inputs, weight, bias))
        torch.testing.assert_close(
            oodbench.linear(inputs.double(), weight.double()), inputs.double() @ weight.double().T
        )


def test_gradients_pass_through_it():
    inputs = torch.ones(2, 3, requires_grad=True)
    oodbench.linear(inputs, torch.ones(4, 3)).sum().backward()
    assert inputs.grad.tolist() == [[4.0] * 3] * 2
