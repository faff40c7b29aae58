PYTHON ?= python3
BIN := .venv/bin
LOWEST ?= .lowest
# Three processes keep two cores busy while a test waits for a daemon. More threads would only wait.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo install quick test lint bench lowest

demo: .venv/core-installed
	$(BIN)/movielens-assets build demo

# pip compiles no bytecode for an editable install, and every process of a test or benchmark would pay for that.
install: .venv/all-installed
	@$(BIN)/python -m compileall -q movielens_assets

quick: lint
	$(PYTEST) -m "not slow and not realdata"

test: install
	$(PYTEST) --durations 12

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python benchmarks/build.py $(ARGS)
	$(BIN)/python benchmarks/features.py $(ARGS)
	$(BIN)/python benchmarks/growth.py $(ARGS)
	$(BIN)/python benchmarks/upkeep.py $(ARGS)
	$(BIN)/python benchmarks/workflow.py $(ARGS)
	$(BIN)/python benchmarks/serving.py $(ARGS)
	$(BIN)/python benchmarks/tables.py
	OMP_NUM_THREADS=1 $(BIN)/python benchmarks/training.py

# Installs the lowest declared version of each direct dependency into a scratch folder, and builds the demo there.
# RUN is a command to run that build under.
lowest:
	rm -rf $(LOWEST)
	$(PYTHON) -m venv $(LOWEST)/uv
	$(LOWEST)/uv/bin/pip install --quiet uv
	$(PYTHON) -m venv --without-pip $(LOWEST)/venv
	$(LOWEST)/uv/bin/uv pip install --python $(LOWEST)/venv --resolution lowest-direct --compile-bytecode \
		--requirements pyproject.toml
	$(LOWEST)/uv/bin/uv pip install --python $(LOWEST)/venv --no-deps .
	$(RUN) $(LOWEST)/venv/bin/movielens-assets build demo --store $(LOWEST)/store

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/core-installed: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing into .venv, which takes a minute or two the first time."
	$(PIP) --editable .
	@touch $@

.venv/all-installed: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing into .venv with every extra, which takes a few minutes the first time."
	$(PIP) --editable '.[rllib,minari,d3rlpy,dev]'
	@touch $@ .venv/core-installed
