"""Optimizers, quantized operators, and what the framework itself costs."""

from torchrig.catalog.operators.table import IMAGE, IMAGES, PLANE, SIZES, Table
from torchrig.catalog.workload import Workload

_optimizer = Table("optimizer", SIZES, {"w": PLANE, "g": PLANE}, gradients="", layouts=())
_quantized = Table(
    "quantized",
    IMAGES,
    {"x": IMAGE},
    setup="q = torch.quantize_per_tensor(x, 0.05, 128, torch.quint8)",
    gradients="",
    dtypes=(),
    layouts=(),
)
_quantized_linear = _quantized.but(
    sizes={"rows": (1, 64, 16, 4096), "features": (8, 512, 4096, 4096)},
    x="normal(rows, features)",
    w="normal(features, features)",
    flops="2 * rows * features**2",
)
_framework = Table("framework", {}, {"x": "normal(4)"}, gradients="", dtypes=(), layouts=())

_WEIGHT = "torch.quantize_per_tensor(w, 0.1, 0, torch.qint8)"
_EPSILON = "eps=0.01"  # the default is 0 in float16, and the update then divides by it
_TRACKED = "v = x.clone().requires_grad_()"
_FUNCTION = """
class Twice(torch.autograd.Function):
    forward = staticmethod(lambda context, v: v * 2)
    backward = staticmethod(lambda context, g: g * 2)
"""
_LIBRARY = """
library = torch.library.Library("torchrig", "DEF")
library.define("twice(Tensor x) -> Tensor")
library.impl("twice", lambda x: x * 2, "CompositeExplicitAutograd")
"""
_CUSTOM = """
twice = torch.library.custom_op(
    "torchrig_custom::twice", lambda x: x * 2, mutates_args=(), schema="(Tensor x) -> Tensor")
"""


def _step(name: str, optimizer: str, arguments: str = "") -> Workload:
    """With a rate of 0 the update does all its arithmetic, and the weights stay as they were."""
    setup = f"w.grad = g; o = torch.optim.{optimizer}([w], lr=0.0, {arguments})"
    return _optimizer(name, "o.step(), o.state[w]", setup=setup)


# fmt: off
ROWS = (
    _step("sgd", "SGD", "momentum=0.9"),
    _step("adam", "Adam", _EPSILON),
    _step("adam_foreach", "Adam", f"{_EPSILON}, foreach=True"),
    _step("adamw", "AdamW", _EPSILON),
    _step("rmsprop", "RMSprop", _EPSILON),
    _optimizer("clip_grad_norm", "nn.utils.clip_grad_norm_([w], 1e9)", setup="w.grad = g"),

    _quantized("quantize", "torch.quantize_per_tensor(x, 0.05, 128, torch.quint8)", setup=""),
    _quantized("fake_quantize", "torch.fake_quantize_per_tensor_affine(x, 0.05, 128, 0, 255)",
               setup="", gradients="x"),
    _quantized("dequantize", "q.dequantize()"),
    _quantized("quantized_add", "torch.ops.quantized.add(q, q, 0.1, 128)"),
    _quantized("quantized_relu", "torch.relu(q)"),
    _quantized("quantized_max_pool2d", "F.max_pool2d(q, 2)"),
    _quantized("quantized_conv2d", "torch.ops.quantized.conv2d(q, p, 1.0, 128)",
               w="normal(channels, channels, 3, 3)", flops="18 * batch * channels**2 * side**2",
               setup=f"{_quantized.setup}; p = torch.ops.quantized.conv2d_prepack("
                     f"{_WEIGHT}, None, [1, 1], [1, 1], [1, 1], 1)"),
    _quantized_linear("quantized_linear", "torch.ops.quantized.linear(q, p, 1.0, 128)",
                      setup=f"{_quantized.setup}; "
                            f"p = torch.ops.quantized.linear_prepack({_WEIGHT})"),
    _quantized_linear("dynamic_linear", "torch.ops.quantized.linear_dynamic(x, p)",
                      setup=f"p = torch.ops.quantized.linear_prepack({_WEIGHT})"),

    _framework("dispatch", "torch.neg(x)"),
    _framework("dispatch_by_name", "torch.ops.aten.neg.default(x)", scriptable=False),
    _framework("item", "x[0].item()"),
    _framework("from_list", "torch.tensor([1.0, 2.0], device=x.device)"),
    _framework("scalar_tensor", "torch.scalar_tensor(2.0, device=x.device)"),
    _framework("empty", "torch.empty(x.shape, device=x.device).shape"),
    _framework("empty_strided", "torch.empty_strided([4], [1], device=x.device).shape"),
    _framework("autograd_record", "v * v", setup=_TRACKED),
    _framework("autograd_chain", "((x * x + x).sin() * x).sum()", gradients="x"),
    _framework("autograd_function", "Twice.apply(x)", setup=_FUNCTION, gradients="x"),
    _framework("no_grad", "negate(v)", setup=f"{_TRACKED}; negate = torch.no_grad()(torch.neg)"),
    _framework("module_call", "layer(x)", setup="layer = nn.Sequential(*[nn.Identity()] * 8)"),
    _framework("module_hook", "layer(x)",
               setup="layer = nn.Identity(); layer.register_forward_hook(lambda *_: None)"),
    _framework("library_operator", "torch.ops.torchrig.twice(x)", setup=_LIBRARY),
    _framework("custom_operator", "twice(x)", setup=_CUSTOM),
    _framework("vmap", "mapped(x)", setup="mapped = torch.vmap(torch.neg)"),
)
# fmt: on
