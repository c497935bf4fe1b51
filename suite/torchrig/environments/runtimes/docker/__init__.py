"""The `docker` runtime. `builder.py` is its entry."""
