# torchrig installs the lock into ./packages and builds this with no network.
# The base is Graphcore's SDK image: it has Python, torch, torchvision, PopTorch and Poplar.
ARG BASE
FROM ${BASE}
ARG PYTHON
USER root

COPY packages /opt/torchrig/packages
COPY graphcore-python.sh /opt/torchrig/bin/python
ENV PATH=/opt/torchrig/bin:${PATH} TORCHRIG_PYTHON=python${PYTHON}

# The root is read-only at run time, so bytecode is compiled now or in every round.
RUN chmod 755 /opt/torchrig/bin/python; \
    python -m compileall -qq -j 0 /opt/torchrig/packages; \
    python -c "import torch, poptorch"
