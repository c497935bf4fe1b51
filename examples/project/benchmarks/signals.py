import tinynet
import torch

import torchrig


@torchrig.workload
def expand():
    x = torch.randn(128, 128)
    return lambda: tinynet.expand(x)
