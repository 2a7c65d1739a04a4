# Every target sets up what it needs in .venv, from nothing but Python.
PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
UV := $(BIN)/uv pip install --quiet --python $(BIN)/python
PYTEST := $(BIN)/python -m pytest
# More workers than cores, since many tests wait for a server or a timer.
WORKERS ?= $(shell echo $$(($$(nproc) * 3 / 2)))
PARALLEL = -n $(WORKERS) --dist loadfile --no-loadscope-reorder
TOOL_SCRIPTS := $(wildcard .ci/setup.d/*.sh)
TRITON := triton==3.9.0
# The tests start hundreds of Python processes, which would each compile every module again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-integration test-triton test-long test-gpu lint format setup tools clean $(TOOL_SCRIPTS)

demo: .venv/.project ## trace real kernels, with or without a GPU
	$(BIN)/triton-trace demo

test: setup ## the test suite, without the integration tests; it needs no GPU
	$(PYTEST) $(PARALLEL) -m 'not long and not integration' $(ARGS)

test-integration: tools ## tests/e2e, and the tests with torch.compile, JAX, a browser or Prometheus
	$(PYTEST) $(PARALLEL) -m 'integration and not long' $(ARGS)

test-triton: setup ## the tracer's tests on another Triton: make test-triton VERSION=3.6
	bash .ci/setup.d/tritons.sh $(VERSION)
	TEST_TRITON_VERSION=$(VERSION) $(PYTEST) $(PARALLEL) -m 'versions and not long' $(ARGS)

test-long: tools ## the long forms of seeded tests, the further cases of slow ones, real Slurm and Ray, and the newest ClickHouse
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

tools: $(TOOL_SCRIPTS) ## Jaeger, Chromium and the other programs without which some tests skip

$(TOOL_SCRIPTS): setup
	bash $@

clean:
	rm -rf .venv .tools

.venv/.project: pyproject.toml tracer/triton_trace.pth
	$(PYTHON) -m venv .venv
	$(PIP) --editable . $(TRITON)
	touch $@

# pip installs torch, since it may be set up to take a CPU build. uv is much faster for the rest.
# torch pins a Triton of its own, so ours goes in again afterwards.
.venv/.development: pyproject.toml tracer/triton_trace.pth requirements-dev.txt
	$(PYTHON) -m venv .venv
	$(PIP) --no-deps --no-compile uv $(shell grep ^torch== requirements-dev.txt)
	$(UV) --editable . --reinstall-package triton-trace --requirement requirements-dev.txt
	$(UV) --no-deps $(TRITON) liger-kernel==0.8.7
	bash tests/strip-triton.sh .venv/lib/python*/site-packages
	touch .venv/.project $@
