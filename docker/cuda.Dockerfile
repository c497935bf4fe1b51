# BASE is an image of torch.Dockerfile. torchrig installs the rest of the lock into ./packages,
# and builds this with no network.
# The base needs no CUDA: torch's wheels bring the libraries, and the engine adds the driver.
ARG BASE
FROM ${BASE}
ARG PYTHON

# `utility` is NVML. NVIDIA_VISIBLE_DEVICES is left to the engine: set here, it would expose
# every GPU wherever nvidia is the default runtime.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility

# A build has no GPU, so it can only check that this torch was made for one.
COPY packages /opt/env/lib/python${PYTHON}/site-packages
RUN python -m compileall -qq -j 0 /opt/env/lib; \
    python -c "import torch; assert torch.version.cuda, 'this torch was built without CUDA'"
