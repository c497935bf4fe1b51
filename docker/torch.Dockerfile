# The large part of an image: torch, Triton and the CUDA libraries, which torchrig installs into
# ./packages. cpu.Dockerfile and cuda.Dockerfile build on it, so locks that agree on these share it.
# The base needs this Python; torch.compile also needs its headers, gcc, g++ and openssl.
ARG BASE
FROM ${BASE}
ARG PYTHON
USER root

# A venv, so that no package of the base can be imported.
RUN python${PYTHON} -m venv --without-pip /opt/env
ENV PATH=/opt/env/bin:${PATH}
COPY packages /opt/env/lib/python${PYTHON}/site-packages

# The root is read-only at run time, so bytecode is compiled now or in every round.
# Some packages ship files for other Pythons, which don't compile and are never imported.
RUN python -m compileall -qq -j 0 /opt/env/lib $(python -c "import os; print(os.path.dirname(os.__file__))") || true
