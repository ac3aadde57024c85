PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
READY := $(VENV)/.ready

.PHONY: test demo bench

test: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest

demo: $(READY)
	cd examples/genlayer && $(BIN)/pytest --chain-trace tests
	cd examples/ton && $(BIN)/pytest --verbose tests

bench: $(READY)
	$(BIN)/python benchmarks/genlayer_direct.py $(BENCH_ARGS)
	$(BIN)/python benchmarks/tolk.py

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
