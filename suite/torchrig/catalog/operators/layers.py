"""The layers of networks."""

from torchrig.catalog.operators.table import IMAGE, IMAGES, MATRICES, MATRIX, WIDE, Table

_SEQUENCE = "normal(batch, channels, side * side)"
_VOLUME = "normal(batch, channels, 4, side // 2, side // 2)"
_HEADS = "normal(2, 4, length, 64)"
_PIXELS = "batch * side**2"

_image = Table("pooling", IMAGES, {"x": IMAGE}, layouts=("channels_last",))
_sequence = _image.but(x=_SEQUENCE, layouts=("transposed",))
_volume = _image.but(x=_VOLUME)
_convolution = _image.but(family="convolution", w="normal(channels, channels, 3, 3)")
_norm = _image.but(family="normalisation", w="normal(channels)", b="normal(channels)")
_row_norm = Table(
    "normalisation", MATRICES, {"x": MATRIX, "w": "normal(columns)", "b": "normal(columns)"}
)
_resizing = _image.but(family="interpolation", sizes={**IMAGES, "channels": (8, 8, 16, 64)})
_attention = Table(
    "attention",
    {"length": (4, 128, 1024, 4096)},
    {"q": _HEADS, "k": _HEADS, "v": _HEADS, "m": "normal(length, length)"},
    gradients="q k v",
)
_block = _attention.but(x="normal(2, length, 64)", gradients="x layer")
_fused = Table(
    "attention",
    {"length": (4, 128, 1024, 4096)},
    dict.fromkeys("qkv", "normal(4, 16, length, 128)"),
    flops="16384 * length**2",  # half of it is masked
    dtypes=("float16", "bfloat16"),
    layouts=(),
)
_recurrent = Table(
    "recurrent",
    {"steps": (1, 16, 64, 64), "width": (8, 64, 512, 1024)},
    {"x": "normal(steps, 8, width)"},
    gradients="x layer",
    dtypes=WIDE,
)
_embedding = Table(
    "embedding",
    {"lookups": (8, 1024, 65536, 2**19)},
    {"i": "indices(lookups, below=4096)", "w": "normal(4096, 64)"},
    layouts=(),
)

