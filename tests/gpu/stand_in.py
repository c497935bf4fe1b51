"""A stand-in for NVIDIA's driver, on which the real CUDA build of torch runs without a GPU.

One preloaded library, built from driver/, takes torch's calls to CUDA's runtime, cuBLAS and cuDNN,
and also serves as libcuda.so.1 and libnvidia-ml.so.1. Dispatch, the caching allocator, autograd,
graph capture and Triton's compiler are the real ones. A kernel computes nothing and only keeps the
GPU busy for a made-up time, so no value or time that comes from it says anything about a GPU.

    python tests/gpu/stand_in.py PYTHON COMMAND ...    runs COMMAND on it, for PYTHON's torch

| Variable                | The machine has                                     |
|-------------------------|-----------------------------------------------------|
| STAND_IN_GPUS=2         | so many GPUs                                        |
| STAND_IN_MIG_SLICES=3   | MIG turned on, with so many slices of each GPU      |
| STAND_IN_CUDA=12040     | a driver for CUDA 12.4                              |
| STAND_IN_CAPABILITY=70  | GPUs of compute capability 7.0                      |
| STAND_IN_EXCLUSIVE=1    | GPUs that admit one process                         |
| STAND_IN_THROTTLES=4    | these of NVML's reasons for a lower clock           |

A file in the folder STAND_IN_STATE starts a fault, for running processes too: the GPU is `gone`,
or `broken` so that it starts and then fails, or the driver's parts are `mismatched`. Each context
that is started leaves a file there, `context-GPU-SLICE-*`.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

SOURCES = Path(__file__).parent / "driver"

_TORCH_LIBRARIES = ("c10_cuda", "torch_cuda", "torch_python", "torch_cuda_linalg", "caffe2_nvrtc")
_REPLACED = re.compile(r"cuda[A-Z]|cu[A-Z]|cublas|cudnn(SetStream|Convolution|BatchNorm)")
_NEEDS_NO_GPU = re.compile(r"cudaGetError|cuFile|.*GetVersion")
# Products and convolutions take far longer than their launch, and other kernels far less.
_KERNELS = {
    r"cublas.*(emm|emv|dot|Matmul$)|cudnnConvolution": "200000",
    r".*Launch.*Kernel|cudnnBatchNorm|cudaMem(cpy|set)": "500",
}


def build(python, folder, lacking=()):
    """Into `folder`, for the torch of `python`. An older driver is `lacking` some functions."""
    ask = "import sysconfig; print(sysconfig.get_path('platlib'))"
    packages = Path(subprocess.check_output([python, "-c", ask], text=True).strip())
    triton = packages / "triton/backends/nvidia"
    rest = folder / "rest.c"
    rest.write_text(
        "int launch(long ns);\n" + "".join(map(_stub, sorted(_called(packages, triton))))
    )
    # Bound within itself, since NVML's users load it without preloading.
    flags = ["-O1", "-Wall", "-Werror", "-shared", "-fPIC", "-Wl,-Bsymbolic"]
    flags += [f"-D{name}=lacking_{name}" for name in lacking]
    library = folder / "libcuda.so.1"
    sources = [*SOURCES.glob("*.c"), rest]
    subprocess.run(
        ["gcc", *flags, "-isystem", triton / "include", *sources, "-o", library], check=True
    )
    (folder / "libnvidia-ml.so.1").symlink_to(library)


def _called(packages, triton):
    libraries = [packages / f"torch/lib/lib{name}.so" for name in _TORCH_LIBRARIES]
    imported = subprocess.check_output(["nm", "-D", "--undefined-only", *libraries], text=True)
    names = set(re.findall(r" U (\w+)", imported))
    # Triton compiles this file when it first runs, and cuda.h gives some names a version.
    for name in re.findall(r"\bcu[A-Z][a-z]\w+", (triton / "driver.c").read_text()):
        names |= {name, f"{name}_v2"}
    return {name for name in names if _REPLACED.match(name) and not _NEEDS_NO_GPU.match(name)}


def _stub(name):
    """It succeeds, and is weak so that a function in driver/ takes its place."""
    times = (ns for pattern, ns in _KERNELS.items() if re.match(pattern, name))
    result = next((f"launch({ns})" for ns in times), "0")
    return f"__attribute__((weak)) int {name}(void) {{ return {result}; }}\n"


def variables(folder, state):
    """Those under which every process sees the stand-in that was built in `folder`."""
    return {
        "LD_PRELOAD": str(folder / "libcuda.so.1"),
        "LD_LIBRARY_PATH": str(folder),
        "TRITON_LIBCUDA_PATH": str(folder),
        "STAND_IN_STATE": str(state),
        "TORCH_CUDNN_V8_API_DISABLED": "1",  # the older one needs far fewer answers
        "USE_PYTORCH_KERNEL_CACHE": "0",
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        build(sys.argv[1], Path(name))
        sys.exit(subprocess.call(sys.argv[2:], env=os.environ | variables(Path(name), name)))
