"""Operators that work along the rows of a matrix: reductions, scans, sorts and losses."""

from torchrig.catalog.operators.table import MATRICES, MATRIX, NUMBERS, WIDE, Table

_FRACTION = "uniform(rows, columns, low=0.1, high=0.9)"
_NEAR_ONE = "uniform(rows, columns, low=0.99, high=1.01)"  # so that products stay finite

_reduction = Table("reduction", MATRICES, {"x": MATRIX}, streams=True)
_exact = _reduction.but(dtypes=NUMBERS)
_logical = _reduction.but(x="mask(rows, columns)", dtypes=())
_scan = _reduction.but(family="scan")
_softmax = _reduction.but(family="activation")
_sorting = Table("sorting", {"size": (16, 8192, 1048576, 2**24)}, {"x": "normal(size)"},
                 dtypes=NUMBERS, layouts=())  # fmt: skip
_searching = _sorting.but(gradients="", i="indices(size, below=512)")
_selecting = Table("sorting", MATRICES, {"x": MATRIX}, dtypes=NUMBERS)
_loss = Table("loss", MATRICES, {"x": MATRIX, "y": MATRIX, "i": "indices(rows, below=columns)"},
              gradients="x")  # fmt: skip

# fmt: off
ROWS = (
    _exact("sum", "x.sum(-1)", flops="rows * columns"),
    _exact("sum_columns", "x.sum(0)", flops="rows * columns"),
    _exact("sum_all", "x.sum()", flops="rows * columns"),
    _reduction("mean", "x.mean(-1)", flops="rows * columns"),
    _reduction("mean_all", "x.mean()", flops="rows * columns"),
    _reduction("prod", "x.prod(-1)", x=_NEAR_ONE, dtypes=WIDE),
    _reduction("prod_all", "x.prod()", x="uniform(rows, columns, low=0.9999, high=1.0001)",
               dtypes=WIDE),
    *(_reduction(name, f"x.{name}(-1)") for name in ("var", "std", "logsumexp", "nansum")),
    _reduction("vector_norm", "torch.linalg.vector_norm(x, 2, -1)"),
    *(_exact(name, f"x.{name}(-1)") for name in ("amax", "amin")),
    *(_exact(name, f"x.{name}(-1)[0]") for name in ("max", "min")),
    *(_exact(name, f"x.{name}(-1)", gradients="") for name in ("argmax", "argmin")),
    _exact("max_all", "x.max()"),
    _exact("count_nonzero", "torch.count_nonzero(x, -1)", gradients=""),
    _logical("all", "x.all(-1)"),
    _logical("any", "x.any(-1)"),
    _logical("any_all", "x.any()", streams=False),

    _scan("cumsum", "x.cumsum(-1)", dtypes=NUMBERS, flops="rows * columns"),
    _scan("cumprod", "x.cumprod(-1)", x=_NEAR_ONE, dtypes=WIDE),
    _scan("cummax", "x.cummax(-1)[0]", dtypes=NUMBERS, streams=False),
    _scan("logcumsumexp", "x.logcumsumexp(-1)",
          sizes={"rows": (8, 32, 2048, 4096), "columns": (16, 256, 2048, 8192)}),

    _softmax("softmax", "F.softmax(x, -1)"),
    _softmax("softmax_columns", "F.softmax(x, 0)"),
    _softmax("log_softmax", "F.log_softmax(x, -1)"),

    _sorting("sort", "x.sort(stable=True)[0]"),
    _searching("argsort", "torch.argsort(x, stable=True)"),
    _sorting("median", "x.median()"),
    _sorting("kthvalue", "x.kthvalue(4)[0]"),
    _sorting("quantile", "torch.quantile(x, 0.9)", dtypes=WIDE),
    _searching("unique", "torch.unique(i)", dtypes=()),
    _searching("bincount", "torch.bincount(i)", dtypes=()),
    _searching("histc", "torch.histc(x, 64)", dtypes=WIDE),
    _searching("searchsorted", "torch.searchsorted(s, x)", setup="s = x.sort()[0]"),
    _selecting("topk", "x.topk(8)[0]"),

    _loss("cross_entropy", "F.cross_entropy(x, i)"),
    _loss("nll_loss", "F.nll_loss(x, i)", x=_FRACTION),
    *(_loss(name, f"F.{name}(x, y)") for name in ("mse_loss", "l1_loss", "huber_loss")),
    _loss("binary_cross_entropy", "F.binary_cross_entropy(x, y)", x=_FRACTION, y=_FRACTION,
          dtypes=WIDE),
    _loss("bce_with_logits", "F.binary_cross_entropy_with_logits(x, y)", y=_FRACTION),
    _loss("kl_div", "F.kl_div(x, y, reduction='batchmean')", y=_FRACTION, dtypes=WIDE),
    _loss("cosine_similarity", "F.cosine_similarity(x, y)", gradients="x y"),
    _loss("ctc_loss", "F.ctc_loss(x.log_softmax(2), i, [length] * 4, [length // 4] * 4, 31)",
          sizes={"length": (8, 64, 1024, 2048)}, x="normal(length, 4, 32)",
          i="indices(4, length // 4, below=31)", scriptable=False, dtypes=WIDE),
)
# fmt: on
