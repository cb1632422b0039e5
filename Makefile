PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python

.PHONY: demo test test-all lint bench chaos

demo: .venv/demo-ready
	$(BIN)/redlatch demo

test: lint
	$(BIN)/pytest -q -n 6 -m "not extended"

test-all: test
	$(BIN)/pytest -q -n 3 -m extended
	$(BIN)/python -m tests.matrix

lint: .venv/test-ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict src
	$(BIN)/lint-imports --no-logo

bench: .venv/bench-ready
	$(BIN)/python -m benchmarks $(ARGS)

chaos: .venv/test-ready
	$(BIN)/python -m chaos $(ARGS)

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/demo-ready: pyproject.toml | $(BIN)/uv
	$(INSTALL) --editable '.[embedded]'
	touch $@

.venv/test-ready: .venv/demo-ready
	$(INSTALL) --group test --group lint
	touch $@

.venv/bench-ready: .venv/demo-ready
	$(INSTALL) --group bench
	touch $@
