# Every target sets up what it needs in .venv. PYTHON is the interpreter that the environment is made from.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint benchmarks

demo: .venv/.core
	$(BIN)/mirestore demo

# Tests of the torch and models extras run only where those are installed, since PyTorch can take gigabytes.
test: .venv/.dev
	$(BIN)/pytest

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The quality figures of docs/benchmarks.md that need no download. They go to results/.
benchmarks: .venv/.dev
	$(BIN)/python benchmarks/quality.py
	$(BIN)/python benchmarks/paper.py
	$(BIN)/python benchmarks/departures.py
	$(BIN)/python benchmarks/uncertainty.py
	$(BIN)/python benchmarks/fairness.py

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.core: setup.cfg | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.dev: setup.cfg | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev,video,heic,fits,dask]'
	touch $@ .venv/.core
