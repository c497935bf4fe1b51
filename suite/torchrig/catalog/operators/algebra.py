"""Matrix products, linear algebra and Fourier transforms."""

from torchrig.catalog.operators.table import MATRICES, MATRIX, WIDE, Table

_SQUARE, _VECTOR, _BATCH = "normal(n, n)", "normal(n)", "normal(8, n, n)"

_product = Table("matrix", {"n": (4, 256, 1024, 4096)}, {"x": _SQUARE, "y": _SQUARE, "v": _VECTOR})
_by_vector = _product.but(sizes={"n": (4, 256, 1024, 8192)}, streams=True)
_batched = _product.but(sizes={"n": (4, 64, 512, 2048)}, x=_BATCH, y=_BATCH, flops="16 * n**3")
_linear = Table(
    "matrix",
    {"rows": (1, 64, 16, 4096), "features": (8, 512, 4096, 4096)},
    {"x": "normal(rows, features)", "w": "normal(features, features)", "b": "normal(features)"},
    flops="2 * rows * features**2",
)
_linalg = Table(
    "linalg",
    {"n": (4, 64, 512, 1024)},
    {"a": "definite(n)", "x": _SQUARE, "y": _SQUARE},
    dtypes=WIDE,
)
_fft = Table("fft", MATRICES, {"x": MATRIX, "z": "normal(rows, columns, 2)"}, dtypes=WIDE)

# fmt: off
ROWS = (
    _product("matmul", "x @ y", flops="2 * n**3"),
    _product("addmm", "torch.addmm(v, x, y)", flops="2 * n**3"),
    _by_vector("mv", "torch.mv(x, v)", flops="2 * n**2"),
    _by_vector("outer", "torch.outer(v, v)", flops="n**2", layouts=()),
    _product("dot", "torch.dot(x, y)", sizes={"n": (16, 65536, 4194304, 2**24)},
             x="uniform(n, high=0.1)", y="uniform(n, high=0.1)", flops="2 * n", streams=True,
             layouts=()),
    _product("matmul_folded", "x.transpose(0, 1) @ y", x="normal(1, n, n)", flops="2 * n**3"),
    _product("sparse_mm", "torch.sparse.mm(s, y)", setup="s = (x * (x > 2)).to_sparse()",
             gradients="y", dtypes=WIDE),
    _batched("bmm", "torch.bmm(x, y)"),
    _batched("baddbmm", "torch.baddbmm(v, x, y)"),
    _batched("einsum", "torch.einsum('bij,bkj->bik', x, y)"),
    _linear("linear", "F.linear(x, w, b)"),

    _linalg("cholesky", "torch.linalg.cholesky(a)", flops="n**3 / 3"),
    _linalg("cholesky_solve", "torch.cholesky_solve(x, a)", flops="2 * n**3"),
    _linalg("inv", "torch.linalg.inv(a)", flops="2 * n**3"),
    _linalg("solve", "torch.linalg.solve(a, x)", flops="8 * n**3 / 3"),
    _linalg("solve_triangular", "torch.linalg.solve_triangular(a, x, upper=True)", flops="n**3"),
    _linalg("lu_factor", "torch.linalg.lu_factor(a)[0]", flops="2 * n**3 / 3"),
    _linalg("slogdet", "torch.linalg.slogdet(a)[1]"),
    _linalg("qr", "torch.linalg.qr(a)[1]"),
    # Only the values are compared: the sign of a vector is the library's choice.
    _linalg("svd", "torch.linalg.svd(x)[1]"),
    _linalg("eigh", "torch.linalg.eigh(x)[0]"),
    _linalg("matrix_exp", "torch.linalg.matrix_exp(x)", x="uniform(n, n, high=2 / n)"),
    _linalg("cdist", "torch.cdist(x, y, 1.0)"),
    _linalg("pdist", "F.pdist(x)"),

    _fft("fft", "torch.fft.fft(torch.view_as_complex(z))", layouts=()),
    _fft("rfft", "torch.fft.rfft(x)"),
    _fft("irfft", "torch.fft.irfft(x, x.shape[1])"),
    _fft("rfft2", "torch.fft.rfft2(x)"),
    _fft("stft", "torch.stft(x, 16, 16, window=w, center=False, return_complex=True)",
         w="uniform(16)", gradients="x"),
)
# fmt: on
