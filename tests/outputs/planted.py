"""Cases whose second arm has the variable B. Each name begins with the verdict that is right."""

import collections
import os
import time
import warnings

import numpy as np
import torch
from torch import nn

import torchrig

B = "B" in os.environ
AVERAGE = torch.zeros(4)
case = torchrig.workload()


@case
def differs_one_of_many():
    logits = torch.rand(600, 500) + 1

    def step():
        copy = logits.clone()
        copy[599, 3] *= 1 + 0.02 * B
        return {"logits": copy}

    return step


@case
def differs_beside_a_padding_mask():
    scores = torch.rand(8, 64)
    return lambda: (scores * (1 + 0.02 * B)).masked_fill(torch.arange(64) > 2, -1e9)


@case
def differs_in_the_third_call():
    calls = []
    return lambda: calls.append(0) or torch.tensor(len(calls) + (B and len(calls) == 3))


@case
def differs_late_in_a_long_text():
    return lambda: "word " * 100 + ("dog" if B else "cat")


@case
def differs_by_a_key():
    return lambda: collections.OrderedDict(a=1, **({} if B else {"b": 2}))


@case
def differs_by_dtype():
    return lambda: torch.ones(2, dtype=torch.float16 if B else torch.float32)


@case
def differs_in_a_global():
    def step():
        AVERAGE.lerp_(torch.ones(4), 0.2 if B else 0.1)

    return step


class Trainer:
    def __init__(self):
        self.model = nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8, momentum=0.2 if B else 0.1))
        self.batch = torch.rand(16, 8)

    def step(self):
        return self.model(self.batch).sum()


@case
def differs_in_a_buffer():
    return Trainer().step


@case
def differs_in_the_optimizers_state():
    weight = torch.rand(8, requires_grad=True)
    optimizer = torch.optim.Adam([weight], lr=0, betas=(0.8 if B else 0.9, 0.999))

    def step():
        weight.grad = torch.ones(8)
        optimizer.step()

    return step


@torchrig.workload(pass_="train")
def differs_in_a_gradient_behind_dropout():
    model = nn.Sequential(nn.Linear(8, 16), nn.Dropout(), nn.Linear(16, 2))
    model[0].bias.register_hook(lambda gradient: gradient * (1.02 if B else 1))
    return model, torch.rand(4, 8)


@case
def differs_only_in_precision():
    x = torch.rand(500)
    return lambda: (x.half().float() if B else x) * 3


@case
def differs_by_an_approximation():
    x = torch.rand(500) * 4 - 2
    return lambda: nn.functional.gelu(x, approximate="tanh" if B else "none")


@case
def differs_by_an_overflow():
    x = torch.rand(8) * 1e25
    return lambda: x.square().sqrt() if B else x.abs()


@case
def differs_in_its_draws():
    return lambda: torch.rand(4 + B)[B:]


@case
def differs_although_it_varies():
    return lambda: torch.from_numpy(np.random.default_rng().random(100) * 1e-3 + 1 + B)


@case
def differs_in_a_quantized_tensor():
    x = torch.rand(64)
    return lambda: torch.quantize_per_tensor(x + 0.05 * B, 0.01, 0, torch.quint8)


@case
def differs_by_one_quantization_step_everywhere():
    x = torch.rand(64)
    return lambda: torch.quantize_per_tensor(x + 0.01 * B, 0.01, 0, torch.quint8)


@case
def differs_in_what_a_hook_keeps():
    kept, holder = {}, Trainer()
    holder.model[1].momentum = 0.1
    holder.model[0].register_forward_hook(lambda *each: kept.update(seen=each[2] * (1 - 2 * B)))
    return holder.step


@case
def differs_in_a_class_attribute():
    class Meter:
        total = torch.zeros(2)

        def __call__(self):
            Meter.total += 1 + B

    return Meter()


@case
def differs_in_a_schedule():
    optimizer = torch.optim.SGD([torch.ones(1, requires_grad=True)], lr=0.1)
    schedule = torch.optim.lr_scheduler.StepLR(optimizer, 100)
    optimizer.step()
    return lambda: {schedule.step() for _ in range(1 + B)}


@case
def differs_in_a_modules_mode():
    model = nn.Linear(1, 1)
    return lambda: model.train(not B) and 1


