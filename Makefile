# Needs only Python 3.11 or later. Pass flags on with ARGS="...".
PYTHON ?= python3
NOX = .venv/bin/nox

.PHONY: bench test test-fast check install

bench: $(NOX)
	$(NOX) -s compare -- $(ARGS)

test: $(NOX)
	$(NOX) -s tests -- $(ARGS)

# Those that need no torch environment, Docker, Slurm, browser or network.
test-fast: $(NOX)
	$(NOX) -s tests -- -m fast $(ARGS)

check: $(NOX)
	$(NOX) -s lint typecheck

# Puts the torchrig command in .venv/bin.
install: $(NOX)
	.venv/bin/uv pip install --quiet --python .venv --editable .

$(NOX):
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet "nox[uv]"
