PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/demo-ready
	$(BIN)/redlatch demo

test: lint
	$(BIN)/pytest -q -n 6 -m "not extended"

lint: .venv/test-ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict src
	$(BIN)/lint-imports --no-logo

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/demo-ready: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable '.[embedded]'
	touch $@

.venv/test-ready: .venv/demo-ready
	$(BIN)/uv pip install --quiet --python $(BIN)/python --group test --group lint
	touch $@
