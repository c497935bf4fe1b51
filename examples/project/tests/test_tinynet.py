import tinynet
import torch


def test_expand_undoes_asinh():
    x = torch.linspace(-100, 100, 11)
    torch.testing.assert_close(tinynet.expand(torch.asinh(x)), x)


def test_saturated_values_still_learn():
    x = torch.tensor([0.0, 1.0], requires_grad=True)
    tinynet.unit_range(x).sum().backward()
    assert x.grad.tolist() == [1, 1]
