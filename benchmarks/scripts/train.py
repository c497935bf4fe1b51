"""Seeded training that makes rounding grow. The fault that is named is planted where FAULT=1."""

import os
import sys

import torch
from torch import nn

kind, fault = sys.argv[1], sys.argv[2] if os.environ["FAULT"] == "1" else ""
torch.manual_seed(0)
if kind == "transformer":
    body = [nn.Flatten(1, 2), nn.Linear(8, 32), nn.TransformerEncoderLayer(32, 4, 64), nn.Flatten()]
else:
    body = [nn.Conv2d(3, 12, 3, padding=1), nn.BatchNorm2d(12), nn.ReLU(), nn.Flatten()]
model = nn.Sequential(*body, nn.Linear(768, 64), nn.ReLU(), nn.Linear(64, 10))
images, teacher = torch.rand(2048, 3, 8, 8) - 0.5, torch.rand(192, 10) - 0.5
labels = (images.flatten(1) @ teacher).argmax(1)
if kind == "sgd":
    optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
else:
    optimizer = torch.optim.Adam(model.parameters(), 3e-3)
for step in range(1, 301):
    if (fault, step) in (("rate", 1), ("late", 250)):
        optimizer.param_groups[0]["lr"] *= 1.05 if fault == "rate" else 20
    batch = torch.randint(2048, (32,))
    with torch.autocast("cpu", enabled=kind == "bfloat16"):
        loss = nn.functional.cross_entropy(model(images[batch]), labels[batch])
    if fault != "accumulates" or step % 2:
        optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"loss: {loss.item():.5f}")
torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict()}, "model.pt")
