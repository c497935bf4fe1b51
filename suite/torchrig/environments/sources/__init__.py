"""What to install: each kind of SPEC is a module here, and a row in `table.py`."""
