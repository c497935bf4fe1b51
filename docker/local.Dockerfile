# The last and smallest part of an image: the user's own packages, which change with every edit.
# BASE is an image of cpu.Dockerfile or cuda.Dockerfile, and ./packages has what is new.
ARG BASE
FROM ${BASE}
ARG PYTHON

COPY packages /opt/env/lib/python${PYTHON}/site-packages
RUN python -m compileall -qq -j 0 /opt/env/lib || true
