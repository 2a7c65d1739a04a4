# Every target sets up what it needs in .venv, from nothing but Python.
PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
PYTEST := $(BIN)/python -m pytest
WORKERS ?= auto
TRITON := triton==3.9.0
# The tests start hundreds of Python processes, which would each compile every module again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-triton test-long test-gpu lint format setup clean

demo: .venv/.project ## trace real kernels, with or without a GPU
	$(BIN)/triton-trace demo

test: setup ## the test suite; it needs no GPU
	$(PYTEST) -n $(WORKERS) --dist loadfile $(ARGS)

test-triton: setup ## the tracer's tests on another Triton: make test-triton VERSION=3.6
	bash .ci/setup.d/tritons.sh $(VERSION)
	TEST_TRITON_VERSION=$(VERSION) $(PYTEST) -n $(WORKERS) --dist loadfile -m 'versions and not long' $(ARGS)

test-long: setup ## the long forms of the fault, kill and fuzz tests, real Slurm and Ray, and the newest ClickHouse
	bash tests/install-long.sh
	$(PYTEST) -m long --timeout 7200 $(ARGS)
	PYTHONPATH=$(CURDIR)/.tools/chdb-newest $(PYTEST) tests/collector -k clickhouse

test-gpu: ## with the Python that has your GPU's torch and Triton, this project and pytest
	$(PYTHON) -m pytest -m gpu tests/gpu $(ARGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: setup
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

setup: .venv/.development

clean:
	rm -rf .venv .tools

.venv/.project: pyproject.toml tracer/triton_trace.pth
	$(PYTHON) -m venv .venv
	$(PIP) --editable . $(TRITON)
	touch $@

# torch pins a Triton of its own, so ours goes in again afterwards.
.venv/.development: .venv/.project requirements-dev.txt
	$(PIP) --requirement requirements-dev.txt
	$(PIP) --no-deps $(TRITON) liger-kernel==0.8.7
	touch $@
