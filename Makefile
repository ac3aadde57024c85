# GenLayer's client needs Python 3.12. The variable lets pyenv's shims find one.
starts = $(shell PYENV_VERSION=$(1) python$(1) -c 'import sys; print(sys.executable)' 2>/dev/null)
PYTHON ?= $(firstword $(call starts,3.12) $(call starts,3.13) python3)
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
READY := $(VENV)/.ready
# The tests start hundreds of processes, and each would compile its source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: test demo bench docs browser

test: $(READY) browser
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

demo: $(READY)
	cd examples/genlayer && $(BIN)/pytest --chain-trace --audit --mutate-min 100 tests
	cd examples/ton && $(BIN)/pytest --verbose --chain-trace --mutate-min 100 tests
	cd examples/substrate && $(BIN)/pytest --chain-trace tests && $(BIN)/chainjig substrate check

bench: $(READY)
	$(BIN)/python benchmarks/run_all.py $(BENCH_ARGS)

docs: $(READY)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[docs]'
	PATH="$(BIN):$$PATH" zensical build --strict --clean

# The report's page is tested in a real browser. Root on Debian gets one; elsewhere those tests skip.
browser:
	@if [ -z "$$(which chromium chromium-browser google-chrome)" ] && [ "$$(id -u)" = 0 ] && [ -f /etc/debian_version ]; \
	then apt-get update -qq && apt-get install -qq --no-install-recommends chromium >/dev/null; fi

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
