"""What `conformance` has beside OpInfo: our rows' operators, further calls, and the API."""

from __future__ import annotations

import re
from typing import NamedTuple

SCHEMAS = "torch.ops.aten"  # stands for a module, whose names are the operators' overloads
_MODULES = """amp ao.quantization autograd autograd.forward_ad autograd.functional autograd.graph
backends.cuda backends.cudnn backends.mkldnn compiler cpu cuda cuda.amp distributed
distributed.checkpoint distributed.fsdp distributed.tensor distributions export fft func futures fx
hub jit library linalg masked multiprocessing nested nn nn.attention nn.functional nn.init
nn.parallel nn.utils nn.utils.parametrizations nn.utils.parametrize nn.utils.prune nn.utils.rnn onnx
optim optim.lr_scheduler optim.swa_utils overrides package profiler quantization random
serialization signal.windows sparse special testing utils.benchmark utils.checkpoint
utils.cpp_extension utils.data utils.dlpack"""
API_MODULES = ("torch", "torch.Tensor", SCHEMAS, *(f"torch.{each}" for each in _MODULES.split()))


class Call(NamedTuple):
    """It has no inputs. If it names torch.float32, it is made in its other `dtypes` too."""

    call: str
    setup: str = ""
    dtypes: tuple[str, ...] = ()


_REALS = ("float16", "bfloat16", "float64")
_SIZES = (5, 16, 1000)  # from 16 values on, normal numbers are drawn by another method


def _filled(call: str, dtypes: tuple[str, ...] = _REALS) -> tuple[Call, ...]:
    shapes = (f"torch.zeros(3, {size}, dtype=torch.float32, device=device)" for size in _SIZES)
    return tuple(Call(call.format(each), dtypes=dtypes) for each in shapes)


def _made(*calls: str, dtypes: tuple[str, ...] = ()) -> tuple[Call, ...]:
    return tuple(Call(each.format(size), dtypes=dtypes) for each in calls for size in _SIZES)


_INITIALISERS = """uniform_ normal_ trunc_normal_ xavier_uniform_ xavier_normal_ kaiming_uniform_
kaiming_normal_"""
_LAYERS = """Linear(20,5) Bilinear(4,5,3) Conv1d(4,6,3) Conv2d(4,6,3) Conv3d(2,3,3)
ConvTranspose2d(4,6,3) Embedding(20,6) EmbeddingBag(20,6) RNN(4,6) GRU(4,6) LSTM(4,6)
MultiheadAttention(8,2) TransformerEncoderLayer(8,2,16) BatchNorm2d(4) LayerNorm(4) PReLU()"""
_DISTRIBUTIONS = """Bernoulli(p) Beta(p,p+1) Binomial(40,p) Categorical(p) Cauchy(p,p) Chi2(p+2)
Dirichlet(p) Exponential(p) Gamma(p+1,p) Geometric(p) Gumbel(p,p) Laplace(p,p) LogNormal(p,p)
Multinomial(9,p) Normal(p,p) Poisson(40*p) StudentT(p+3) Uniform(p,p+1) VonMises(p,p)"""
_OPTIMIZERS = """Adadelta Adagrad Adam Adamax AdamW ASGD NAdam RAdam RMSprop Rprop SGD"""
_SCHEDULES = """ConstantLR() CosineAnnealingLR(5) CosineAnnealingWarmRestarts(3)
CyclicLR(0.01,0.1,3) ExponentialLR(0.9) LinearLR() MultiStepLR([2,5]) OneCycleLR(0.1,12)
PolynomialLR() StepLR(3)"""

_POINTS = "x = torch.tensor([[0.5, -1.25, 2.0], [1.5, 0.25, -0.75]], device=device)"
_LAYER = f"""{_POINTS}
layer = nn.Linear(3, 2, bias=False, device="meta").to_empty(device=device)
layer.weight.data = x / 4"""
_TRAINING = f"""{_POINTS}
optimizer = torch.optim.{{}}([x.requires_grad_()], lr=0.1, weight_decay=0.01)
for _ in range(8):
    x.grad = x.detach() * 2 + 1
    optimizer.step()"""
_SCHEDULING = """optimizer = torch.optim.SGD([torch.zeros(1)], lr=0.1, momentum=0.9)
schedule = torch.optim.lr_scheduler.{}
rates = [(optimizer.step(), schedule.step(), schedule.get_last_lr()[0])[2] for _ in range(10)]"""
_SAVED = f"{_LAYER}\nimport io\nsaved = io.BytesIO()\ntorch.save({{}}, saved)\nsaved.seek(0)"


def _named(text: str) -> dict[str, str]:
    return {each.partition("(")[0]: each.replace(",", ", ") for each in text.split()}


