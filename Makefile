# Needs only Python 3.14 or later, and make. Everything is installed into .venv, from wheels.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL_WHEELS := $(BIN)/python -m pip install --quiet --only-binary :all:
EXTRAS := sim,report,cluster,learn,serve
BENCHMARKS ?= peers interfaces candidate sketching proxy

.PHONY: demo extras test check bench

demo: $(VENV)/.plain
	$(BIN)/whovox demo

extras: $(VENV)/.dev

test: $(VENV)/.dev
	$(BIN)/pytest --numprocesses auto --dist worksteal

check: $(VENV)/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.dev
	$(BIN)/python -m pip install --quiet --group bench
	status=0; for name in $(BENCHMARKS); do $(BIN)/python benchmarks/$$name.py || status=1; done; exit $$status

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.plain: pyproject.toml | $(BIN)/python
	$(BIN)/python -m ensurepip >/dev/null
	$(INSTALL_WHEELS) --editable .
	touch $@

$(VENV)/.dev: $(VENV)/.plain
	$(INSTALL_WHEELS) --editable ".[$(EXTRAS)]" --group dev
	touch $@
