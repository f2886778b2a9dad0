PYTHON ?= python3
BIN := .venv/bin

.PHONY: report site gpu-bundle test test-all test-slow test-cluster bytecode lint locks docs
.PHONY: bench bench-verdicts bench-curves bench-loops bench-error-rates bench-archive
.PHONY: bench-kills bench-speed bench-explain bench-plugin bench-targets bench-workflow

report: .venv/.installed
	@$(BIN)/leaklab run $(ARGS)

site: .venv/.installed
	@$(BIN)/leaklab report reports/published --output reports/published $(ARGS)

gpu-bundle: .venv/.installed
	@$(BIN)/leaklab bundle tests/gpu-checks default --target cuda --python-version 3.12 $(ARGS)

# Each file runs whole on one of two workers, so the archive's cases run one at a time.
PYTEST := $(BIN)/pytest --numprocesses=2 --dist=loadfile --no-loadscope-reorder

test: lint bytecode
	$(PYTEST) -m quick $(ARGS)

test-all: bytecode
	$(PYTEST) -m 'not quick' $(ARGS)

test-slow: bytecode
	$(BIN)/pytest tests/slow $(ARGS)

# The tests start thousands of processes, and PYTHONDONTWRITEBYTECODE would have each one compile.
bytecode: .venv/.installed-dev
	$(BIN)/python -m compileall -q analysis

test-cluster: .venv/.installed-dev
	$(BIN)/pytest tests/cluster $(ARGS)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/snakefmt --check Snakefile rules
	$(BIN)/snakemake --lint
	$(BIN)/python docs/reference/generate.py --check
	$(BIN)/python .ci/check_go.py
	$(BIN)/python .ci/check_workflows.py

docs: .venv/.installed-dev
	$(BIN)/python docs/reference/generate.py

locks: .venv/.installed
	$(BIN)/python locks/renew.py

bench: bench-verdicts bench-kills bench-speed

bench-kills: .venv/.installed-dev
	$(BIN)/python benchmarks/kills.py $(ARGS)

bench-speed: .venv/.installed-dev
	$(BIN)/python benchmarks/speed.py $(ARGS)

bench-verdicts: .venv/.installed
	$(BIN)/python benchmarks/verdicts.py $(ARGS)

bench-curves: .venv/.installed
	$(BIN)/python benchmarks/curves.py $(ARGS)

bench-error-rates: .venv/.installed
	$(BIN)/python benchmarks/error_rates.py $(ARGS)

bench-archive: .venv/.installed
	$(BIN)/python benchmarks/archive.py $(ARGS)

bench-loops: .venv/.installed
	$(BIN)/python benchmarks/loops.py $(ARGS)

bench-explain: .venv/.installed
	$(BIN)/python benchmarks/explanations.py $(ARGS)

bench-plugin: .venv/.installed-dev
	$(BIN)/pytest benchmarks/clean_tests.py --numprocesses=2 --quiet $(ARGS)

bench-targets: .venv/.installed
	$(BIN)/python benchmarks/targets.py $(ARGS)

bench-workflow: .venv/.installed
	$(BIN)/python benchmarks/workflow_times.py $(ARGS)

.venv/.installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("leaklab needs Python 3.11 or later. Name one: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[workflow]'
	@touch $@

.venv/.installed-dev: .venv/.installed
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@
