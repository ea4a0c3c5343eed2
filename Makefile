# Every target first makes .venv, with the versions in constraints.txt.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := --quiet --constraint constraints.txt --editable ".[dask,test,lint]"

.PHONY: install demo test quick lint docs benchmarks constraints

install: .venv/installed

# uv is quicker by minutes. pip is the fallback, because only it reads a mirror from pip.conf.
.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("simgap needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt uv
	$(BIN)/uv pip install --python $(BIN)/python --compile-bytecode $(INSTALL) || $(BIN)/python -m pip install $(INSTALL)
	@touch $@

demo: install
	$(BIN)/simgap demo

# Three, because many tests wait on servers and clocks.
test: install
	$(BIN)/pytest --numprocesses 3 --dist loadgroup --no-loadscope-reorder

# After a change. `-m prefect` picks the tests that run against a real server.
quick: install
	$(BIN)/pytest --numprocesses 3 --dist loadgroup --no-loadscope-reorder -m "not slow"

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: install
	$(BIN)/python -m schemas.dictionary

benchmarks: install
	for name in dollars grading attribution faults features marts commands ingest chat_ingest outcomes scale nights runner live collect view validity untidy likeness next_turn no_disparity; do \
		echo "== $$name"; $(BIN)/python benchmarks/$$name.py; done

constraints: install
	echo uv | $(BIN)/uv pip compile --quiet --all-extras --no-header --no-annotate --python-version 3.11 \
		--output-file constraints.txt pyproject.toml -
