"""Where an environment runs: each --runtime is a module here, and a row in `table.py`."""
