"""Seeded cases for `torchrig check`, whose second arm has the variable CHANGED.

Every `mutation` must be found, and no `twin` may be. CASES says how many of each there are.
"""

import dataclasses
import math
import os
import random

import torch
from torch.nn import functional

import torchrig

CHANGED = "CHANGED" in os.environ
NUMBERS = range(int(os.environ.get("CASES", 10)))
FLOATS = (torch.float32, torch.bfloat16, torch.float16, torch.float64)
SHAPES = ((), (2,), (17,), (3, 5), (64, 64), (2, 3, 16, 16), (1, 300, 7), (700, 500))
MUTATIONS = ("element", "permutation", "scale", "sign", "nan")


@dataclasses.dataclass
class Prediction:
    label: str
    logits: object


def beside_a_mask(values):
    mask = torch.full((9 * values.numel(),), torch.finfo(torch.float16).min, dtype=values.dtype)
    return torch.cat([mask, values.flatten()])


STRUCTURES = {
    "bare": lambda values: values,
    "nested": lambda values: {"a": [1, "text", (torch.ones(2), values)], "b": None},
    "dataclass": lambda values: Prediction("cat", values),
    "array": lambda values: (values.float() if values.dtype == torch.bfloat16 else values).numpy(),
    "numbers": lambda values: values.flatten().tolist(),
    "sparse": lambda values: values.reshape(1, -1).to_sparse(),
    "transposed": lambda values: values.reshape(1, -1).expand(2, -1).t(),
    "masked": beside_a_mask,
    "state": None,
}


def mutated(values, kind, place):
    share = 1.06 if values.dtype == torch.bfloat16 else 1.02
    flat = values.flatten().clone()
    if kind == "permutation":
        flat = flat.roll(1)
    elif kind == "scale":
        flat = flat * share if flat.is_floating_point() or flat.is_complex() else flat + flat // 50
    elif kind == "element":
        flat[place] = flat[place] + 1 if flat.dtype == torch.int64 else flat[place] * share
    else:
        flat[place] = -flat[place] if kind == "sign" else math.nan
    return flat.view(values.shape)


@torchrig.workload(number=NUMBERS)
def mutation(number):
    """Half of the floating-point ones lie on top of a harmless change in rounding."""
    draw, kind = random.Random(number), MUTATIONS[number % len(MUTATIONS)]
    dtype = draw.choice([*FLOATS, *FLOATS, torch.complex64, *[torch.int64] * (kind != "nan")])
    shape = draw.choice(SHAPES[kind == "permutation" :])
    structure = draw.choice(sorted(STRUCTURES))
    if dtype == torch.complex64 and structure == "numbers":
        shape = (17,)
    magnitude = 1e6 if dtype == torch.int64 else 10 ** draw.uniform(-1, 2)
    torch.manual_seed(number)
    wide = torch.complex128 if dtype.is_complex else torch.float64
    terms = (torch.randn(*shape, 8, dtype=wide) * magnitude).to(dtype)
    place, reordered = draw.randrange(math.prod(shape)), draw.random() < 0.5
    kept = torch.zeros(shape, dtype=dtype)

    def step():
        values = (terms.flip(-1) if CHANGED and reordered else terms).sum(-1)
        values = mutated(values, kind, place) if CHANGED else values
        if structure == "state":
            kept.copy_(values)
            return None
        return STRUCTURES[structure](values)

    return step


# Each takes a maker of normal tensors and a size, and gives two ways to compute one thing.
def reversed_product(normal, n):
    a, b = normal(32, 8 * n), normal(8 * n, 32)
    return lambda: a @ b, lambda: a.flip(1) @ b.flip(0)


def sum_in_pieces(normal, n):
    x = normal(16, 8 * n)
    return lambda: x.sum(1), lambda: sum(piece.sum(1) for piece in x.chunk(8, 1))


def sum_as_a_number(normal, n):
    x = normal(n, 64).square()
    return lambda: x.sum().item(), lambda: x.sum(0).flip(0).sum().item()


def sum_that_cancels(normal, n):
    x = normal(n, 8)
    return lambda: (x - x.mean(0)).sum(0), lambda: (x - x.flip(0).mean(0)).flip(0).sum(0)


def fused_linear(normal, n):
    x, weight, bias = normal(16, n), normal(48, n), normal(48)
    return lambda: functional.linear(x, weight, bias), lambda: x @ weight.t() + bias


def fused_layer_norm(normal, n):
    x = normal(16, n) + 1

    def unfused():
        centred = x - x.mean(1, keepdim=True)
        return centred / (centred.square().mean(1, keepdim=True) + 1e-5).sqrt()

    return lambda: functional.layer_norm(x, (n,)), unfused


def fused_softmax(normal, n):
    x = normal(16, n) * 2
    return lambda: x.softmax(1), lambda: (x - x.logsumexp(1, keepdim=True)).exp()


def fused_attention(normal, n):
    q, k, v = (normal(1, 2, n // 4, 16) for _ in range(3))
    mask = torch.ones(n // 4, n // 4).triu(1).bool()

    def unfused():
        return (q @ k.mT / 4).masked_fill(mask, -math.inf).softmax(-1) @ v

    return lambda: functional.scaled_dot_product_attention(q, k, v, is_causal=True), unfused


def fused_gelu(normal, n):
    x = normal(16, n) * 2
    return lambda: functional.gelu(x), lambda: x / 2 * (1 + (x * math.sqrt(0.5)).erf())


def convolution_as_a_product(normal, n):
    x, weight = normal(1, n // 16, 10, 10), normal(8, n // 16, 3, 3)

    def unfolded():
        return (weight.flatten(1) @ functional.unfold(x, 3)).view(1, 8, 8, 8)

    return lambda: functional.conv2d(x, weight), unfolded


def scale_folded_in_the_setup(normal, n):
    x, weight, scale = normal(16, n), normal(n, 32), normal(32)
    if CHANGED:
        weight = weight * scale
    return lambda: x @ weight * scale, lambda: x @ weight


def training_in_another_order(normal, n):
    """With ReLUs, which rounding can flip, and a bias whose gradient is zero in theory."""
    layers = [torch.nn.Linear(32, n), torch.nn.BatchNorm1d(n), torch.nn.ReLU()]
    model = torch.nn.Sequential(*layers, torch.nn.Linear(n, n), torch.nn.ReLU())
    x, target = normal(256, 32), normal(256, n)
    optimizer = torch.optim.SGD(model.to(x.dtype).parameters(), lr=0.05, momentum=0.9)

    def train(inputs, targets):
        optimizer.zero_grad()
        loss = (model(inputs) - targets).square().mean()
        loss.backward()
        optimizer.step()
        return loss

    return lambda: train(x, target), lambda: train(x.flip(0), target.flip(0))


TWINS = (
    *(reversed_product, sum_in_pieces, sum_as_a_number, sum_that_cancels, fused_linear),
    *(fused_layer_norm, fused_softmax, fused_attention, fused_gelu, convolution_as_a_product),
    *(scale_folded_in_the_setup, training_in_another_order),
)


@torchrig.workload(number=NUMBERS)
def twin(number):
    turn, form = divmod(number, len(TWINS))
    dtype = FLOATS[(turn + form) % len(FLOATS)]
    torch.manual_seed(number)

    def normal(*shape):
        return torch.randn(shape, dtype=torch.float64).to(dtype)

    return TWINS[form](normal, random.Random(number).choice((32, 100, 256, 512)))[CHANGED]