# fmt: off
ROWS = (
    _convolution("conv2d", "F.conv2d(x, w, padding=1)", flops=f"18 * channels**2 * {_PIXELS}"),
    _convolution("conv2d_strided", "F.conv2d(x, w, stride=2, padding=1)",
                 flops=f"4.5 * channels**2 * {_PIXELS}"),
    _convolution("conv2d_pointwise", "F.conv2d(x, w)", w="normal(channels, channels, 1, 1)",
                 flops=f"2 * channels**2 * {_PIXELS}"),
    _convolution("conv2d_depthwise", "F.conv2d(x, w, padding=1, groups=w.shape[0])",
                 w="normal(channels, 1, 3, 3)", flops=f"18 * channels * {_PIXELS}"),
    _convolution("conv_transpose2d", "F.conv_transpose2d(x, w, padding=1)",
                 flops=f"18 * channels**2 * {_PIXELS}"),
    _convolution("conv1d", "F.conv1d(x, w, padding=1)", x=_SEQUENCE, layouts=("transposed",),
                 w="normal(channels, channels, 3)", flops=f"6 * channels**2 * {_PIXELS}"),
    _convolution("conv3d", "F.conv3d(x, w, padding=1)", x=_VOLUME,
                 w="normal(8, channels, 3, 3, 3)", flops=f"54 * 8 * channels * {_PIXELS}"),
    _convolution("unfold", "F.unfold(x, 2, stride=2)"),
    _convolution("fold", "F.fold(x, side, 2, stride=2)", scriptable=False,
                 x="normal(batch, 4 * channels, (side // 2)**2)", layouts=()),

    _sequence("max_pool1d", "F.max_pool1d(x, 2)"),
    _sequence("avg_pool1d", "F.avg_pool1d(x, 2)"),
    _sequence("adaptive_avg_pool1d", "F.adaptive_avg_pool1d(x, 7)"),
    _image("max_pool2d", "F.max_pool2d(x, 2)"),
    _image("avg_pool2d", "F.avg_pool2d(x, 2)"),
    _image("adaptive_avg_pool2d", "F.adaptive_avg_pool2d(x, 7)"),
    _image("adaptive_max_pool2d", "F.adaptive_max_pool2d(x, 7)"),
    _volume("max_pool3d", "F.max_pool3d(x, 2)"),
    _volume("avg_pool3d", "F.avg_pool3d(x, 2)", dtypes=WIDE),
    _volume("adaptive_avg_pool3d", "F.adaptive_avg_pool3d(x, 3)"),

    _norm("batch_norm", "F.batch_norm(x, None, None, w, b, True)"),
    _norm("batch_norm_eval", "F.batch_norm(x, m, v, w, b)", m="normal(channels)",
          v="uniform(channels, low=0.5, high=2)", gradients="x w b", streams=True),
    # The forms that export and compile give batch normalisation.
    _norm("batch_norm_exported", "torch._native_batch_norm_legit(x, w, b, True, 0.1, 1e-5)[0]"),
    _norm("batch_norm_exported_eval",
          "torch._native_batch_norm_legit_no_training(x, w, b, m, v, 0.1, 1e-5)[0]",
          m="normal(channels)", v="uniform(channels, low=0.5, high=2)", gradients=""),
    _norm("group_norm", "F.group_norm(x, 4, w, b)"),
    _norm("instance_norm", "F.instance_norm(x, None, None, w, b)"),
    _row_norm("layer_norm", "F.layer_norm(x, w.shape, w, b)"),
    _row_norm("rms_norm", "torch.rms_norm(x, w.shape, w)"),
    _row_norm("normalize", "F.normalize(x)"),

    _resizing("upsample_nearest", "F.interpolate(x, scale_factor=2.0)"),
    _resizing("upsample_bilinear", "F.interpolate(x, scale_factor=2.0, mode='bilinear')"),
    _resizing("upsample_bicubic", "F.interpolate(x, scale_factor=2.0, mode='bicubic')"),
    _resizing("upsample_linear", "F.interpolate(x, scale_factor=2.0, mode='linear')",
              x=_SEQUENCE, layouts=("transposed",)),
    _resizing("downsample_antialiased",
              "F.interpolate(x, scale_factor=0.5, mode='bilinear', antialias=True)", dtypes=WIDE),
    _resizing("grid_sample", "F.grid_sample(x, g, align_corners=False)",
              g="uniform(batch, side, side, 2, low=-1)", dtypes=WIDE),
    _resizing("pixel_shuffle", "F.pixel_shuffle(x, 2)", streams=True),

    _attention("attention", "F.scaled_dot_product_attention(q, k, v)", flops="2048 * length**2"),
    _attention("attention_causal", "F.scaled_dot_product_attention(q, k, v, is_causal=True)"),
    _attention("attention_masked", "F.scaled_dot_product_attention(q, k, v, m)",
               flops="2048 * length**2"),
    _attention("attention_decode", "F.scaled_dot_product_attention(q, k, v)",
               q="normal(2, 4, 1, 64)", flops="2048 * length"),
    _block("multi_head_attention", "layer(x, x, x, need_weights=False)[0]",
           setup="layer = module(nn.MultiheadAttention(64, 4, batch_first=True))"),
    _block("transformer_layer", "layer(x)",
           setup="layer = module(nn.TransformerEncoderLayer(64, 4, 256, 0, batch_first=True))"),

    *(_recurrent(name.lower(), "layer(x)[0]", setup=f"layer = module(nn.{name}(width, width))")
      for name in ("RNN", "GRU", "LSTM")),
    _recurrent("lstm_cell", "layer(x[0])[0]", setup="layer = module(nn.LSTMCell(width, width))"),

    _embedding("embedding", "F.embedding(i, w)"),
    _embedding("embedding_bag", "F.embedding_bag(i.view(-1, 8), w, mode='sum')"),
    _embedding("embedding_bag_mean", "F.embedding_bag(i.view(-1, 8), w, mode='mean')"),
    _embedding("one_hot", "F.one_hot(i, 64)", i="indices(lookups, below=64)", dtypes=()),
)
# fmt: on

# Each allows one of CUDA's kernels, so that a release can't put another in its place.
GPU_ROWS = tuple(
    _fused(
        f"attention_{kernel}",
        "attend(q, k, v, is_causal=True)",
        setup="from torch.nn.attention import SDPBackend; "
        f"only = torch.nn.attention.sdpa_kernel(SDPBackend.{kernel.upper()}_ATTENTION); "
        "attend = only(F.scaled_dot_product_attention)",
    )
    for kernel in ("flash", "efficient")
)
