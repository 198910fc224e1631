PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed

.PHONY: paper kafka chaos upgrade bench install demo test lint check-install bench-breadth clean

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: try make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@

demo: $(INSTALLED)
	$(BIN)/streamfuse demo $(ARGS)

test: $(INSTALLED)
	$(BIN)/pytest $(ARGS)

kafka: $(INSTALLED)
	$(BIN)/python -m tools.local_kafka $(ARGS)

chaos: $(INSTALLED)
	$(BIN)/python -m tools.chaos $(ARGS)
	$(BIN)/pytest -m slow

upgrade: $(INSTALLED)
	$(BIN)/python -m tools.upgrade $(ARGS)

# Quix Streams pins an older confluent-kafka, so it gets an environment of its own.
build/quix/.installed:
	$(PYTHON) -m venv build/quix
	build/quix/bin/python -m pip install --quiet --disable-pip-version-check 'quixstreams==3.28.*'
	touch $@

bench: $(INSTALLED) build/quix/.installed
	$(BIN)/python -m benchmarks.daemon.speed --quix-python build/quix/bin/python

paper: $(INSTALLED)
	$(BIN)/python -m benchmarks.paper $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

check-install: $(INSTALLED)
	$(BIN)/python -m tools.check_install

bench-breadth: $(INSTALLED)
	$(BIN)/python -m benchmarks.breadth $(ARGS)

clean:
	rm -rf $(VENV) build dist .hypothesis .import_linter_cache .mypy_cache .pytest_cache .ruff_cache
