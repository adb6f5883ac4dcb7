PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
ENGINES ?= $(HOME)/.cache/horus-engines
TORCH := $(ENGINES)/kernels

.PHONY: demo test test-manual test-cluster test-engine test-kernels test-plugins test-harness test-templates lint docs benchmark

demo: $(READY)
	@rm -rf build/demo && mkdir -p build/demo
	@$(BIN)/python -m fixtures.synthetic build/demo/synthetic.sqlite --format nsight --fault launch_bound --seed 1
	@echo
	@$(BIN)/horus-rules check build/demo/synthetic.sqlite

test: $(READY)
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

test-manual: $(READY)
	$(BIN)/pytest -m manual tests/manual --numprocesses auto --maxprocesses 4 --dist worksteal

test-cluster: .venv/.ray
	$(BIN)/pytest -m cluster

# Installs Nsight Systems, vLLM and SGLang under ~/.cache/horus-engines on first use.
test-engine: $(READY)
	$(BIN)/pytest -m engine --numprocesses 2 --dist loadgroup

# Two at a time, the longest first. Installs torch and triton, and the engines if they are absent.
test-kernels: $(READY) $(TORCH)/installed
	$(MAKE) --jobs 2 --output-sync --no-print-directory test-plugins test-harness test-templates

test-plugins: $(READY)
	$(BIN)/pytest -m kernels tests/engine/test_kernel_plugin.py

test-harness: $(READY) $(TORCH)/installed
	$(BIN)/pytest -m kernels tests/agents tests/kernels tests/test_gpu_capture.py

test-templates: $(TORCH)/installed
	$(TORCH)/venv/bin/pytest --confcutdir tests/templates tests/templates

$(TORCH)/installed:
	ENGINES=$(ENGINES) tools/cpu-engine install kernels

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/horus-rules rules lint
	$(BIN)/horus-rules rules fmt --check rules

docs: $(READY)
	$(BIN)/python -m tools.write_reference

benchmark: $(READY)
	$(BIN)/python -m benchmarks.check_speed
	$(BIN)/python -m benchmarks.explore_speed

.venv/.ray: $(READY)
	$(BIN)/python -m pip install --quiet --editable '.[ray]'
	@touch $@

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	@touch $@
