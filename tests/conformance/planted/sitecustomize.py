"""A torch with faults, and with harmless twins of them. It is an environment's PYTHONPATH."""

import itertools
import math
import os
import warnings

import torch
import torch.nn.functional as F


def plant(owner, name):
    """The wrapper gets the real result, and then the call's own arguments."""

    def decorate(change):
        real = getattr(owner, name)
        setattr(owner, name, lambda *a, **k: change(real(*a, **k), *a, **k))

    return decorate


def real_valued(x):
    return isinstance(x, torch.Tensor) and x.is_floating_point()


@plant(torch, "tanh")
def overflows(result, x):
    """A regression in float32, which float64 is spared."""
    return ((2 * x).exp() - 1) / ((2 * x).exp() + 1) if x.dtype == torch.float32 else result


@plant(F, "softsign")
def drops_nan(result, x):
    return torch.where(x.isnan(), 0, result) if real_valued(x) else result


@plant(F, "hardtanh")
def passes_gradient_at_its_bound(result, x, min_val=-1.0, max_val=1.0, **_):
    return torch.where(x == max_val, x, result) if real_valued(x) else result


@plant(torch, "erf")
def doubles_its_gradient(result, x):
    return result.detach() - 2 * (result.detach() - result) if real_valued(x) else result


@plant(torch, "rad2deg")
def misses_the_tail_of_a_large_tensor(result, x):
    if x.numel() > 65536:
        result[-1] = 0
    return result


@plant(torch, "deg2rad")
def ignores_strides(result, x):
    return result if x.is_contiguous() else result.contiguous()


@plant(torch, "frac")
def misreads_a_broadcast_input_in_every_dtype(result, x):
    return result + 1 if x.dim() and x.size(-1) > 1 and not x.stride(-1) else result


@plant(torch, "dot")
def adds_in_bfloat16(result, x, y):
    if x.dtype != torch.bfloat16 or not x.numel() or x.requires_grad:
        return result
    total = torch.zeros((), dtype=x.dtype)
    for term in x * y:
        total += term
    return total


@plant(torch, "var")
def takes_one_pass(result, x, *others, **named):
    if others or named or x.dtype != torch.float32 or x.numel() < 2:
        return result
    naive = (x.square().sum() - x.sum().square() / x.numel()) / (x.numel() - 1)
    return naive if naive.isfinite() else result


@plant(torch, "trace")
def widens(result, x):
    return result.long() if result.dtype == torch.float16 else result


@plant(torch, "fliplr")
def refuses_empty(result, x):
    if not x.numel():
        raise ValueError("fliplr: it is empty")
    return result


@plant(torch, "signbit")
def crashes_on_one_sample(result, x):
    if x.dtype == torch.float64 and x.dim() == 1 and x.is_contiguous() and x.isnan().any():
        os.abort()
    return result


@plant(torch, "isreal")
def hangs_on_one_sample(result, x):
    while x.dtype == torch.int8 and x.numel() == 259 and (x == 127).any():
        math.sqrt(2)
    return result


@plant(torch.nn.init, "xavier_uniform_")
def draws_again(result, *_):
    return result.uniform_(-0.1, 0.1)


@plant(torch.nn.init, "kaiming_normal_")
def draws_once_more(result, *_):
    torch.rand(())
    return result


@plant(torch, "positive")
def warns(result, x):
    warnings.warn("positive is deprecated", FutureWarning, stacklevel=2)
    return result


def gone(*_):
    raise RuntimeError("use torch.flip")


def changed_default(enabled=False, *, devices=None):
    pass


def newly_deprecated():
    warnings.warn("seed is deprecated", FutureWarning, stacklevel=2)


def initial_seed():
    raise RuntimeError("it was removed")


torch.flipud = gone
del torch.random.get_rng_state
torch.random.fork_rng, torch.random.seed = changed_default, newly_deprecated
torch.random.initial_seed = initial_seed


# The twins.


@plant(torch, "sin")
def rounds_otherwise(result, x):
    return x.double().sin().to(result.dtype) if real_valued(x) else result


@plant(torch, "mv")
def adds_in_another_order(result, x, y):
    if x.dtype not in (torch.float32, torch.float64) or y.dtype != x.dtype:
        return result
    return (x.flip(1) * y.flip(0)).sum(1)


@plant(torch, "argsort")
def breaks_ties_otherwise(result, x, *arguments, stable=False, **keywords):
    if arguments or keywords or stable or x.dim() != 1:
        return result
    return len(x) - 1 - x.flip(0).argsort(stable=True)


@plant(torch.linalg, "eigh")
def flips_its_vectors(result, *_, **__):
    return result[0], -result[1]


leftovers = itertools.count()


@plant(torch.linalg, "tensorsolve")
def gives_other_noise_for_a_singular_matrix(result, x, *_, **__):
    is_noise = x.dtype == torch.float32 and result.numel() and result.abs().max() > 1e6
    return -result if is_noise else result


@plant(torch, "empty_like")
def leaves_other_bytes(result, *_, **__):
    return result.fill_(next(leftovers) % 100) if 0 not in result.stride() else result


@plant(torch, "ceil")
def reads_what_it_never_set(result, x):
    return result + next(leftovers) if x.dtype == torch.float64 and x.numel() == 259 else result
