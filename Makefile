# Each target makes the environment that it needs. Options: PYTHON=python3.13, ARGS="...".
PYTHON ?= python3
BIN := .venv/bin
PIP := -m pip install --quiet --disable-pip-version-check

.PHONY: help install demo test test-slow lint format bench pins

help:
	@echo "make install    put Kaireon in .venv"
	@echo "make demo       run Kaireon with example models and simulated traffic"
	@echo "make test       run the quick tests; they need no service"
	@echo "make test-slow  run the other tests, which start servers and a browser"
	@echo "make lint       check style, types, imports and migrations"
	@echo "make format     format the code"
	@echo "make bench      measure speed, memory and disk against their limits"
	@echo "make pins       write requirements*.txt again from pyproject.toml"

install: .venv/.installed

demo: .venv/.installed
	@exec $(BIN)/kaireon demo $(ARGS)

# Every test is in exactly one of `test` and `test-slow`.
# The hash seed fixes the order of sets.
PYTEST := PYTHONHASHSEED=0 $(BIN)/python -m pytest --dist loadfile --no-loadscope-reorder
SLOW := processes or browser or slow
# MARK=database keeps only the tests with that marker.
AND_MARK := $(if $(MARK), and $(MARK))

test: .venv/.installed
	$(PYTEST) --numprocesses auto --maxprocesses 4 -m "not ($(SLOW))$(AND_MARK)" $(ARGS)

test-slow: .venv/.installed
	$(PYTEST) --numprocesses 3 -m "($(SLOW))$(AND_MARK)" $(ARGS)

lint: .venv/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m django makemigrations --check --dry-run --settings tests.settings

format: .venv/.installed-lint
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

# ARGS="--against COMMIT" also measures that commit, or a checkout's folder, and prints the ratios.
bench: .venv/.installed .venv-bench/.installed
	$(BIN)/python -m benchmarks.targets --peer-python .venv-bench/bin/python $(ARGS)

# Keeps the versions that are pinned already. ARGS=--upgrade moves them.
COMPILE = $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --custom-compile-command "make pins" $(ARGS)
pins: .venv/.installed-lint
	$(COMPILE) pyproject.toml --extra test -o requirements.txt
	$(COMPILE) --group lint -c requirements.txt -o requirements-lint.txt
	$(COMPILE) --group bench -o requirements-bench.txt

# Pip comes last in a new environment, so one that was left half made is made again.
%/bin/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Kaireon needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv $*
	@echo "*" > $*/.gitignore

.venv/.installed: requirements.txt pyproject.toml | .venv/bin/pip
	@echo "Installing requirements.txt into .venv. This takes about a minute."
	@$(BIN)/python $(PIP) -r requirements.txt
	@$(BIN)/python $(PIP) --no-deps -e .
	@touch $@

.venv/.installed-lint: requirements-lint.txt .venv/.installed
	$(BIN)/python $(PIP) -r requirements-lint.txt
	@touch $@

.venv-bench/.installed: requirements-bench.txt | .venv-bench/bin/pip
	.venv-bench/bin/python $(PIP) -r requirements-bench.txt
	@touch $@

.PRECIOUS: %/bin/pip
