PYTHON ?= python3
BIN := .venv/bin

# Tests start Python thousands of times, and with this each start would compile what it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install run quick servers test lint samples installs reference simulate kills bench eval lock

install: .venv/installed

.venv/installed: requirements/run.txt pyproject.toml
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "agentd needs Python 3.11+")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --require-hashes -r requirements/run.txt
	$(BIN)/pip install --quiet --no-deps --no-build-isolation --editable .
	$(BIN)/python -m compileall -q agentd connectors loops
	touch $@

.venv/installed-dev: .venv/installed requirements/dev.txt
	$(BIN)/pip install --quiet --require-hashes --no-deps -r requirements/dev.txt
	touch $@

run: install
	$(BIN)/agentd run

# The daemon's own logic, less the tests that are marked `slow`.
QUICK := api compatibility core gate memory messaging models runs store tasks tools watch
quick: lint
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --quiet --quick tests/test_*.py $(QUICK:%=tests/%)

servers: .venv/installed
	tests/install-servers

# INSTALLS=1 and SAMPLES=FOLDER add those checks to the same run, so that they share the cores.
# The longest tests stand together, so a worker that has run out takes over some of another's.
CHECKS := $(if $(INSTALLS),tests/installs/check_*.py) $(if $(SAMPLES),tests/samples/check_*.py)
test: .venv/installed-dev servers
	SAMPLES=$(SAMPLES) $(BIN)/pytest --numprocesses 4 --dist worksteal --quiet \
		-o python_files="test_*.py $(CHECKS)"

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(BIN)/python lint/structure.py

# Reads public sample files, which are not part of the project: make samples SAMPLES=FOLDER
samples: .venv/installed-dev
	SAMPLES=$(SAMPLES) $(BIN)/pytest --quiet tests/samples/check_*.py

# Installs outside the checkout in each way that the manual names, and runs the daemon there.
installs: .venv/installed-dev
	$(BIN)/pytest --quiet tests/installs/check_*.py

reference: .venv/installed-dev
	$(BIN)/python docs/reference/generate.py

# A random world, with the promises checked throughout: make simulate SEED="11 12" DAYS=100
SEED ?= 1
DAYS ?= 100
simulate: .venv/installed-dev
	$(BIN)/python -m tests.proofs.simulation $(DAYS) $(SEED)

# A real daemon is killed and frozen at work, and the receivers count: make kills ROUNDS=200 SEED=2
ROUNDS ?= 60
kills: .venv/installed-dev servers
	$(BIN)/python -m tests.proofs.kills $(ROUNDS) $(SEED)

bench: .venv/installed-dev
	$(BIN)/python -m bench

# A few cases on a small real model. For all of them: make eval CASES= K=3
CASES ?= feed reminder small-talk invoice receipt
K ?= 1
eval: install
	bench/smol/run -k $(K) $(CASES)

# OpenRouter's SDK asks for jsonpath-python, which would overwrite the files of python-jsonpath.
COMPILE := $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --generate-hashes --no-header --no-annotate
# All but `whisper`, which is large. Only the tests get it.
EXTRAS := apprise matrix mcp otel script
lock: .venv/installed-dev
	$(COMPILE) pyproject.toml $(EXTRAS:%=--extra %) --group build --output-file requirements/run.txt
	$(COMPILE) --group dev --constraint requirements/run.txt --output-file requirements/dev.txt \
		--no-emit-package jsonpath-python
	echo matrix-synapse | $(COMPILE) - --output-file requirements/synapse.txt
