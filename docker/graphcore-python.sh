#!/bin/bash
# The `python` of a Graphcore container. Nothing runs the base's entrypoint there, so this enables
# the SDK if nothing has yet. The SDK lives on PYTHONPATH and LD_LIBRARY_PATH: a venv won't do.
enable_sdk() {
    for script in /opt/poplar/enable.sh /opt/popart/enable.sh; do
        if [ -f "$script" ]; then . "$script" >&2; fi
    done
}
[ -n "$POPLAR_SDK_ENABLED" ] || enable_sdk
export PYTHONPATH=/opt/torchrig/packages${PYTHONPATH:+:$PYTHONPATH}
exec "$TORCHRIG_PYTHON" "$@"