@case
def differs_in_an_attribute_of_a_tensor():
    def step():
        values = torch.ones(2)
        values.scale = 1 - 2 * B
        return values

    return step


@case
def differs_in_a_mask():
    return lambda: np.ma.masked_array([1.0, 2.0], [B, not B])


@case
def differs_by_a_cast_before_a_product():
    a, b = torch.rand(32, 64), torch.rand(64, 32)
    return lambda: (a.half().float() if B else a) @ b


@case
def differs_by_a_lost_weight_decay():
    weight = (torch.rand(64) + 1).requires_grad_()
    optimizer = torch.optim.AdamW([weight], lr=1e-4, weight_decay=0 if B else 0.01)

    def step():
        weight.grad = torch.ones(64)
        optimizer.step()

    return step


@case
def differs_in_a_small_column():
    table = torch.rand(64, 4) * 1e6
    table[:, 0] = 0.01
    return lambda: table * torch.tensor([1 - 2 * B, 1, 1, 1])


@case
def differs_beside_one_random_element():
    return lambda: torch.tensor([np.random.default_rng().random() * 99, *[1.0 - 2 * B] * 100])


@case
def close_with_a_fused_optimizer():
    model, x = nn.Sequential(nn.Linear(8, 8), nn.Tanh()), torch.rand(64, 8)
    optimizer = torch.optim.AdamW(model.parameters(), foreach=B)

    def step():
        optimizer.zero_grad()
        model(x.flip(0) if B else x).square().mean().backward()
        optimizer.step()

    return step


@case
def close_in_an_order_that_varies():
    x = torch.rand(4096, 16) - 0.5
    return lambda: x[torch.from_numpy(np.random.default_rng().permutation(4096))].sum(0)


@case
def identical_in_every_structure():
    x, loop = torch.rand(4), []
    loop.append(loop)
    kinds = (x.to_sparse(), x.cfloat(), x[:0], x.numpy(), torch.nested.nested_tensor([x, x[:2]]))
    return lambda: (
        kinds,
        {"b", "a"},
        list({"one", "two", "three"}),
        b"bytes",
        loop,
        repr(object()),
        {1: x}.values(),
    )


@case
def identical_with_a_cache_of_its_own():
    x, cache, calls = torch.rand(4), {}, [0]

    def step():
        if B:
            calls[0] += 1
            return cache.setdefault("x", x * 2).clone()
        return x * 2

    return step


@case
def identical_with_other_strides():
    x = torch.rand(3, 4)
    return lambda: x.t().contiguous().t() if B else x.clone()


@case
def identical_but_aliased():
    x = torch.rand(4)
    return lambda: x if B else x.clone()


@case
def identical_and_warns():
    warnings.warn(f"both warn, in /opt/{'b' if B else 'a'}/file.py:{1 + B}", stacklevel=1)
    warnings.warn(f"{object()} in float32", stacklevel=1)
    if B:
        warnings.warn("<object object at 0x1f> in float16", stacklevel=1)
        warnings.warn("the setup is deprecated", FutureWarning, stacklevel=1)

    def step():
        if B:
            warnings.warn("the step is deprecated", DeprecationWarning, stacklevel=1)
        return 1

    return step


@case
def close_under_autocast():
    a, b = torch.rand(32, 512) - 0.5, torch.rand(512, 32) - 0.5

    def step():
        with torch.autocast("cpu", torch.bfloat16):
            product = a[:, :256] @ b[:256] + a[:, 256:] @ b[256:] if B else a @ b
        return product.float().sum().item()

    return step


@case
def close_as_a_mean_of_numbers():
    x = torch.rand(30, 1000)
    return lambda: (
        sum((row.flip(0) if B else row).cumsum(0)[-1].item() for row in x) / (7 + 1e-9 * B)
    )


@case
def unchecked_clock():
    return lambda: {"value": 1, "seconds": time.time()}


@case
def unchecked_unseeded():
    return lambda: np.random.default_rng().random(3)


@case
def unchecked_nothing():
    x = torch.rand(4)
    return lambda: (x + 1, None)[1]


@case
def unchecked_generator():
    return lambda: (number for number in range(3))


@case
def unchecked_uninitialised():
    def step():
        if B:
            torch.rand(1000)
        return torch.empty(1000) + 1e-3 * B

    return step
