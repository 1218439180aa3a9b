# Both `make run` and `make test` set up whatever is missing. They need only Python 3.11+ and make.

VENV ?= .venv
BIN := $(VENV)/bin
PYTHON ?= $(shell for name in python3 python3.14 python3.13 python3.12 python3.11 python; do \
	$$name -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$name && break; done)
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
PYTEST_ARGS ?= --numprocesses auto --maxprocesses 4 --dist worksteal --durations 10

.PHONY: run drill bench test lint ruff mypy imports pytest format lock clean help
.NOTPARALLEL:

run: $(VENV)/.installed ## start every role on private servers, and show an order going through
	@exec $(BIN)/gateway dev $(ARGS)

test: lint pytest ## everything that CI checks

lint: ruff mypy imports ## style, types and the direction of imports

ruff: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

mypy: $(VENV)/.installed-dev
	$(BIN)/mypy

imports: $(VENV)/.installed-dev
	$(BIN)/lint-imports

pytest: $(VENV)/.installed-dev ## the tests alone; choose with PYTEST_ARGS="tests/dev -x"
	$(BIN)/python -m gateway.dev.install postgres rabbitmq chromium promtool
	$(BIN)/pytest $(PYTEST_ARGS)

format: $(VENV)/.installed-dev ## rewrite the code in the project's style
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

drill: $(VENV)/.installed-dev ## break every part under load and check that nothing is lost; see ARGS=--help
	$(BIN)/python -m gateway.dev.install postgres rabbitmq
	$(BIN)/python -m tests.drill $(ARGS)

bench: $(VENV)/.installed-dev ## time the gateway beside its peers; ARGS chooses other benchmarks
	$(PIP) --upgrade "pip>=25.1"
	$(PIP) --constraint requirements-dev.txt --group bench
	$(BIN)/python -m gateway.dev.install postgres rabbitmq
	$(BIN)/python -m benchmarks $(ARGS)

LOCK := $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate $(ARGS)
lock: $(BIN)/python ## pin pyproject.toml's dependencies; ARGS=--upgrade also moves the existing pins
	$(PIP) uv
	$(LOCK) pyproject.toml --output-file requirements.txt
	$(LOCK) pyproject.toml --group dev --constraint requirements.txt --output-file requirements-dev.txt

clean: ## remove the environment and caches; the data in .gateway/ stays
	rm -rf $(VENV) build dist *.egg-info .*_cache .hypothesis

help: ## this list
	@sed -n 's/^\([a-z]*\):.*## /make \1 - /p' Makefile

$(BIN)/python:
	@test -n "$(PYTHON)" || { echo "Python 3.11 or later is needed. Name one: make PYTHON=/path/to/python"; exit 1; }
	$(PYTHON) -m venv $(VENV) || { rm -f $@; exit 1; }

$(VENV)/.installed: pyproject.toml requirements.txt | $(BIN)/python
	@echo "Installing the Python packages into $(VENV)"
	@$(PIP) --no-deps --requirement requirements.txt --editable .
	@touch $@

$(VENV)/.installed-dev: $(VENV)/.installed requirements-dev.txt
	@echo "Installing the development tools into $(VENV)"
	@$(PIP) --no-deps --requirement requirements-dev.txt
	@touch $@
