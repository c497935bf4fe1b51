# BASE is an image of torch.Dockerfile. torchrig installs the rest of the lock into ./packages,
# and builds this with no network.
ARG BASE
FROM ${BASE}
ARG PYTHON

COPY packages /opt/env/lib/python${PYTHON}/site-packages
RUN python -m compileall -qq -j 0 /opt/env/lib; \
    python -c "import torch"
