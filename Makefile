PYTHON ?= python3
BIN := .venv/bin

# Many are called task.py, so mypy must see them one at a time.
TASKS := $(wildcard examples/*.py examples/*/task.py) src/peaslab/scaffold/task.py

.PHONY: demo test lint node-tools bench

demo: .venv/installed
	$(BIN)/peas run maintenance
	$(BIN)/peas run examples/refunds/task.py examples/refunds/cases.csv

test: lint node-tools
	$(BIN)/pytest

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	for task in $(TASKS); do $(BIN)/mypy $$task || exit; done
	$(BIN)/lint-imports

bench: .venv/installed-dev
	$(BIN)/python benchmarks/run.py --write $(ARGS)

# The MCP tests drive the Inspector, and stand in front of the reference filesystem server.
# Without npm those tests are skipped, except in CI.
node-tools: $(if $(shell command -v npm),.node_cache/installed)

.node_cache/installed:
	npm install --prefix .node_cache --no-package-lock --no-audit --no-fund --ignore-scripts \
	    --loglevel error @modelcontextprotocol/inspector@2.19.0 \
	    @modelcontextprotocol/server-filesystem@2026.8.31
	touch $@

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@ .venv/installed
