PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# A command to run the tests and benchmarks under, such as one that leaves them only a loopback network.
SANDBOX ?=

.PHONY: demo test lint bench

demo: $(VENV)/installed
	$(BIN)/stratsim run hiring

test: $(VENV)/installed-test
	$(SANDBOX) $(BIN)/python -m pytest -q -n 2 --dist worksteal

lint: $(VENV)/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: $(VENV)/installed-bench
	$(SANDBOX) $(BIN)/python -m tests.benchmarks $(TOPICS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