_STREAMS: dict[str, tuple[Call, ...]] = {
    **{f"nn.init.{name}": _filled(f"nn.init.{name}({{}})") for name in _INITIALISERS.split()},
    "nn.init.orthogonal_": _filled("nn.init.orthogonal_({})", ("float64",)),
    "nn.init.sparse_": _filled("nn.init.sparse_({}, 0.5)"),
    **{f"nn.{k}": (Call(f"nn.{v}.state_dict()"),) for k, v in _named(_LAYERS).items()},
    **{
        f"distributions.{name}": (
            Call(
                f"torch.distributions.{made}.sample((20,))",
                "p = torch.tensor([0.125, 0.5, 0.875], device=device)",
            ),
        )
        for name, made in _named(_DISTRIBUTIONS).items()
    },
    **{
        name: _made(f"torch.{name}({{}}, dtype=torch.float32, device=device)", dtypes=dtypes)
        for name, dtypes in dict.fromkeys(("rand", "randn"), (*_REALS, "complex64")).items()
    },
    "randint": _made(
        *(f"torch.randint(2**{bits}, ({{}},), device=device)" for bits in (3, 20, 30, 40, 62))
    ),
    "randperm": _made("torch.randperm({}, device=device)", "torch.randperm({}00, device=device)"),
    "random_": _filled("{}.random_()", (*_REALS, "int32", "int64")),
    "poisson": _filled("torch.poisson({0} + 3)") + _filled("torch.poisson({0} + 300)"),
    "multinomial": _made(
        *(
            f"torch.multinomial(torch.arange(1.0, {{}}, device=device), {arguments})"
            for arguments in ("1", "3", "3, True")
        )
    ),
    **{name: (Call(f"torch.{name}(x, 2)[1]", _POINTS),) for name in ("svd_lowrank", "pca_lowrank")},
    "nn.functional.gumbel_softmax": _filled("F.gumbel_softmax({})"),
    "quasirandom.SobolEngine": _made("torch.quasirandom.SobolEngine(3, True).draw({})"),
    "utils.data.DataLoader": _made("torch.cat([*torch.utils.data.DataLoader(range({}), 4, True)])"),
    "utils.data.random_split": _made(
        "torch.tensor(torch.utils.data.random_split(range({}), [0.6, 0.4])[0].indices)"
    ),
    "utils.data.WeightedRandomSampler": _made(
        "torch.tensor([*torch.utils.data.WeightedRandomSampler([1, 2, 3], {})])"
    ),
}
# What most programs use, and no operator's samples would show a change in.
_USES: dict[str, tuple[Call, ...]] = {
    **{
        f"optim.{name}": (Call("x", re.sub(r", weight_decay.*?\)", ")", code)), Call("x", code))
        for name in _OPTIMIZERS.split()
        for code in [_TRAINING.format(name)]
    },
    **{
        f"optim.lr_scheduler.{name}": (
            Call(
                "rates", _SCHEDULING.format(made.replace("(", "(optimizer, ").replace(", )", ")"))
            ),
        )
        for name, made in _named(_SCHEDULES).items()
    },
    "load": (
        Call("torch.load(saved)", _SAVED.format("layer.state_dict()")),
        Call("torch.load(saved).weight", _SAVED.format("layer")),
    ),
    "jit.script": (Call("torch.jit.script(layer)(x)", _LAYER),),
    "jit.trace": (Call("torch.jit.trace(layer, x)(x)", _LAYER),),
    "fx.symbolic_trace": (Call("torch.fx.symbolic_trace(layer)(x)", _LAYER),),
    "autocast": (Call("torch.autocast(device, torch.bfloat16)(layer)(x)", _LAYER),),
    "func.grad": (Call("torch.func.grad(lambda v: v.sin().sum())(x)", _POINTS),),
    "func.jacrev": (Call("torch.func.jacrev(torch.sin)(x)", _POINTS),),
    "vmap": (Call("torch.vmap(torch.dot)(x, x)", _POINTS),),
    "utils.checkpoint.checkpoint": (
        Call("checkpoint(layer, x)", f"{_LAYER}\nfrom torch.utils.checkpoint import checkpoint"),
    ),
    "nn.utils.weight_norm": (Call("nn.utils.weight_norm(layer)(x)", _LAYER),),
    "nn.utils.rnn.pad_sequence": (Call("nn.utils.rnn.pad_sequence([x, x[:1]])", _POINTS),),
    "nn.utils.rnn.pack_sequence": (Call("nn.utils.rnn.pack_sequence([x, x[:1]])[:2]", _POINTS),),
    "tensor": tuple(
        Call(f"torch.tensor({each}, device=device)")
        for each in ("[1, 2.5]", "[True, 2]", "[1j]", "[]", "2**63 - 1", "1e39", "range(3)")
    ),
}
CALLS = {**_STREAMS, **_USES}

# Rows whose statement does not name the operator that OpInfo would.
_OPERATOR_OF = {
    "add_out": "add",
    "matmul_folded": "matmul",
    "floor_divide": "div",
    "scalar_pow": "pow",
    "left_shift": "bitwise_left_shift",
    "transpose_copy": "contiguous",
    "item": "item",
    **dict.fromkeys(("index", "slice", "select", "alias"), "__getitem__"),
    "exponential": "exponential",
    "to_channels_last": "contiguous",
    "copy": "copy_",
    "fft": "fft.fft",
    "ctc_loss": "nn.functional.ctc_loss",
    "from_list": "tensor",
    "multi_head_attention": "nn.MultiheadAttention",
    "lstm_cell": "nn.LSTMCell",
    "transformer_layer": "nn.TransformerEncoderLayer",
    "vmap": "vmap",
    "quantized_relu": "quantized_relu",
    "quantized_max_pool2d": "quantized_max_pool2d",
    "clip_grad_norm": "nn.utils.clip_grad_norm_",
    **{name.lower(): f"nn.{name}" for name in ("RNN", "GRU", "LSTM")},
    **{name.lower(): f"optim.{name}" for name in _OPTIMIZERS.split()},
    "adam_foreach": "optim.Adam",
}
_OUTERMOST = re.compile(r"(?:torch\.(?!ops)|(F)\.|[a-z]\.)([\w.]+)\(")


def operator_of(row: str, stmt: str) -> str:
    """The name, under torch, of what a row of the suite `operators` calls."""
    if row in _OPERATOR_OF:
        return _OPERATOR_OF[row]
    if found := _OUTERMOST.match(stmt):
        return "nn.functional." * bool(found[1]) + found[2]
    return re.sub(r"_scalar$", "", row)
