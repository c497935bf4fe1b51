import torch

import torchrig


@torchrig.workload(batch=[1, 32], pass_=["eval", "train"])
def encoder(batch):
    layer = torch.nn.TransformerEncoderLayer(256, 4, batch_first=True)
    return layer, torch.rand(batch, 64, 256)
